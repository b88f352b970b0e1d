{{- $fullname := include "landfall.fullname" . }}
{{- $server := dict "name" $fullname "isServer" true "selector" (dict "app" (include "landfall.name" .) "release" .Release.Name) }}
{{- $workers := dict "name" (print (trunc 55 $fullname | trimSuffix "-") "-workers") "selector" (dict "app" (include "landfall.app" (list . "worker")) "release" .Release.Name) }}
{{- $monitor := .Values.servicemonitor | default dict }}
{{- $podMonitor := .Values.podMonitor | default dict }}

{{- $login := dict }}
{{- if (($monitor.auth).externalSecret).enabled }}
  {{- $secret := $monitor.auth.externalSecret }}
  {{- range list "username" "password" }}{{ $_ := set $login . (dict "name" $secret.name "key" (get ($secret.keys | default dict) . | default .)) }}{{ end }}
{{- else if (($monitor.auth).basicAuth).enabled }}
  {{- range list "username" "password" }}{{ $_ := set $login . (dict "name" ($.Values.basicAuthSecretName | default (print $fullname "-basic-auth")) "key" .) }}{{ end }}
{{- end }}

{{- range $target := ternary (list $server) (list $server $workers) (empty .Values.workerPools) }}
{{- if $monitor.enabled }}
{{- if not $target.isServer }}
---
apiVersion: v1
kind: Service
{{ include "landfall.metadata" (dict "root" $ "name" $target.name "selector" $target.selector) }}
spec:
  clusterIP: None
  selector: {{ toJson $target.selector }}
  ports: [{name: {{ $.Values.service.portName }}, port: {{ include "landfall.port" $ }}}]
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "landfall.metadata" (dict "root" $ "name" $target.name "labels" $monitor.additionalLabels) }}
spec:
  selector:
    matchLabels: {{ toJson $target.selector }}
  endpoints:
    - port: {{ $.Values.service.portName }}
      interval: {{ toJson $monitor.interval }}
      path: {{ ternary "/metrics" $monitor.path (not $target.isServer) | toJson }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings: {{ toJson . }}
      {{- end }}
      {{- if $target.isServer }}
      {{- with $login }}
      basicAuth: {{ toJson . }}
      {{- end }}
      {{- if $.Values.tlsSecretName }}
      scheme: https
      {{- end }}
      {{- with $monitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      {{- end }}
{{- end }}
{{- if $podMonitor.enabled }}
---
apiVersion: monitoring.googleapis.com/v1
kind: PodMonitoring
{{ include "landfall.metadata" (dict "root" $ "name" $target.name) }}
spec:
  selector:
    matchLabels: {{ toJson $target.selector }}
  endpoints:
    - port: atlantis
      interval: {{ toJson $podMonitor.interval }}
      {{- with $podMonitor.metricRelabeling }}
      metricRelabeling:
        {{- range . }}
        {{- /* A long pattern is written over several lines. */}}
        {{- if .regex }}{{ $_ := set . "regex" (nospace .regex) }}{{ end }}
        - {{ merge . (dict "action" "replace") | toJson }}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
