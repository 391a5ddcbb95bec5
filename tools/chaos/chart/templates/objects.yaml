{{- range .Values.objects }}
---
{{ toJson . }}
{{- end }}
