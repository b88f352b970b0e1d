{{- range $role := include "landfall.roles" . | fromJsonArray }}
{{- $budget := $role.own.podDisruptionBudget | default dict }}
{{- if dig "enabled" (or $role.pool (gt (int $role.replicas) 1)) $budget }}
{{- $maxUnavailable := include "landfall.text" $budget.maxUnavailable }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "landfall.metadata" (dict "root" $ "name" $role.name "selector" $role.selector "labels" $budget.labels "annotations" $budget.annotations) }}
spec:
  selector:
    matchLabels: {{ toJson $role.selector }}
  {{- if $maxUnavailable }}
  maxUnavailable: {{ $maxUnavailable }}
  {{- else if or (hasKey $budget "minAvailable") (and $budget.enabled (not $role.pool)) }}
  minAvailable: {{ dig "minAvailable" 1 $budget }}
  {{- else }}
  maxUnavailable: 1
  {{- end }}
{{- end }}
{{- end }}
