# yaml-language-server: $schema=schemas/repos.schema.json
# Give it to the server with --repo-config. docs/configuration.md has every key.
repos:
  # Every entry that matches counts, and the last to set a key wins.
  - id: /.*/
    apply_requirements: [approved, mergeable]

  - id: git.example.com/platform/infra
    branch: /^main$/ # pull requests to other branches are ignored
    allowed_overrides: [workflow] # atlantis.yaml may choose a workflow,
    allowed_workflows: [checked] # from among these
    drift: { schedule: "0 6 * * *" } # plan the default branch each morning, in UTC

  - id: /^git\.example\.com/sandbox//
    repo_locks: { mode: on_apply } # several pull requests may plan one project

workflows:
  checked:
    plan:
      steps:
        - run: terraform fmt -check
        - init
        - plan: { extra_args: [-lock-timeout=1m] }
