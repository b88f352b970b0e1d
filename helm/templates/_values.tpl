{{/* A value as a variable holds it. `toString` would write a long number with an exponent. */}}
{{- define "landfall.text" -}}
{{- if kindIs "string" . }}{{ . }}
{{- else if not (kindIs "invalid" .) }}{{ toJson . }}
{{- end }}
{{- end }}

{{/* The text at a dotted path, or nothing if it is unset, false or 0. Takes (list values path). */}}
{{- define "landfall.at" -}}
{{- $found := first . }}
{{- range splitList "." (last .) }}{{ $found = index ($found | default dict) . }}{{ end }}
{{- with $found }}{{ include "landfall.text" . }}{{ end }}
{{- end }}

{{/* A value that may be given as the text of a template, as JSON under `value`. Takes (list $ value). */}}
{{- define "landfall.expanded" -}}
{{- $value := last . }}
{{- if and $value (kindIs "string" $value) }}
  {{- $parsed := print "value:" (tpl $value (first .) | nindent 2) | fromYaml }}
  {{- with $parsed.Error }}{{ fail (printf "This value is not YAML (%s):\n%s" . $value) }}{{ end }}
  {{- toJson $parsed }}
{{- else }}
  {{- dict "value" $value | toJson }}
{{- end }}
{{- end }}

{{/* The environmentRaw, environment and environmentSecrets of some values, as one JSON list. */}}
{{- define "landfall.variables" -}}
{{- $variables := .environmentRaw | default list }}
{{- range $name, $value := .environment }}
  {{- $variables = append $variables (dict "name" $name "value" (include "landfall.text" $value)) }}
{{- end }}
{{- range .environmentSecrets }}
  {{- $variables = append $variables (dict "name" .name "valueFrom" (pick . "secretKeyRef")) }}
{{- end }}
{{- toJson $variables }}
{{- end }}

{{/* The setting that a variable gives, or nothing. */}}
{{- define "landfall.settingOf" -}}
{{- if regexMatch "^(ATLANTIS|LANDFALL)_" . }}{{ splitList "_" . | rest | join "-" | lower }}{{ end }}
{{- end }}

{{- define "landfall.variableOf" -}}
{{ upper . | replace "-" "_" }}
{{- end }}

{{/* The settings given as variables, flags or in `config`, as a JSON map. One from a Secret has the value "?". */}}
{{- define "landfall.givenSettings" -}}
{{- $given := dict }}
{{- range $key, $value := .Values.config | default "" | fromYaml }}{{ $_ := set $given (lower $key) $value }}{{ end }}
{{- $variables := concat (include "landfall.variables" .Values | fromJsonArray) (include "landfall.variables" (.Values.server | default dict) | fromJsonArray) }}
{{- /* The later prefix wins, as it does in Landfall. */}}
{{- range $prefix := list "ATLANTIS_" "LANDFALL_" }}
  {{- range $variables }}
    {{- if hasPrefix $prefix .name }}{{ $_ := set $given (include "landfall.settingOf" .name) (.value | default "?") }}{{ end }}
  {{- end }}
{{- end }}
{{- $flag := "" }}
{{- range concat (.Values.extraArgs | default list) ((.Values.server).extraArgs | default list) }}
  {{- $parts := splitn "=" 2 (toString .) }}
  {{- if hasPrefix "--" $parts._0 }}
    {{- $flag = trimPrefix "--" $parts._0 }}
    {{- $_ := set $given $flag ($parts._1 | default "true") }}
  {{- else }}
    {{- $_ := set $given $flag . }}
  {{- end }}
{{- end }}
{{- toJson $given }}
{{- end }}

{{/* Not empty if the store is outside the server's pod. */}}
{{- define "landfall.hasRedis" -}}
{{- $given := include "landfall.givenSettings" . | fromJson }}
{{- $type := .Values.lockingDbType | default (get $given "locking-db-type") }}
{{- if or (.Values.redis).url .Values.redisUrlSecretName (get $given "redis-url") (get $given "redis-url-file") (eq $type "redis") (and (.Values.redis).host (ne $type "boltdb")) }}yes{{ end }}
{{- end }}

{{/* The name of the Secret with a generated key, or nothing. The embedded Redis keeps a key of its own on the volume. */}}
{{- define "landfall.generatedKey" -}}
{{- $given := include "landfall.givenSettings" . | fromJson }}
{{- $isGiven := or .Values.encryptionKey .Values.encryptionKeySecretName (hasKey $given "encryption-key") (hasKey $given "encryption-key-file") }}
{{- if and (include "landfall.hasRedis" .) (not $isGiven) }}{{ include "landfall.fullname" . }}-encryption-key{{ end }}
{{- end }}

{{/* Not empty if the values configure no sign-in, so that the server generates a password. */}}
{{- define "landfall.generatesPassword" -}}
{{- $given := merge (include "landfall.valueSettings" . | fromYaml) (include "landfall.givenSettings" . | fromJson) }}
{{- $isBasicOff := regexMatch "(?i)^(|0|f|false|no|off)$" (toString (get $given "web-basic-auth")) }}
{{- if and $isBasicOff (not (get $given "oidc-issuer-url")) }}yes{{ end }}
{{- end }}

{{- define "landfall.allowlist" -}}
{{- without (list .Values.orgAllowlist .Values.orgWhitelist) "<replace-me>" "<deprecated>" | compact | first | default "" }}
{{- end }}

{{/*
The keys of Secrets that are in use, as a JSON list of the table's rows with `heading`, `secret`, and `text` if the chart
makes it. Takes a `table` of settings.yaml, the `values` that it speaks of, and the `prefix` of names.
*/}}
{{- define "landfall.secretKeys" -}}
{{- $used := list }}
{{- range $suffix, $secret := .table }}
  {{- $existing := get $.values $secret.existing }}
  {{- range $secret.keys }}
    {{- $text := include "landfall.at" (list $.values .value) }}
    {{- if and $existing (or (not .with) (include "landfall.at" (list $.values .with))) }}
      {{- $key := get $.values (.existingKey | default "") | default .key }}
      {{- $used = append $used (merge (dict "heading" $suffix "secret" $existing "key" $key) .) }}
    {{- else if and $text (not $existing) }}
      {{- $used = append $used (merge (dict "heading" $suffix "secret" (print $.prefix "-" $suffix) "text" $text) .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $used }}
{{- end }}

{{/* Not empty if the server may get settings, or start through a script, that the chart cannot see. */}}
{{- define "landfall.hasUnseenSettings" -}}
{{- $hasOwnConfig := hasKey (include "landfall.givenSettings" . | fromJson) "config" }}
{{- range list .Values (.Values.server | default dict) }}
  {{- if or .loadEnvFromSecrets .loadEnvFromConfigMaps .command $hasOwnConfig }}yes{{ end }}
{{- end }}
{{- end }}

{{/*
The same for the release. A reloaded setting gets the `path` of its file. Landfall refuses a setting in both forms, and
a file that is missing, so where either could happen it stays a variable, and is not reloaded.
*/}}
{{- define "landfall.releaseSecretKeys" -}}
{{- $keys := include "landfall.secretKeys" (dict "table" (.Files.Get "settings.yaml" | fromYaml).secrets "values" .Values "prefix" (include "landfall.fullname" .)) | fromJsonArray }}
{{- $wantsFiles := ternary .Values.secretsAsFiles (not (include "landfall.hasUnseenSettings" .)) (kindIs "bool" .Values.secretsAsFiles) }}
{{- $given := include "landfall.givenSettings" . | fromJson }}
{{- /* Runs never get these variables, so repoConfig cannot rely on them. */}}
{{- $values := omit .Values "repoConfig" | toJson }}
{{- range $keys }}
  {{- if and .setting .isReloaded }}
    {{- $isNamed := or (hasKey $given .setting) (regexMatch (printf `(ATLANTIS|LANDFALL)_%s\b` (include "landfall.variableOf" .setting)) $values) }}
    {{- /* Without that setting, Landfall does not start if the key is missing. */}}
    {{- $mayBeMissing := and .optional (not .text) (hasKey $given "allow-unsigned-webhooks") }}
    {{- if and $wantsFiles (not $isNamed) (not $mayBeMissing) }}
      {{- $_ := set . "path" (printf "/etc/landfall/chart-secrets/%s/%s" .heading .key) }}
    {{- else }}
      {{- $_ := unset . "isReloaded" }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson $keys }}
{{- end }}
