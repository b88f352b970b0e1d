{{/* Settings that follow from other values, and that a variable of the operator's overrules. A YAML map. */}}
{{- define "landfall.derivedSettings" -}}
{{- $values := .root.Values }}
{{- $given := include "landfall.givenSettings" .root | fromJson }}
{{- $ingress := $values.ingress | default dict }}
{{- $host := $ingress.host | default (first ($ingress.hosts | default list) | default dict).host }}
{{- if and $ingress.enabled $host (not (contains "*" $host)) (not (hasKey $given "atlantis-url")) }}
atlantis-url: {{ ternary "http" "https" (empty $ingress.tls) }}://{{ $host }}
{{- end }}
{{- if and .role.runsTerraform (not (hasKey $given "shutdown-timeout")) }}
{{- /* What is left is for an interrupted Terraform to save its state, which it is given 300 seconds for. */}}
{{- $grace := .role.terminationGracePeriodSeconds | default 30 }}
shutdown-timeout: {{ max (sub $grace 330) (div $grace 2) }}
{{- end }}
{{- if and $values.disableApply (not (hasKey $given "allow-commands")) }}
allow-commands: version,plan,unlock,approve_policies,cancel
{{- end }}
{{- if and (include "landfall.hasRedis" .root) ($values.redis).host }}
locking-db-type: redis
{{- end }}
{{- /* A monitor cannot know the generated password. */}}
{{- $auth := ($values.servicemonitor).auth }}
{{- $hasLogin := or (($auth).externalSecret).enabled (($auth).basicAuth).enabled }}
{{- $scrapesWithoutLogin := or ($values.podMonitor).enabled (and ($values.servicemonitor).enabled (not $hasLogin)) }}
{{- if and $scrapesWithoutLogin (include "landfall.generatesPassword" .root) (not (hasKey $given "metrics-public")) }}
metrics-public: true
{{- end }}
{{- end }}

{{/* Settings that values give outright. A YAML map. */}}
{{- define "landfall.valueSettings" -}}
{{- range $path, $setting := (.Files.Get "settings.yaml" | fromYaml).plain }}
{{- with include "landfall.at" (list $.Values $path) }}
{{ $setting }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with include "landfall.allowlist" . }}
repo-allowlist: {{ toJson . }}
{{- end }}
{{- if .Values.repoConfig }}
repo-config: {{ (include "landfall.repoConfig" . | fromYaml).path }}
{{- end }}
{{- if .Values.customPem }}
ca-bundle: /etc/landfall/ca/ca-certificates.crt
{{- end }}
{{- if .Values.tlsSecretName }}
ssl-cert-file: /etc/tls/tls.crt
ssl-key-file: /etc/tls/tls.key
{{- end }}
{{- if or (.Values.basicAuth).password .Values.basicAuthSecretName }}
web-basic-auth: true
{{- end }}
{{- if (.Values.githubApp).id }}
write-git-creds: true
{{- if or .Values.githubApp.key .Values.vcsSecretName }}
gh-app-key-file: /var/github-app/key.pem
{{- end }}
{{- end }}
{{- end }}

{{/* Variables for a YAML map of `settings`, and for `secretKeys`, named with `prefix`. A JSON list. */}}
{{- define "landfall.settingVariables" -}}
{{- $variables := list }}
{{- range $setting, $value := .settings | default "" | fromYaml }}
  {{- $variables = append $variables (dict "name" (print $.prefix (include "landfall.variableOf" $setting)) "value" (include "landfall.text" $value)) }}
{{- end }}
{{- range .secretKeys }}
  {{- if .path }}
    {{- $variables = append $variables (dict "name" (print $.prefix (include "landfall.variableOf" .setting) "_FILE") "value" .path) }}
  {{- else if .setting }}
    {{- $reference := merge (dict "name" .secret) (pick . "key" "optional") }}
    {{- $variables = append $variables (dict "name" (print $.prefix (include "landfall.variableOf" .setting)) "valueFrom" (dict "secretKeyRef" $reference)) }}
  {{- end }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* What the pod's own shape decides. As LANDFALL_* these overrule anything given as ATLANTIS_*. A YAML map. */}}
{{- define "landfall.podSettings" -}}
port: {{ include "landfall.port" .root }}
data-dir: {{ .root.Values.atlantisDataDirectory | toJson }}
{{- with .role.pool }}
pool: {{ toJson . }}
{{- end }}
{{- if not .role.runsTerraform }}
workers: 0
{{- else if .role.workers }}
workers: {{ .role.workers }}
{{- end }}
{{- end }}

{{/* Variables that tell programs where the chart put their files. A YAML map. */}}
{{- define "landfall.toolVariables" -}}
{{- $values := .root.Values }}
HOME: /home/atlantis
{{- if .role.runsTerraform }}
{{- $sharedDir := ternary ($values.initConfig).sharedDir "" (not (not ($values.initConfig).enabled)) }}
{{- if or $sharedDir $values.extraPath }}
PATH: {{ list $sharedDir "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin" $values.extraPath | compact | join ":" | toJson }}
{{- end }}
{{- with $sharedDir }}
INIT_SHARED_DIR: {{ toJson . }}
{{- end }}
{{- end }}
{{- if .role.runsDefaultPool }}
{{- with ($values.aws).directory }}
AWS_SHARED_CREDENTIALS_FILE: {{ print . "/credentials" | toJson }}
AWS_CONFIG_FILE: {{ print . "/config" | toJson }}
{{- end }}
{{- if and (or $values.gitconfig $values.gitconfigSecretName) (not $values.gitconfigReadOnly) }}
GIT_CONFIG_SYSTEM: /etc/landfall/gitconfig
{{- end }}
{{- end }}
{{- end }}

{{/* A container's `env`, as a JSON list. Takes `root` and `role`. */}}
{{- define "landfall.env" -}}
{{- $everyPod := (.root.Files.Get "settings.yaml" | fromYaml).everyPodVariables }}
{{- $secretKeys := include "landfall.releaseSecretKeys" .root | fromJsonArray }}
{{- with include "landfall.generatedKey" .root }}
  {{- $secretKeys = append $secretKeys (dict "secret" . "key" "encryption-key" "setting" "encryption-key") }}
{{- end }}
{{- $topLevel := concat
  (include "landfall.settingVariables" (dict "prefix" "ATLANTIS_" "settings" (include "landfall.derivedSettings" .)) | fromJsonArray)
  (include "landfall.variables" .root.Values | fromJsonArray)
  (include "landfall.settingVariables" (dict "prefix" "ATLANTIS_" "settings" (include "landfall.valueSettings" .root) "secretKeys" $secretKeys) | fromJsonArray) }}

{{- $all := include "landfall.variables" (dict "environment" (include "landfall.toolVariables" . | fromYaml)) | fromJsonArray }}
{{- range $topLevel }}
  {{- $setting := include "landfall.settingOf" .name }}
  {{- if ternary (or $.role.runsDefaultPool (regexMatch $everyPod .name)) (include "landfall.gets" (list $.role $setting)) (empty $setting) }}
    {{- $all = append $all . }}
  {{- end }}
{{- end }}
{{- $all = concat $all
  (include "landfall.variables" .role.own | fromJsonArray)
  (include "landfall.settingVariables" (dict "prefix" "LANDFALL_" "settings" (include "landfall.podSettings" .) "secretKeys" .role.secretKeys) | fromJsonArray) }}

{{- /* Server-side apply refuses a name that is listed twice. The last one wins, as it would in the container. */}}
{{- $seen := dict }}
{{- $distinct := list }}
{{- range reverse $all }}
  {{- if not (hasKey $seen .name) }}{{ $distinct = prepend $distinct . }}{{ end }}
  {{- $_ := set $seen .name true }}
{{- end }}
{{- toJson $distinct }}
{{- end }}

{{/* A container's `envFrom`, as a JSON list. Takes a role. */}}
{{- define "landfall.envFrom" -}}
{{- $sources := list }}
{{- range $kind := list "secretRef" "configMapRef" }}
  {{- range ternary $.loadEnvFromSecrets $.loadEnvFromConfigMaps (eq $kind "secretRef") }}
    {{- $sources = append $sources (dict $kind (ternary (dict "name" .) . (kindIs "string" .))) }}
  {{- end }}
{{- end }}
{{- toJson $sources }}
{{- end }}

{{/* The text of a role's --config file, or nothing. Takes `root` and `role`. */}}
{{- define "landfall.config" -}}
{{- $config := .root.Values.config | default "" }}
{{- if .role.pool }}
  {{- $kept := dict }}
  {{- range $setting, $value := fromYaml $config }}
    {{- if include "landfall.gets" (list $.role $setting) }}{{ $_ := set $kept $setting $value }}{{ end }}
  {{- end }}
  {{- with $kept }}{{ toYaml . }}{{ end }}
{{- else }}
  {{- $config }}
{{- end }}
{{- end }}

{{/* The flags after the command, as a JSON list. Takes `root` and `role`. */}}
{{- define "landfall.flags" -}}
{{- $flags := ternary list (list "--config=/etc/atlantis/atlantis.yaml") (empty (include "landfall.config" .)) }}
{{- $isKept := not .role.pool }}
{{- range .root.Values.extraArgs }}
  {{- /* A word that is no flag is the value of the flag before it. */}}
  {{- $word := include "landfall.text" . }}
  {{- if hasPrefix "--" $word }}
    {{- $isKept = include "landfall.gets" (list $.role (regexFind "[^-][^=]*" $word)) }}
  {{- end }}
  {{- if $isKept }}{{ $flags = append $flags $word }}{{ end }}
{{- end }}
{{- range .role.own.extraArgs }}{{ $flags = append $flags (include "landfall.text" .) }}{{ end }}
{{- toJson $flags }}
{{- end }}
