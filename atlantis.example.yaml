# yaml-language-server: $schema=schemas/atlantis.schema.json
# Save as atlantis.yaml in the root of a repository. docs/configuration.md has every key.
version: 3

# Plan directories that are not listed below as well, but for these.
autodiscover:
  mode: enabled
  ignore_paths: ["examples/**"]

projects:
  - &network
    name: network-staging # for comments such as: plan -p network-staging
    dir: network
    workspace: staging
    terraform_version: 1.9.8
    autoplan:
      when_modified: ["**/*.tf*", "../modules/vpc"] # relative to dir

  - <<: *network # the same directory, in another workspace
    name: network-prod
    workspace: prod
    depends_on: [network-staging] # applied only after that one
    workflow: checked # from repos.example.yaml, which allows the choice

  - dir: apps/* # a project for each directory that holds Terraform files
    execution_order_group: 1 # after the two above, which are in group 0
