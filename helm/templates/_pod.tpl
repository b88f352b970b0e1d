{{/* A container's securityContext, as JSON. runAsNonRoot is not set on the pod, where it would stop an init container that asks for root. */}}
{{- define "landfall.securityContext" -}}
{{- $context := deepCopy (last . | default dict) }}
{{- $user := dig "runAsUser" (dig "runAsUser" "any" (((first .).Values.statefulSet).securityContext | default dict)) $context }}
{{- if not (hasKey $context "runAsNonRoot") }}{{ $_ := set $context "runAsNonRoot" (ne (toString $user) "0") }}{{ end }}
{{- toJson $context }}
{{- end }}

{{/* Containers of the operator's, as a JSON list. One without a securityContext gets what `restricted` asks for. */}}
{{- define "landfall.otherContainers" -}}
{{- $restricted := dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
{{- $context := include "landfall.securityContext" (list (first .) $restricted) | fromJson }}
{{- range last . }}{{ $_ := set . "securityContext" (.securityContext | default $context) }}{{ end }}
{{- toJson (last .) }}
{{- end }}

{{- define "landfall.initConfig" -}}
name: init-config
image: {{ toJson .image }}
imagePullPolicy: {{ .pullPolicy | default .imagePullPolicy }}
command: [/init-config.sh]
workingDir: {{ toJson .workDir }}
securityContext: {{ toJson .containerSecurityContext }}
env:
  - {name: INIT_SHARED_DIR, value: {{ toJson .sharedDir }}}
  - {name: PATH, value: {{ print "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:" .sharedDir | toJson }}}
volumeMounts:
  - {name: init-config, mountPath: /init-config.sh, subPath: init-config.sh}
  - {name: init-shared-path, mountPath: {{ toJson .sharedDir }}}
{{- end }}

{{/* Landfall's container. Takes `root`, `role`, `isTest` and `mounts`. */}}
{{- define "landfall.container" -}}
{{- $values := .root.Values }}
{{- $image := $values.image }}
{{- $start := list .role.command }}
{{- if .isTest }}{{ $start = ternary (list "doctor") (list "doctor" "--worker") (not .role.pool) }}{{ end -}}
name: {{ include "landfall.product" .root }}
image: "{{ $image.repository }}:{{ include "landfall.text" $image.tag | default .root.Chart.AppVersion }}{{ with $image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy | default "IfNotPresent" }}
args: {{ concat $start (include "landfall.flags" . | fromJsonArray) | toJson }}
env: {{ include "landfall.env" . }}
volumeMounts: {{ toJson .mounts }}
securityContext: {{ include "landfall.securityContext" (list .root $values.containerSecurityContext) }}
{{- range $key, $value := dict "command" $values.command "envFrom" (include "landfall.envFrom" .role | fromJsonArray) "resources" .role.resources "lifecycle" .role.lifecycle }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- if not .isTest }}
{{- $port := include "landfall.port" .root | int }}
ports: [{name: atlantis, containerPort: {{ $port }}}]
{{- range $name, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
{{- $probe := get $values $name | default dict }}
{{- if $probe.enabled }}
{{- $scheme := ternary (ternary ($probe.scheme | default "HTTP") "HTTPS" (not $values.tlsSecretName)) "HTTP" (not $.role.pool) }}
{{ $name }}: {{ set (omit $probe "enabled" "scheme") "httpGet" (dict "path" $path "port" $port "scheme" $scheme) | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* A pod's spec. Takes `root`, `role` and `isTest`. */}}
{{- define "landfall.podSpec" -}}
{{- $values := .root.Values }}
{{- $storage := include "landfall.storage" . | fromJson }}
{{- $container := include "landfall.container" (set (pick . "root" "role" "isTest") "mounts" $storage.mounts) | fromYaml }}
{{- with $container.Error }}{{ fail . }}{{ end }}
{{- $initContainers := .role.initContainers | default list }}
{{- if and .role.runsTerraform ($values.initConfig).enabled }}
  {{- $initContainers = append $initContainers (include "landfall.initConfig" $values.initConfig | fromYaml) }}
{{- end }}
{{- /* A test ends when all of its containers have. */}}
{{- $sidecars := ternary (.role.extraContainers | default list) list (not .isTest) }}
{{- $pullSecrets := list }}
{{- range $values.imagePullSecrets }}{{ $pullSecrets = append $pullSecrets (ternary (dict "name" .) . (kindIs "string" .)) }}{{ end }}

{{- $spec := dict
  "serviceAccountName" .role.serviceAccount.name
  "automountServiceAccountToken" (.role.serviceAccount.mount | default false)
  "enableServiceLinks" false
  "containers" (prepend (include "landfall.otherContainers" (list .root $sidecars) | fromJsonArray) $container)
  "volumes" $storage.volumes }}
{{- $optional := merge
  (dict
    "initContainers" (include "landfall.otherContainers" (list .root $initContainers) | fromJsonArray)
    "imagePullSecrets" $pullSecrets
    "dnsConfig" (include "landfall.expanded" (list .root $values.dnsConfig) | fromJson).value)
  (pick $values "hostAliases" "hostNetwork" "dnsPolicy")
  (pick ($values.statefulSet | default dict) "securityContext" "priorityClassName" "runtimeClassName" "shareProcessNamespace")
  (pick .role "nodeSelector" "tolerations" "terminationGracePeriodSeconds")
  (ternary (pick .role "affinity" "topologySpreadConstraints") (dict "restartPolicy" "Never" "affinity" (pick (.role.affinity | default dict) "nodeAffinity")) (not .isTest)) }}
{{- range $key, $value := $optional }}{{ with $value }}{{ $_ := set $spec $key . }}{{ end }}{{ end }}
{{- range $what, $parts := dict "A volume's name" $spec.volumes "A container's name" (concat $spec.containers $initContainers) }}
  {{- range $parts }}{{ include "landfall.checkName" (list "part" $what .name) }}{{ end }}
{{- end }}
{{- toYaml $spec }}
{{- end }}

{{/* The template of a StatefulSet or Deployment. Takes `root` and `role`. */}}
{{- define "landfall.podTemplate" -}}
{{- $spec := include "landfall.podSpec" . }}
{{- /* A pod is replaced when what it read at its start changes, and not for a Secret or ConfigMap that it does not name. */}}
{{- $named := dict }}
{{- range $name, $data := include "landfall.readAtStart" .root | fromJson }}
  {{- if contains (printf ": %s\n" $name) (print $spec "\n") }}{{ $_ := set $named $name $data }}{{ end }}
{{- end -}}
metadata:
  labels: {{ merge dict .role.selector (.role.podTemplate.labels | default dict) (.root.Values.commonLabels | default dict) | include "landfall.checkedLabels" }}
  annotations: {{ merge (dict "checksum/config" (toJson $named | sha256sum)) (.role.podTemplate.annotations | default dict) | toJson }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
