{{- $policy := .Values.networkPolicy | default dict }}
{{- if $policy.enabled }}
{{- $ownPort := list (dict "port" (include "landfall.port" . | int)) }}
{{- $servicePorts := list (dict "port" .Values.service.targetPort) }}
{{- range .Values.service.extraPorts }}{{ $servicePorts = append $servicePorts (dict "port" (.targetPort | default .port)) }}{{ end }}
{{- range $role := include "landfall.roles" . | fromJsonArray }}
{{- $egress := ($role.own.networkPolicy).egress | default $policy.egress }}
{{- $ingress := list }}
{{- if not $role.pool }}{{ $ingress = append $ingress (dict "ports" $servicePorts "from" ($policy.ingressFrom | default list)) }}{{ end }}
{{- with $policy.metricsFrom }}{{ $ingress = append $ingress (dict "ports" $ownPort "from" .) }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "landfall.metadata" (dict "root" $ "name" $role.name "selector" $role.selector) }}
spec:
  podSelector:
    matchLabels: {{ toJson $role.selector }}
  policyTypes: [Ingress{{ if $egress }}, Egress{{ end }}]
  ingress: {{ toJson $ingress }}
  {{- with $egress }}
  egress: {{ toJson . }}
  {{- end }}
{{- end }}
{{- end }}
