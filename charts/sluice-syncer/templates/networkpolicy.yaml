{{- if .Values.networkPolicy.enabled }}
{{- include "sluice.networkPolicy" (dict "root" .) }}
{{- end }}
