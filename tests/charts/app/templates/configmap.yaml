apiVersion: v1
kind: ConfigMap
metadata: {name: web}
data:
  config: {{ concat (list .Values.format .Values.text) .Values.zones | join " " }}
  {{- range .Values.zones }}
  {{ . }}: zone
  {{- end }}
