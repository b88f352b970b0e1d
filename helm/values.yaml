# docs/helm-values.md describes every key. A values file for Atlantis's chart needs only another `image`.

image:
  # Required: where you pushed the image that docker/Dockerfile builds.
  repository: ""
  # The chart's appVersion if empty.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# --- Forges ---

# Required, such as git.example.com/Platform/*
orgAllowlist: ""
github: {} # user, token, secret, hostname
githubApp: {} # id, installationId, slug, key, secret
gitlab: {} # user, token, secret, hostname
gitea: {} # user, token, secret, baseUrl
bitbucket: {} # user, apiUser, token, secret, baseURL
vcsSecretName: ""
# Mounts tokens and passwords as files, which rotate without a restart. If empty, it is true unless the server has
# loadEnvFromSecrets, loadEnvFromConfigMaps, a command or a --config file of your own, which the chart cannot read.
secretsAsFiles:

# --- Settings ---

# Taken from the ingress if empty.
atlantisUrl: ""
# The text of repos.yaml, and of the --config file.
repoConfig: ""
config: ""
logLevel: ""
defaultTFVersion: ""
defaultTFDistribution: ""
allowForkPRs: false
allowDraftPRs: false
disableApply: false
disableApplyAll: false
disableRepoLocking: false
hideUnchangedPlanComments: false
extraArgs: []
command: []

basicAuth: {} # username, password
basicAuthSecretName: ""
api: {} # secret
apiSecretName: ""

# --- The store ---

# If empty, the server keeps its own Redis on the volume.
redis: {} # url; or host, port, db, username, password, tlsEnabled, insecureSkipVerify
redisUrlSecretName: ""
redisSecretName: ""
redisSecretPasswordKey: password
lockingDbType: ""
# Generated if both are empty. Name a Secret if your tool runs `helm template`, as Argo CD does.
encryptionKey: ""
encryptionKeySecretName: ""

atlantisDataDirectory: /atlantis-data
volumeClaim:
  enabled: true
  dataStorage: 5Gi
  storageClassName: ""
  accessModes: [ReadWriteOnce]

# --- Pods ---

# Servers. More than one needs `redis`.
replicaCount: 1
# A Deployment for each. The server runs the pool `default` itself unless it is listed.
workerPools: {}
#  default:
#    replicaCount: 2
#  prod:
#    loadEnvFromSecrets: [azure-prod]
#    autoscaling: {enabled: true, maxReplicas: 6}
# What only the server's pods get. It takes a pool's keys for environment, volumes and placement.
server: {}

# A stopping pod waits for its runs for all but the last 330 seconds of this.
terminationGracePeriodSeconds: 3600
resources: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
podDisruptionBudget: {} # enabled, minAvailable, maxUnavailable, labels, annotations

statefulSet:
  annotations: {}
  labels: {}
  # For every pod, workers too.
  securityContext:
    runAsUser: 100
    runAsGroup: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
containerSecurityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

livenessProbe:
  enabled: true
  initialDelaySeconds: 5
  periodSeconds: 30
  timeoutSeconds: 5
  failureThreshold: 5
readinessProbe:
  enabled: true
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 3

# --- What Terraform gets: these belong to the pool `default` ---

environment: {}
environmentRaw: []
environmentSecrets: []
loadEnvFromSecrets: []
loadEnvFromConfigMaps: []
extraVolumes: []
extraVolumeMounts: []
initContainers: []
extraContainers: []
lifecycle: {}
podTemplate: {} # labels, annotations
serviceAccount:
  create: true
  mount: true
  name: ""
  annotations: {}
enableKubernetesBackend: false
gitconfig: ""
gitconfigSecretName: ""
gitconfigReadOnly: true
netrc: ""
netrcSecretName: ""
aws: {} # credentials, config, directory
awsSecretName: ""
googleServiceAccountSecrets: []

# A script that puts programs into sharedDir, for every pool.
initConfig:
  enabled: false
  script: ""
  image: alpine:latest
  imagePullPolicy: IfNotPresent
  sharedDir: /plugins
  sharedDirReadOnly: true
  sizeLimit: 300Mi
  workDir: /tmp
extraPath: ""

# --- Network ---

# A Secret whose ca-certificates.crt is trusted besides the system's roots.
customPem: ""
# A TLS Secret with which the server itself speaks HTTPS.
tlsSecretName: ""
service:
  type: NodePort
  port: 80
  portName: atlantis
  targetPort: 4141
ingress:
  enabled: true
  host: ""
  path: /*
  pathType: ImplementationSpecific
  hosts: []
  tls: []
webhook_ingress:
  enabled: false
  path: /*
  pathType: ImplementationSpecific
route: {}
networkPolicy:
  enabled: false
  # Peers that may reach the server; anyone if empty.
  ingressFrom: []
  # Peers that may also reach the workers, for their metrics.
  metricsFrom: []
  # Rules for what pods may reach; anything if empty.
  egress: []

# --- Other ---

servicemonitor:
  enabled: false
  interval: 30s
  path: /metrics
podMonitor:
  enabled: false
  interval: 30s
# Alerts for the Prometheus Operator. docs/operations.md says what each means.
prometheusRule:
  enabled: false
  # Labels of the PrometheusRule, by which your Prometheus picks it.
  additionalLabels: {}
  # Labels of every alert. Each also takes `labels`, such as another `severity`.
  alertLabels: {}
  # Where your team reads that page.
  runbookUrl: docs/operations.md
  # The labels of the servers' series. Those that `servicemonitor` gives if empty.
  selector: {}
  # Needed only if --stats-namespace is set where the chart cannot see it.
  statsNamespace: ""
  alerts:
    queueGrowing: { enabled: true, for: 15m, runs: 20 }
    poolWithoutWorker: { enabled: true, for: 5m }
    reportsUndelivered: { enabled: true, for: 1m, seconds: 600 }
    # maxBytes stands in for the maxmemory of a Redis that has none.
    redisFilling: { enabled: true, for: 5m, percent: 70, maxBytes: 0 }
    reloadFailed: { enabled: true, for: 5m }
    stateRescued: { enabled: true, for: 1m }
    unavailable: { enabled: true, for: 5m }
test:
  enabled: true
nameOverride: ""
fullnameOverride: ""
commonLabels: {}
extraAnnotations: {}
extraManifests: []
