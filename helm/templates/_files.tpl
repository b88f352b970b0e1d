{{/* The Secrets that hold what the values say, as a JSON map of name to key to text. */}}
{{- define "landfall.ownSecrets" -}}
{{- $secrets := dict }}
{{- $secretKeys := include "landfall.releaseSecretKeys" . | fromJsonArray }}
{{- range $role := include "landfall.roles" . | fromJsonArray }}
  {{- $secretKeys = concat $secretKeys $role.secretKeys }}
  {{- with include "landfall.config" (dict "root" $ "role" $role) }}
    {{- $_ := set $secrets (print $role.name "-config") (dict "atlantis.yaml" .) }}
  {{- end }}
{{- end }}
{{- range $secretKeys }}
  {{- if .text }}{{ $_ := merge $secrets (dict .secret (dict .key .text)) }}{{ end }}
{{- end }}
{{- range $name, $encoded := .Values.serviceAccountSecrets }}
  {{- $_ := set $secrets $name (dict "service-account.json" (b64dec $encoded)) }}
{{- end }}
{{- toJson $secrets }}
{{- end }}

{{/* The same for ConfigMaps. */}}
{{- define "landfall.ownConfigMaps" -}}
{{- $maps := dict }}
{{- $fullname := include "landfall.fullname" . }}
{{- with .Values.repoConfig }}{{ $_ := set $maps (print $fullname "-repo-config") (dict "repos.yaml" .) }}{{ end }}
{{- if (.Values.initConfig).enabled }}
  {{- $_ := set $maps (print $fullname "-init-config") (dict "init-config.sh" .Values.initConfig.script) }}
{{- end }}
{{- toJson $maps }}
{{- end }}

{{/*
Where repoConfig is mounted. The kubelet updates a mounted directory, and never a file that is mounted by itself, as
Atlantis's chart does it. Values that name Atlantis's path keep it, and then a change must replace the pod.
*/}}
{{- define "landfall.repoConfig" -}}
{{- if contains "/etc/atlantis/repos.yaml" (omit .Values "repoConfig" | toJson) -}}
path: /etc/atlantis/repos.yaml
mount: {mountPath: /etc/atlantis/repos.yaml, subPath: repos.yaml, readOnly: true}
{{- else -}}
path: /etc/landfall/repo-config/repos.yaml
mount: {mountPath: /etc/landfall/repo-config, readOnly: true}
isReloaded: true
{{- end }}
{{- end }}

{{/* What a process reads only as it starts: the chart's Secrets and ConfigMaps, less the files that it reloads. */}}
{{- define "landfall.readAtStart" -}}
{{- $all := merge (include "landfall.ownSecrets" . | fromJson) (include "landfall.ownConfigMaps" . | fromJson) }}
{{- range include "landfall.releaseSecretKeys" . | fromJsonArray }}
  {{- if and .text .isReloaded }}{{ $_ := unset (get $all .secret) .key }}{{ end }}
{{- end }}
{{- if (include "landfall.repoConfig" . | fromYaml).isReloaded }}
  {{- $_ := unset $all (print (include "landfall.fullname" .) "-repo-config") }}
{{- end }}
{{- toJson $all }}
{{- end }}

{{/*
The chart's volumes for a role, as a YAML list of `name`, `source` and `mount`. The names are those that
containers in a values file for Atlantis may mount. Takes `root`, `role` and `isTest`.
*/}}
{{- define "landfall.files" -}}
{{- $values := .root.Values }}
{{- $fullname := include "landfall.fullname" .root }}
{{- $secretOf := dict }}
{{- $filesUnder := dict }}
{{- range include "landfall.releaseSecretKeys" .root | fromJsonArray }}
  {{- $_ := set $secretOf .value .secret }}
  {{- if .path }}{{ $_ := set $filesUnder .heading (append (get $filesUnder .heading | default list) .) }}{{ end }}
{{- end }}
{{- $isServing := not (or .role.pool .isTest) }}
- name: atlantis-data
  mount: {mountPath: {{ toJson $values.atlantisDataDirectory }}}
  {{- if and $isServing (include "landfall.hasClaim" .root) }}
  source: {persistentVolumeClaim: {claimName: {{ $fullname }}-data}}
  {{- else if not (and $isServing $values.dataStorage) }}
  source: {emptyDir: {}}
  {{- end }}
- name: atlantis-home-dir
  source: {emptyDir: {}}
  mount: {mountPath: /home/atlantis}
- name: tmp-dir
  source: {emptyDir: {}}
  mount: {mountPath: /tmp}
{{- with $values.customPem }}
- name: additional-trust-certs
  source: {secret: {secretName: {{ toJson . }}, items: [{key: ca-certificates.crt, path: ca-certificates.crt}]}}
  mount: {mountPath: /etc/landfall/ca, readOnly: true}
{{- end }}
{{- if include "landfall.config" . }}
- name: config
  source: {secret: {secretName: {{ .role.name }}-config}}
  mount: {mountPath: /etc/atlantis/atlantis.yaml, subPath: atlantis.yaml, readOnly: true}
{{- end }}

{{- if not .role.pool }}
{{- if $values.repoConfig }}
- name: repo-config
  source: {configMap: {name: {{ $fullname }}-repo-config}}
  mount: {{ (include "landfall.repoConfig" .root | fromYaml).mount | toJson }}
{{- end }}
{{- with $values.tlsSecretName }}
- name: tls
  source: {secret: {secretName: {{ toJson . }}}}
  mount: {mountPath: /etc/tls, readOnly: true}
{{- end }}
{{- with get $secretOf "githubApp.key" }}
- name: github-app-key-volume
  source: {secret: {secretName: {{ toJson . }}, items: [{key: key.pem, path: key.pem}]}}
  mount: {mountPath: /var/github-app, readOnly: true}
{{- end }}
{{- /* The sandbox hides the files that settings name, so no other key of the Secret may be mounted. */}}
{{- range $heading, $files := $filesUnder }}
{{- $items := list }}
{{- range $files }}{{ $items = append $items (dict "key" .key "path" .key) }}{{ end }}
- name: chart-secrets-{{ $heading }}
  source: {secret: {secretName: {{ toJson (first $files).secret }}, items: {{ uniq $items | toJson }}}}
  mount: {mountPath: {{ dir (first $files).path }}, readOnly: true}
{{- end }}
{{- end }}

{{- if and .role.runsTerraform ($values.initConfig).enabled }}
- name: init-config
  source: {configMap: {name: {{ $fullname }}-init-config, defaultMode: 365}}
- name: init-shared-path
  source: {emptyDir: {{ pick $values.initConfig "sizeLimit" | toJson }}}
  mount: {mountPath: {{ toJson $values.initConfig.sharedDir }}, readOnly: {{ $values.initConfig.sharedDirReadOnly | default false }}}
{{- end }}

{{- if .role.runsDefaultPool }}
{{- with $secretOf.gitconfig }}
- name: gitconfig-volume
  source: {secret: {secretName: {{ toJson . }}}}
  mount: {mountPath: {{ ternary "/etc/landfall/gitconfig" "/home/atlantis/.gitconfig" (not $values.gitconfigReadOnly) }}, subPath: gitconfig, readOnly: true}
{{- end }}
{{- with $secretOf.netrc }}
- name: netrc-volume
  source: {secret: {secretName: {{ toJson . }}}}
  mount: {mountPath: /home/atlantis/.netrc, subPath: netrc, readOnly: true}
{{- end }}
{{- with get $secretOf "aws.credentials" | default (get $secretOf "aws.config") }}
{{- $directory := ($values.aws).directory | default "/home/atlantis/.aws" }}
{{- if $values.awsSecretName }}
- name: aws-volume
  source: {secret: {secretName: {{ toJson . }}}}
  mount: {mountPath: {{ toJson $directory }}, readOnly: true}
{{- else }}
{{- /* The AWS CLI keeps a cache beside these files. */}}
- name: aws-dir
  source: {emptyDir: {}}
  mount: {mountPath: {{ toJson $directory }}}
- name: aws-volume
  source: {secret: {secretName: {{ toJson . }}}}
{{- range $file := list "credentials" "config" }}
{{- if get $values.aws $file }}
- name: aws-volume
  mount: {mountPath: {{ print $directory "/" $file | toJson }}, subPath: {{ $file }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range $name, $_ := $values.serviceAccountSecrets }}
- name: {{ $name }}-volume
  source: {secret: {secretName: {{ toJson $name }}}}
  mount: {mountPath: /etc/{{ $name }}, readOnly: true}
{{- end }}
{{- range $values.googleServiceAccountSecrets }}
- name: {{ toJson .name }}
  source: {secret: {secretName: {{ toJson .secretName }}}}
  mount: {mountPath: /var/secrets/{{ .name }}, readOnly: true}
{{- end }}
{{- end }}
{{- end }}

{{/* A pod's `volumes` and `mounts`, as JSON. The operator's own replace those of the same name or path. */}}
{{- define "landfall.storage" -}}
{{- $names := list }}
{{- $paths := list }}
{{- range .role.extraVolumes }}{{ $names = append $names .name }}{{ end }}
{{- range .role.extraVolumeMounts }}{{ $paths = append $paths (clean .mountPath) }}{{ end }}
{{- $volumes := list }}
{{- $mounts := list }}
{{- range include "landfall.files" . | fromYamlArray }}
  {{- if and .source (not (has .name $names)) }}{{ $volumes = append $volumes (merge (pick . "name") .source) }}{{ end }}
  {{- if and .mount (not (has (clean .mount.mountPath) $paths)) }}{{ $mounts = append $mounts (merge (pick . "name") .mount) }}{{ end }}
{{- end }}
{{- dict "volumes" (concat $volumes .role.extraVolumes) "mounts" (concat $mounts .role.extraVolumeMounts) | toJson }}
{{- end }}
