{{- range $role := include "landfall.roles" . | fromJsonArray | rest }}
{{- $metadata := include "landfall.metadata" (dict "root" $ "name" $role.name "selector" $role.selector) }}
{{- $scaling := $role.own.autoscaling | default dict }}
---
apiVersion: apps/v1
kind: Deployment
{{ $metadata }}
spec:
  {{- if not $scaling.enabled }}
  replicas: {{ int $role.replicas }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $role.selector }}
  template:
    {{- include "landfall.podTemplate" (dict "root" $ "role" $role) | nindent 4 }}
{{- if $scaling.enabled }}
{{- if not (or $scaling.metrics (($role.resources | default dict).requests).cpu (($role.resources | default dict).limits).cpu) }}
  {{- fail (printf "workerPools.%s scales by CPU, which needs resources.requests.cpu. Set that, or autoscaling.metrics." $role.pool) }}
{{- end }}
{{- $byCpu := dict "name" "cpu" "target" (dict "type" "Utilization" "averageUtilization" ($scaling.targetCPUUtilizationPercentage | default 70)) }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ $metadata }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ $role.name }}}
  minReplicas: {{ $scaling.minReplicas | default 1 }}
  maxReplicas: {{ $scaling.maxReplicas | default 4 }}
  metrics: {{ $scaling.metrics | default (list (dict "type" "Resource" "resource" $byCpu)) | toJson }}
  {{- with $scaling.behavior }}
  behavior: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
