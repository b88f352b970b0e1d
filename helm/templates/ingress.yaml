{{- $fullname := include "landfall.fullname" . }}
{{- range $name, $ingress := dict $fullname .Values.ingress (print $fullname "-secondary") .Values.webhook_ingress }}
{{- if ($ingress).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "landfall.metadata" (dict "root" $ "name" $name "labels" $ingress.labels "annotations" $ingress.annotations) }}
spec:
  {{- range $key, $value := pick $ingress "ingressClassName" "tls" }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  rules:
    {{- range $rule := $ingress.hosts | default (list (pick $ingress "host" "paths")) }}
    - http:
        paths:
          {{- range $rule.paths | default (list $ingress.path) }}
          {{- $path := ternary (dict "path" .) . (kindIs "string" .) }}
          - path: {{ toJson $path.path }}
            pathType: {{ $path.pathType | default $ingress.pathType }}
            backend:
              service:
                name: {{ $path.service | default $rule.service | default $fullname | toJson }}
                port: {number: {{ $path.port | default $.Values.service.port }}}
          {{- end }}
      {{- with $rule.host }}
      host: {{ toJson . }}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
