const atlantis = `version: 3
automerge: true
parallel_plan: false
parallel_apply: true
abort_on_execution_order_fail: true
allowed_regexp_prefixes: [net]
delete_source_branch_on_merge: true
repo_locks: {mode: on_apply}
silence_pr_comments: [plan]
emoji_reaction: eyes
policies: {owners: {users: [ana]}}
autodiscover: {mode: enabled, ignore_paths: ["old/**"]}
projects:
  - name: net
    dir: réseau
    workspace: prod
    branch: /^main$/
    terraform_version: 1.10
    terraform_distribution: opentofu
    autoplan: {enabled: true, when_modified: ["*.tf", "!x.tf"]}
    execution_order_group: -1
    workflow: own
    plan_requirements: [undiverged]
    apply_requirements: [approved]
    import_requirements: [mergeable]
    repo_locks: {mode: on_plan}
    repo_locking: true
    delete_source_branch_on_merge: false
    policy_check: true
    custom_policy_check: true
    silence_pr_comments: [apply]
  - dir: apps/*
    depends_on: [net]
workflows:
  own:
    plan:
      steps:
        - run: echo "a b"
        - env: {name: A, value: b}
        - multienv: ./variables.sh
        - init
        - plan: {extra_args: [-lock=false]}
`;

const repos = `repos:
  - id: /.*/
    branch: /^main$/
    repo_config_file: atlantis.yaml
    pool: default
    workflow: default
    allowed_workflows: [default]
    allow_custom_workflows: true
    apply_on_merge: false
    allowed_overrides:
      [workflow, plan_requirements, apply_requirements, import_requirements, delete_source_branch_on_merge,
       repo_locks, repo_locking, policy_check, custom_policy_check, silence_pr_comments]
    plan_requirements: [undiverged]
    apply_requirements: [approved]
    import_requirements: [approved]
    delete_source_branch_on_merge: false
    repo_locks: {mode: on_plan}
    repo_locking: true
    policy_check: false
    custom_policy_check: false
    silence_pr_comments: []
    autodiscover: {mode: enabled}
    pre_workflow_hooks: [{run: ./before.sh, description: Before}]
    post_workflow_hooks: [{run: ./after.sh}]
    credentials: [read]
    drift: {schedule: "0 6 * * 1-5", timezone: Europe/Oslo}
    projects:
      - {dir: "réseau/**", workspace: "*", apply_allowed: {teams: [ops]}}
credentials:
  read:
    TOKEN: {from_env: READ_TOKEN}
  keyless:
    oidc:
      lifetime: 7200
      azure: {client_id: 11111111-1111-1111-1111-111111111111, tenant_id: example.com}
      aws: {role_arn: "arn:aws:iam::123456789012:role/plan"}
      google: {provider: projects/1/locations/global/workloadIdentityPools/a/providers/b}
      vault: {audience: vault}
      token: {audience: registry, variable: REGISTRY_JWT, file_variable: REGISTRY_JWT_FILE}
team_authz: {command: check, args: [-q]}
policies:
  conftest_version: 0.50
  owners: {users: [Ana], teams: [Security]}
  approve_count: 2
  sticky_policy_approvals: true
  policy_item_regex: FAIL.*
  policy_sets:
    - {name: pods, path: /policies/pods, source: local}
    - name: cost
      path: /policies/cost
      source: local
      mode: audit
      owners: {users: [bo]}
      approve_count: 1
      prevent_self_approve: true
      sticky_policy_approvals: false
      policy_item_regex: .+
metrics:
  prometheus: {endpoint: /metrics}
external_stores:
  plan_store:
    type: s3
    s3: {bucket: b, region: r, prefix: p, endpoint: e, force_path_style: true, profile: x}
`;

export const EVERY_KEY = { atlantis, repos };
