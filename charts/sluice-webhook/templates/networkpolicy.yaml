{{- if .Values.networkPolicy.enabled }}
{{- $port := include "sluice.webhookPort" . }}
{{- include "sluice.networkPolicy" (dict "root" . "port" $port "from" .Values.networkPolicy.apiServerFrom "hub" true) }}
{{- end }}
