{{- with .Values.set }}
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata: {name: web}
spec:
  {{- toYaml . | nindent 2 }}
  {{- if $.Values.recipe }}
  customVersion: {{ include (print $.Template.BasePath "/configmap.yaml") $ | sha256sum | quote }}
  {{- end }}
{{- end }}
