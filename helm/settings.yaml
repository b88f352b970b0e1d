# How values become Landfall's settings, and which pods get them. The templates read this; it is not a values file.

# A value that is set, and the setting that it gives.
plain:
  atlantisUrl: atlantis-url
  logLevel: log-level
  allowForkPRs: allow-fork-prs
  allowDraftPRs: allow-draft-prs
  hideUnchangedPlanComments: hide-unchanged-plan-comments
  disableApplyAll: disable-apply-all
  disableRepoLocking: disable-repo-locking
  defaultTFVersion: default-tf-version
  defaultTFDistribution: default-tf-distribution
  lockingDbType: locking-db-type
  github.user: gh-user
  github.hostname: gh-hostname
  githubApp.id: gh-app-id
  githubApp.installationId: gh-app-installation-id
  githubApp.slug: gh-app-slug
  gitlab.user: gitlab-user
  gitlab.hostname: gitlab-hostname
  gitea.user: gitea-user
  gitea.baseUrl: gitea-base-url
  bitbucket.user: bitbucket-user
  bitbucket.apiUser: bitbucket-api-user
  bitbucket.baseURL: bitbucket-base-url
  redis.host: redis-host
  redis.port: redis-port
  redis.db: redis-db
  redis.username: redis-username
  redis.tlsEnabled: redis-tls-enabled
  redis.insecureSkipVerify: redis-insecure-skip-verify

# The chart keeps these values in a Secret named <release>-<heading>, unless the value `existing` names another.
# An existing Secret is asked for a key only if the value `with` is set. A key without a setting is mounted as a file.
# A change replaces the pods that have the Secret, unless the key `isReloaded`. Its setting is then given in the -file
# form, where landfall.releaseSecretKeys finds that safe.
secrets:
  webhook:
    existing: vcsSecretName
    keys:
      - { key: github_token, value: github.token, with: github.user, setting: gh-token, isReloaded: true }
      - {
          key: github_secret,
          value: github.secret,
          with: github.user,
          setting: gh-webhook-secret,
          optional: true,
          isReloaded: true,
        }
      - {
          key: github_secret,
          value: githubApp.secret,
          with: githubApp.id,
          setting: gh-webhook-secret,
          optional: true,
          isReloaded: true,
        }
      - { key: key.pem, value: githubApp.key, with: githubApp.id, isReloaded: true }
      - { key: gitlab_token, value: gitlab.token, with: gitlab.user, setting: gitlab-token, isReloaded: true }
      - {
          key: gitlab_secret,
          value: gitlab.secret,
          with: gitlab.user,
          setting: gitlab-webhook-secret,
          optional: true,
          isReloaded: true,
        }
      - { key: gitea_token, value: gitea.token, with: gitea.user, setting: gitea-token, isReloaded: true }
      - {
          key: gitea_secret,
          value: gitea.secret,
          with: gitea.user,
          setting: gitea-webhook-secret,
          optional: true,
          isReloaded: true,
        }
      - {
          key: bitbucket_token,
          value: bitbucket.token,
          with: bitbucket.user,
          setting: bitbucket-token,
          isReloaded: true,
        }
      - {
          key: bitbucket_secret,
          value: bitbucket.secret,
          with: bitbucket.user,
          setting: bitbucket-webhook-secret,
          optional: true,
          isReloaded: true,
        }
  basic-auth:
    existing: basicAuthSecretName
    keys:
      - { key: username, value: basicAuth.username, setting: web-username }
      - { key: password, value: basicAuth.password, setting: web-password, isReloaded: true }
  api:
    existing: apiSecretName
    keys:
      - { key: apisecret, value: api.secret, setting: api-secret, isReloaded: true }
  redis:
    existing: redisSecretName
    keys:
      - { key: password, existingKey: redisSecretPasswordKey, value: redis.password, setting: redis-password }
  redis-url:
    existing: redisUrlSecretName
    keys:
      - { key: url, value: redis.url, setting: redis-url }
  given-key:
    existing: encryptionKeySecretName
    keys:
      - { key: encryption-key, value: encryptionKey, setting: encryption-key }
  gitconfig:
    existing: gitconfigSecretName
    keys:
      - { key: gitconfig, value: gitconfig }
  netrc:
    existing: netrcSecretName
    keys:
      - { key: netrc, value: netrc }
  aws:
    existing: awsSecretName
    keys:
      - { key: credentials, value: aws.credentials }
      - { key: config, value: aws.config }

# The same for the values of one worker pool.
poolSecrets:
  pool-key:
    existing: poolKeySecretName
    keys:
      - { key: pool-key, value: poolKey, setting: pool-key }
  redis-url:
    existing: redisUrlSecretName
    keys:
      - { key: url, value: redisUrl, setting: redis-url }

# Who gets a setting that is given at the top level. Any other is the server's alone.
scopes:
  everyPod:
    - log-level
    - workers
    - run-timeout
    - shutdown-timeout
    - ca-bundle
    - default-tf-version
    - default-tf-distribution
    - tf-distribution
    - tf-download
    - tf-download-url
    - tofu-download-url
    - use-tf-plugin-cache
    - tfe-hostname
    - redis-insecure-skip-verify
    - redis-sentinel-addresses
    - redis-sentinel-username
    - redis-sentinel-password
    - redis-replicas
    - min-free-disk
    - parse-timeout
    - max-parse-memory
    - cache-days
    - stats-namespace
    - sandbox
    - sandbox-writable
    - tf-signing-keys
    - tofu-signing-keys
  # Not for a pool that has a Redis URL of its own.
  redisLogin:
    [
      redis-url,
      locking-db-type,
      redis-host,
      redis-port,
      redis-db,
      redis-username,
      redis-password,
      redis-tls-enabled,
    ]
  # Not for a pool that has a key of its own.
  masterKey: [encryption-key, previous-encryption-keys]
  defaultPool: [tfe-token]

# Variables that every pod gets. Any other that is no setting is taken for a credential of the default pool.
everyPodVariables: (?i)^((https?|all|no)_proxy|TZ|NODE_OPTIONS|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR)|GIT_(PROXY_)?SSL_CAINFO|(REQUESTS|CURL|AWS)_CA_BUNDLE|CHECKPOINT_DISABLE)$
