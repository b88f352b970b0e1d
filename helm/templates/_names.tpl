{{/* A release is named as Atlantis's chart would name it, so that an upgrade keeps its volume, address and identity. */}}
{{- define "landfall.product" -}}
{{ ternary "landfall" "atlantis" (contains "landfall" .Release.Name) }}
{{- end }}

{{- define "landfall.name" -}}
{{ .Values.nameOverride | default (include "landfall.product" .) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "landfall.fullname" -}}
{{- $name := include "landfall.name" . }}
{{- $derived := ternary .Release.Name (print .Release.Name "-" $name) (contains $name .Release.Name) }}
{{- $fullname := .Values.fullnameOverride | default $derived | trimSuffix "-" }}
{{- /* Shortening it would give a release other objects than it has. */}}
{{- include "landfall.checkName" (list "release" "This release's name for its objects" $fullname) }}
{{- $fullname }}
{{- end }}

{{/* The `app` label of pods that the server's Service must not select. Takes (list $ suffix). */}}
{{- define "landfall.app" -}}
{{ include "landfall.name" (first .) | trunc 55 | trimSuffix "-" }}-{{ last . }}
{{- end }}

{{- define "landfall.labels" -}}
{{- $chart := print .Chart.Name "-" .Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_." }}
{{- $own := dict "app" (include "landfall.name" .) "release" .Release.Name "heritage" .Release.Service "chart" $chart "helm.sh/chart" $chart }}
{{- merge $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes `root`, and optionally `name`, `labels`, `annotations`, and the `selector` that overrules other labels. */}}
{{- define "landfall.metadata" -}}
{{- $name := .name | default (include "landfall.fullname" .root) }}
{{- include "landfall.checkName" (list "object" "An object's name" $name) -}}
metadata:
  name: {{ quote $name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{ merge dict (.selector | default dict) (.labels | default dict) (include "landfall.labels" .root | fromYaml) | include "landfall.checkedLabels" }}
  {{- with merge dict (.annotations | default dict) (.root.Values.extraAnnotations | default dict) }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "landfall.port" -}}
{{- $target := (.Values.service).targetPort }}
{{- .Values.containerPort | default (int $target) | default 4141 | int }}
{{- end }}

{{/* Values that are themselves templates, such as extraManifests, call these. */}}
{{- define "atlantis.name" }}{{ include "landfall.name" . }}{{ end }}
{{- define "atlantis.fullname" }}{{ include "landfall.fullname" . }}{{ end }}
{{- define "atlantis.labels" }}{{ include "landfall.labels" . }}{{ end }}
{{- define "atlantis.serviceAccountName" }}
{{- range include "landfall.roles" . | fromJsonArray }}{{ if .runsDefaultPool }}{{ .serviceAccount.name }}{{ end }}{{ end }}
{{- end }}
