image: { repository: registry.example.com/landfall }
orgAllowlist: git.example.com/Platform/*
bitbucket: { user: landfall, token: forge-token, secret: hook-secret, baseURL: "https://git.example.com" }
basicAuth: { username: admin, password: web-password }
redis: { host: redis.example.com, password: redis-password }
replicaCount: 2
customPem: company-ca
config: |
  slack-token: slack-secret
  run-timeout: 600
extraArgs: [--api-secret, api-secret, --tf-download=false, --log-level, debug]
environment:
  HTTPS_PROXY: http://proxy.example.com:8080
  ATLANTIS_TFE_TOKEN: tfe-secret
  LANDFALL_GH_TOKEN: github-secret
environmentSecrets: [{ name: ARM_CLIENT_SECRET, secretKeyRef: { name: azure, key: secret } }]
netrc: netrc-secret
serviceAccount: { annotations: { role: default-role } }
networkPolicy:
  enabled: true
  metricsFrom: [{ podSelector: { matchLabels: { app: prometheus } } }]
workerPools:
  default:
    replicaCount: 2
  Prod_EU:
    workers: 2
    poolKey: pool-secret
    redisUrlSecretName: prod-redis
    loadEnvFromSecrets: [prod]
    serviceAccount: { annotations: { role: prod-role } }
    resources: { requests: { cpu: 1 } }
    autoscaling: { enabled: true, maxReplicas: 6 }
    networkPolicy: { egress: [{ ports: [{ port: 443 }] }] }
extraManifests:
  - { apiVersion: v1, kind: Secret, metadata: { name: azure }, stringData: { secret: azure-secret } }
  - { apiVersion: v1, kind: Secret, metadata: { name: prod }, stringData: { ARM_CLIENT_SECRET: prod-secret } }
  - {
      apiVersion: v1,
      kind: Secret,
      metadata: { name: prod-redis },
      stringData: { url: "redis://prod:acl-secret@redis" },
    }
