{{- if .Values.networkPolicy.enabled }}
{{- include "sluice.networkPolicy" (dict "root" . "from" .Values.networkPolicy.apiServerFrom "hub" true) }}
{{- end }}
