{{/*
Refuses a name that Kubernetes would. The API server takes a workload whose pods it will refuse, and Helm then
reports success. Takes (list kind description name).
*/}}
{{- define "landfall.checkName" -}}
{{- $dns := "[a-z0-9]([-a-z0-9]*[a-z0-9])?" }}
{{- $word := `[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?` }}
{{- $ends := "with a letter or digit at each end." }}
{{- $kinds := dict
  "release" (list 52 "[a-z]([-a-z0-9]*[a-z0-9])?" "at most 52, since a StatefulSet adds 11 to it in a label of its pods. As a Service's name, it must also start with a letter, end in a letter or digit, and have only a-z, 0-9 and -. Set fullnameOverride, or name the release otherwise.")
  "object" (list 253 (printf `%s(\.%s)*` $dns $dns) (print "at most 253, of a-z, 0-9, - and dots, " $ends))
  "part" (list 63 $dns (print "at most 63, of a-z, 0-9 and -, " $ends))
  "labelKey" (list 317 (printf `(%s(\.%s)*/)?%s` $dns $dns $word) (print "at most 63 after any prefix, of letters, digits, -, _ and dots, " $ends))
  "labelValue" (list 63 (printf "(%s)?" $word) (print "at most 63, of letters, digits, -, _ and dots, " $ends)) }}
{{- $kind := get $kinds (first .) }}
{{- $name := include "landfall.text" (last .) }}
{{- if or (gt (len $name) (first $kind)) (not (regexMatch (printf "^%s$" (index $kind 1)) $name)) }}
  {{- fail (printf "%s, %q, cannot be used. It has %d characters, and may have %s" (index . 1) $name (len $name) (last $kind)) }}
{{- end }}
{{- end }}

{{/* A map of labels, as JSON. */}}
{{- define "landfall.checkedLabels" -}}
{{- range $key, $value := . }}
  {{- include "landfall.checkName" (list "labelKey" "A label's key" $key) }}
  {{- include "landfall.checkName" (list "labelValue" (print "The value of the label " $key) $value) }}
{{- end }}
{{- toJson . }}
{{- end }}
