{{- $fullname := include "landfall.fullname" . }}
{{- range $key, $route := .Values.route }}
{{- if ($route).enabled }}
{{- $rule := dict "filters" (list (dict "type" "RequestRedirect" "requestRedirect" (dict "scheme" "https" "statusCode" 301))) }}
{{- if not $route.httpsRedirect }}
  {{- $rule = set (pick $route "filters" "matches") "backendRefs" (list (dict "name" $fullname "port" $.Values.service.port)) }}
{{- end }}
---
apiVersion: {{ $route.apiVersion | default "gateway.networking.k8s.io/v1" }}
kind: {{ $route.kind | default "HTTPRoute" }}
{{ include "landfall.metadata" (dict "root" $ "name" (ternary $fullname (print $fullname "-" $key) (eq $key "main")) "labels" $route.labels "annotations" $route.annotations) }}
spec:
  {{- $spec := set (pick $route "parentRefs" "hostnames") "rules" (append ($route.additionalRules | default list) $rule) }}
  {{- tpl (toYaml $spec) $ | nindent 2 }}
{{- end }}
{{- end }}
