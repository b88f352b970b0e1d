{{/*
The kinds of pod, as a JSON list: the server, then each pool. A role holds the values that apply to its pods,
so this is the one place that says which top-level values reach which pod.
*/}}
{{- define "landfall.roles" -}}
{{- $table := .Files.Get "settings.yaml" | fromYaml }}
{{- $fullname := include "landfall.fullname" . }}
{{- $pools := .Values.workerPools | default dict }}
{{- $serverRuns := not (hasKey $pools "default") }}
{{- $roles := list (dict
  "command" "server"
  "name" $fullname
  "own" (merge (pick .Values "replicaCount" "podDisruptionBudget") (.Values.server | default dict))
  "selector" (dict "app" (include "landfall.name" .) "release" .Release.Name)
  "runsTerraform" $serverRuns
  "runsDefaultPool" $serverRuns
  "secretKeys" list) }}
{{- range $pool, $given := $pools }}
  {{- $own := $given | default dict }}
  {{- $slug := lower $pool | replace "_" "-" | trimAll "-" }}
  {{- if not $slug }}{{ fail (printf "workerPools.%s needs a letter or digit in its name, to name its Deployment by." $pool) }}{{ end }}
  {{- $name := printf "%s-worker-%s" (trunc 40 $fullname | trimSuffix "-") $slug }}
  {{- $roles = append $roles (dict
    "command" "worker"
    "pool" $pool
    "name" $name
    "own" $own
    "selector" (dict "app" (include "landfall.app" (list $ "worker")) "release" $.Release.Name "pool" $slug)
    "runsTerraform" true
    "runsDefaultPool" (eq $pool "default")
    "secretKeys" (include "landfall.secretKeys" (dict "table" $table.poolSecrets "values" $own "prefix" $name) | fromJsonArray)) }}
{{- end }}

{{- range $role := $roles }}
  {{- $inherited := ternary $.Values (pick $.Values) $role.runsDefaultPool }}
  {{- range list "resources" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "workers" "terminationGracePeriodSeconds" }}
    {{- $_ := set $role . (get (ternary $role.own $.Values (hasKey $role.own .)) .) }}
  {{- end }}
  {{- range list "loadEnvFromSecrets" "extraVolumes" "extraVolumeMounts" "initContainers" "extraContainers" }}
    {{- $top := (include "landfall.expanded" (list $ (get $inherited .)) | fromJson).value | default list }}
    {{- $own := (include "landfall.expanded" (list $ (get $role.own .)) | fromJson).value | default list }}
    {{- $_ := set $role . (concat $top $own | default list) }}
  {{- end }}
  {{- $configMaps := ternary $.Values.loadEnvFromConfigMaps list (or $role.runsDefaultPool (not $role.pool)) }}
  {{- $_ := set $role "loadEnvFromConfigMaps" (concat ($configMaps | default list) ($role.own.loadEnvFromConfigMaps | default list) | default list) }}
  {{- range list "podTemplate" "lifecycle" "serviceAccount" }}
    {{- $_ := set $role . (mergeOverwrite (get $inherited . | default dict | deepCopy) (get $role.own . | default dict)) }}
  {{- end }}
  {{- $_ := set $role "replicas" (ternary $role.own.replicaCount 1 (hasKey $role.own "replicaCount")) }}

  {{- /* A cloud trusts a service account by its name, so the release's own stays with the default pool. */}}
  {{- $account := $role.serviceAccount }}
  {{- $_ := set $account "create" (dig "create" true $account) }}
  {{- $usualName := ternary $fullname (ternary (print $fullname "-server") $role.name (not $role.pool)) $role.runsDefaultPool }}
  {{- $_ := set $account "name" ($account.name | default (ternary $usualName "default" (not (not $account.create)))) }}

  {{- $settings := concat $table.scopes.everyPod (ternary $table.scopes.defaultPool list $role.runsDefaultPool) }}
  {{- if not (or $role.own.poolKey $role.own.poolKeySecretName) }}{{ $settings = concat $settings $table.scopes.masterKey }}{{ end }}
  {{- if not (or $role.own.redisUrl $role.own.redisUrlSecretName) }}{{ $settings = concat $settings $table.scopes.redisLogin }}{{ end }}
  {{- $_ := set $role "workerSettings" $settings }}
  {{- $_ := set $role "withheldSettings" (ternary list $table.scopes.defaultPool $role.runsDefaultPool) }}
{{- end }}
{{- toJson $roles }}
{{- end }}

{{/* Not empty if a role gets a setting that was given at the top level, in either form. Takes (list role setting). */}}
{{- define "landfall.gets" -}}
{{- $role := first . }}
{{- $setting := trimSuffix "-file" (last .) }}
{{- if ternary (not (has $setting $role.withheldSettings)) (has $setting $role.workerSettings) (not $role.pool) }}yes{{ end }}
{{- end }}

{{/* Not empty if the server's pod has a claim to itself. Any other pod's disk is a cache. */}}
{{- define "landfall.hasClaim" -}}
{{- $server := include "landfall.roles" . | fromJsonArray | first }}
{{- if and (.Values.volumeClaim).enabled (not .Values.dataStorage) $server.runsTerraform (le (int $server.replicas) 1) }}yes{{ end }}
{{- end }}
