{{- /* Renders nothing. It refuses values that cannot work, which the schema alone cannot explain. */}}
{{- $values := .Values }}
{{- $given := include "landfall.givenSettings" . | fromJson }}
{{- $roles := include "landfall.roles" . | fromJsonArray }}
{{- $server := first $roles }}

{{- with ($values.config | default "" | fromYaml).Error }}{{ fail (print "config is not a YAML map of settings: " .) }}{{ end }}
{{- if or (not ($values.image).repository) (hasSuffix "runatlantis/atlantis" $values.image.repository) }}
  {{- fail "image.repository must name Landfall's image. Build docker/Dockerfile, push it, and name it here." }}
{{- end }}
{{- if ($values.azuredevops).user }}
  {{- fail "azuredevops: Landfall does not serve Azure DevOps. Remove the key, and keep Atlantis for those repositories." }}
{{- end }}

{{- /* What these hold cannot be seen from here. */}}
{{- if not (or $server.loadEnvFromSecrets $server.loadEnvFromConfigMaps $values.loadEnvFromSecrets (hasKey $given "config")) }}
  {{- if not (or (include "landfall.allowlist" .) (hasKey $given "repo-allowlist")) }}
    {{- fail "orgAllowlist is not set. Name the repositories to serve, such as git.example.com/Platform/*." }}
  {{- end }}
  {{- $settings := concat (keys $given) (include "landfall.valueSettings" . | fromYaml | keys) }}
  {{- if not (regexMatch "(^| )((gh|gitlab|gitea|bitbucket(-cloud)?)-user|gh-app-id)( |$)" (join " " $settings)) }}
    {{- fail "No forge is set. Give github, gitlab, gitea or bitbucket a user, or githubApp an id." }}
  {{- end }}
{{- end }}

{{- if not (include "landfall.hasRedis" .) }}
  {{- if gt (int $server.replicas) 1 }}{{ fail "replicaCount is above 1, and servers can share only an external Redis. Set redis.host or redis.url." }}{{ end }}
  {{- if $values.workerPools }}{{ fail "workerPools needs an external Redis. Set redis.host or redis.url." }}{{ end }}
{{- end }}

{{- if not $server.runsTerraform }}
  {{- range list "loadEnvFromSecrets" "initContainers" "extraContainers" }}
    {{- if get $values . }}
      {{- fail (printf "%s could be meant for the server or for Terraform, which workerPools.default puts in different pods. Move each entry to server.%s or workerPools.default.%s." . . .) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $poolNamed := dict }}
{{- range $role := rest $roles }}
  {{- with get $poolNamed $role.name }}{{ fail (printf "workerPools.%s and workerPools.%s would both be named %s. Rename one." . $role.pool $role.name) }}{{ end }}
  {{- $_ := set $poolNamed $role.name $role.pool }}
{{- end }}

{{- if and ($values.initConfig).enabled (not $values.initConfig.script) }}
  {{- fail "initConfig.script is empty, and this chart has no default script. Write one that puts your programs into $INIT_SHARED_DIR." }}
{{- end }}
