{{- if (.Values.test).enabled }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- range $role := include "landfall.roles" . | fromJsonArray }}
---
apiVersion: v1
kind: Pod
{{ include "landfall.metadata" (dict
  "root" $
  "name" (print $role.name "-doctor")
  "selector" (dict "app" (include "landfall.app" (list $ "doctor")))
  "labels" $role.podTemplate.labels
  "annotations" (merge dict $hook ($.Values.test.annotations | default dict) ($role.podTemplate.annotations | default dict))) }}
spec:
  {{- include "landfall.podSpec" (dict "root" $ "role" $role "isTest" true) | nindent 2 }}
{{- end }}
{{- end }}
