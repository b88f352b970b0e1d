{{- range concat (.Values.extraManifests | default list) (.Values.extraSecretManifests | default list) }}
---
{{ tpl (ternary . (toYaml .) (kindIs "string" .)) $ }}
{{- end }}
