{{- $role := include "landfall.roles" . | fromJsonArray | first }}
{{- $set := .Values.statefulSet | default dict }}
apiVersion: apps/v1
kind: StatefulSet
{{ include "landfall.metadata" (dict "root" . "labels" $set.labels "annotations" $set.annotations) }}
spec:
  {{- /* These two and volumeClaimTemplates cannot change, so they are what an Atlantis release has. */}}
  serviceName: {{ $role.name }}
  selector:
    matchLabels: {{ toJson $role.selector }}
  replicas: {{ int $role.replicas }}
  {{- with $set.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- end }}
  template:
    {{- include "landfall.podTemplate" (dict "root" . "role" $role) | nindent 4 }}
  {{- with .Values.dataStorage }}
  volumeClaimTemplates:
    - metadata: {name: atlantis-data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ toJson . }}}}
        {{- with $.Values.storageClassName }}
        storageClassName: {{ toJson . }}
        {{- end }}
  {{- end }}
{{- if include "landfall.hasClaim" . }}
{{- $claim := .Values.volumeClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "landfall.metadata" (dict "root" . "name" (print $role.name "-data") "annotations" (dict "helm.sh/resource-policy" "keep")) }}
spec:
  accessModes: {{ toJson $claim.accessModes }}
  resources: {requests: {storage: {{ toJson $claim.dataStorage }}}}
  {{- range $key, $value := pick $claim "storageClassName" "volumeAttributesClassName" }}
  {{- with $value }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
{{- end }}
