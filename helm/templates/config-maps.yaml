{{- range $name, $data := include "landfall.ownConfigMaps" . | fromJson }}
---
apiVersion: v1
kind: ConfigMap
{{ include "landfall.metadata" (dict "root" $ "name" $name) }}
data:
  {{- range $key, $text := $data }}
  {{ $key }}: {{ toJson $text }}
  {{- end }}
{{- end }}
