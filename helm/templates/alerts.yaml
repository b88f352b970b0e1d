{{- $rule := .Values.prometheusRule | default dict }}
{{- if $rule.enabled }}
{{- $given := get (include "landfall.givenSettings" . | fromJson) "stats-namespace" }}
{{- $prefix := $rule.statsNamespace | default $given | default "atlantis" | toString }}
{{- if not (regexMatch `^[A-Za-z_][\w.-]*$` $prefix) }}
  {{- fail "The alerts need the value of --stats-namespace, which is in a Secret or is not a name. Set prometheusRule.statsNamespace." }}
{{- end }}
{{- $prefix = regexReplaceAll "[.-]" $prefix "_" }}
{{- if not (or $rule.selector (.Values.servicemonitor).enabled) }}
  {{- fail "prometheusRule needs the servers' metrics. Set servicemonitor.enabled, or give prometheusRule.selector the labels under which you scrape them." }}
{{- end }}

{{- /* The operator names a ServiceMonitor's job after the Service. */}}
{{- $matchers := list }}
{{- range $label, $value := $rule.selector | default (dict "namespace" .Release.Namespace "job" (include "landfall.fullname" .)) }}
  {{- $matchers = append $matchers (printf "%s=%q" $label $value) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "landfall.metadata" (dict "root" . "labels" $rule.additionalLabels) }}
spec:
  groups:
    - name: landfall
      rules:
        {{- $rules := list }}
        {{- range $key, $alert := .Files.Get "alerts.yaml" | fromYaml }}
          {{- $own := get ($rule.alerts | default dict) $key | default dict }}
          {{- if $own.enabled }}
            {{- $expr := $alert.expr }}
            {{- range $name, $value := $own }}{{ $expr = replace (print "$" $name) (include "landfall.text" $value) $expr }}{{ end }}
            {{- with regexFind `\$\w+` $expr }}{{ fail (printf "prometheusRule.alerts.%s.%s is empty. Leave it out to get the default." $key (trimPrefix "$" .)) }}{{ end }}
            {{- $rules = append $rules (dict
              "alert" (print "Landfall" (title $key))
              "expr" (trim $expr | replace "PREFIX" $prefix | replace "SELECTOR" (join ", " $matchers))
              "for" ($own.for | default "0s")
              "labels" (merge dict ($own.labels | default dict) ($rule.alertLabels | default dict) (dict "namespace" $.Release.Namespace "release" $.Release.Name "severity" $alert.severity))
              "annotations" (dict "summary" $alert.summary "runbook_url" (printf "%s#landfall%s" ($rule.runbookUrl | default "") (lower $key)))) }}
          {{- end }}
        {{- end }}
        {{- if not $rules }}{{ fail "prometheusRule.alerts enables none. If you upgrade with --reuse-values, use --reset-then-reuse-values to get the defaults." }}{{ end }}
        {{- toYaml $rules | nindent 8 }}
{{- end }}
