{{- $annotations := (.Values.secret).annotations | default dict }}
{{- range $name, $data := include "landfall.ownSecrets" . | fromJson }}
---
apiVersion: v1
kind: Secret
{{ include "landfall.metadata" (dict "root" $ "name" $name "annotations" $annotations) }}
data:
  {{- range $key, $text := $data }}
  {{ $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
{{- with include "landfall.generatedKey" . }}
{{- $kept := dig "data" "encryption-key" "" (lookup "v1" "Secret" $.Release.Namespace .) }}
---
apiVersion: v1
kind: Secret
{{ include "landfall.metadata" (dict "root" $ "name" . "annotations" (merge (dict "helm.sh/resource-policy" "keep") $annotations)) }}
{{- /* A tool that renders without the cluster makes a new key each time, which must not replace this one. */}}
immutable: true
data:
  encryption-key: {{ $kept | default (randBytes 32 | sha256sum | b64enc) | quote }}
{{- end }}
