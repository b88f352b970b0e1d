# Every top-level key of Atlantis's chart, with only `image` changed.
image: { repository: registry.example.com/landfall, tag: v1, pullPolicy: Always }
imagePullSecrets: [registry-login]
orgAllowlist: ""
orgWhitelist: github.com/acme/*
atlantisUrl: ""
logLevel: debug
github: {}
githubApp: { id: 123456789, installationId: 987654321, slug: acme, key: app-key, secret: app-secret }
gitlab: { user: bot, token: gitlab-token, secret: gitlab-secret, hostname: gitlab.example.com }
gitea: { user: bot, token: gitea-token, secret: gitea-secret, baseUrl: "https://gitea.example.com" }
bitbucket: { user: bot, apiUser: bot@example.com, token: bitbucket-token, secret: bitbucket-secret }
azuredevops: {}
vcsSecretName: ""
repoConfig: |
  ---
  repos:
    - id: /.*/
config: |
  automerge: true
defaultTFVersion: 1.9.8
defaultTFDistribution: terraform
allowForkPRs: true
allowDraftPRs: true
hidePrevPlanComments: true
hideUnchangedPlanComments: true
disableApply: true
disableApplyAll: true
disableRepoLocking: true
enableDiffMarkdownFormat: true
basicAuth: { username: admin, password: web-password }
basicAuthSecretName: ""
api: { secret: api-secret }
apiSecretName: ""
lockingDbType: ""
redis: {}
redisSecretName: ""
redisSecretPasswordKey: password
tlsSecretName: server-tls
atlantisDataDirectory: /data
sharePlanDir: ""
sharePlanDirVolumeClaim: { enabled: false, storage: 5Gi, accessModes: [ReadWriteMany] }
containerPort: 0
environment: { ATLANTIS_LOG_LEVEL: warn, TF_VAR_count: 10000000, TF_IN_AUTOMATION: true }
environmentRaw: [{ name: TF_VAR_text, value: "a: b # \"c\"\n{{ d }}" }]
environmentSecrets: [{ name: ARM_CLIENT_SECRET, secretKeyRef: { name: atlantis-azure, key: secret } }]
loadEnvFromSecrets: [atlantis-azure, { name: absent, optional: true }]
loadEnvFromConfigMaps: []
extraArgs: [--disable-autoplan]
command: []
extraPath: /opt/bin
gitconfig: "[user]\n"
gitconfigSecretName: ""
gitconfigReadOnly: false
netrc: machine example.com
netrcSecretName: ""
aws: { credentials: "[default]\n", directory: /aws }
awsSecretName: ""
serviceAccountSecrets: { credentials: e30= }
googleServiceAccountSecrets: [{ name: google, secretName: google-key }]
customPem: company-ca
service:
  type: LoadBalancer
  port: 443
  portName: atlantis
  targetPort: 4242
  nodePort: null
  loadBalancerIP: null
  loadBalancerSourceRanges: [192.0.2.0/24]
  annotations: { team: platform }
  extraPorts: [{ name: ui, port: 8080, targetPort: 4180 }]
ingress:
  enabled: true
  ingressClassName: nginx
  apiVersion: ""
  host:
  hosts: [{ host: atlantis.example.com, paths: [/] }]
  tls: [{ secretName: ingress-tls, hosts: [atlantis.example.com] }]
webhook_ingress:
  enabled: true
  host: hooks.example.com
  paths: [{ path: /events, service: atlantis, port: 443 }]
route: { main: { enabled: false } }
hostAliases: [{ ip: 192.0.2.1, hostnames: [git.example.com] }]
hostNetwork: false
dnsPolicy: ClusterFirst
dnsConfig: "searches: [{{ .Release.Name }}.example.com]"
volumeClaim: { enabled: true, dataStorage: 20Gi, storageClassName: fast, accessModes: [ReadWriteOnce] }
dataStorage: ""
storageClassName: ""
extraVolumes: [{ name: scratch, emptyDir: {} }]
extraVolumeMounts: [{ name: scratch, mountPath: /tmp/ }]
resources: { requests: { cpu: 100m, memory: 1Gi } }
replicaCount: 1
statefulSet:
  annotations: {}
  labels: { tier: tools }
  securityContext: { fsGroup: 1000, runAsUser: 100, fsGroupChangePolicy: OnRootMismatch }
  priorityClassName: ""
  updateStrategy: { type: OnDelete }
  shareProcessNamespace: false
podTemplate: { annotations: { role: terraform }, labels: { azure.workload.identity/use: "true" } }
podDisruptionBudget: { enabled: true, minAvailable: 1, maxUnavailable: "" }
containerSecurityContext: {}
livenessProbe: { enabled: true, periodSeconds: 60, successThreshold: 1, scheme: HTTPS }
readinessProbe: { enabled: true, periodSeconds: 60, scheme: HTTPS }
lifecycle: { postStart: { exec: { command: ["true"] } } }
terminationGracePeriodSeconds: 60
nodeSelector: { kubernetes.io/os: linux }
tolerations: [{ key: tools, operator: Exists }]
affinity:
topologySpreadConstraints: []
initContainers: [{ name: prepare, image: busybox, volumeMounts: [{ name: atlantis-data, mountPath: /data }] }]
initConfig: { enabled: true, script: "#!/bin/sh\ncp /bin/busybox $INIT_SHARED_DIR\n" }
extraContainers: |
  - name: proxy
    image: {{ .Release.Name }}-proxy
serviceAccount: { create: true, mount: true, name: null, annotations: { role: terraform } }
enableKubernetesBackend: true
servicemonitor: { enabled: false, interval: 30s, auth: { basicAuth: { enabled: true } } }
podMonitor: { enabled: false, interval: 30s, metricRelabeling: [] }
nameOverride: ""
fullnameOverride: ""
commonLabels: { owner: platform }
extraAnnotations: { contact: platform }
secret: { annotations: { rotate: yearly } }
extraManifests:
  - apiVersion: v1
    kind: Secret
    metadata: { name: '{{ include "atlantis.fullname" . }}-azure' }
    stringData: { secret: azure-secret }
extraSecretManifests: []
test: { enabled: true, image: bats/bats, imageTag: 1.9.0 }
global: {}
sops: {}
