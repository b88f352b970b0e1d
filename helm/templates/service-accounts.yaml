{{- range $role := include "landfall.roles" . | fromJsonArray }}
{{- $account := $role.serviceAccount }}
{{- if $account.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "landfall.metadata" (dict "root" $ "name" $account.name "annotations" $account.annotations) }}
{{- end }}
{{- if and $role.runsDefaultPool $.Values.enableKubernetesBackend }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "landfall.metadata" (dict "root" $) }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "landfall.metadata" (dict "root" $) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "landfall.fullname" $ }}}
subjects:
  - {kind: ServiceAccount, name: {{ toJson $account.name }}, namespace: {{ toJson $.Release.Namespace }}}
{{- end }}
{{- end }}
