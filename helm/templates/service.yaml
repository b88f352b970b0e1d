{{- $service := .Values.service }}
{{- with $service.portName }}{{ include "landfall.checkName" (list "part" "service.portName" .) }}{{ end }}
{{- $port := dict "name" $service.portName "protocol" "TCP" "port" $service.port "targetPort" $service.targetPort }}
{{- with $service.nodePort }}{{ $_ := set $port "nodePort" (int .) }}{{ end }}
apiVersion: v1
kind: Service
{{ include "landfall.metadata" (dict "root" . "labels" $service.labels "annotations" $service.annotations) }}
spec:
  selector: {{ (include "landfall.roles" . | fromJsonArray | first).selector | toJson }}
  ports: {{ prepend ($service.extraPorts | default list) $port | toJson }}
  {{- range $key, $value := omit $service "portName" "port" "targetPort" "nodePort" "extraPorts" "labels" "annotations" }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
