{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: Service
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ .Chart.Name }}-metrics
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: {{ .Chart.Name }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "sluice.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "sluice.selector" . | nindent 6 }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: admin
      interval: {{ .Values.serviceMonitor.interval }}
      # A set's metrics name its own namespace, not Sluice's.
      honorLabels: true
{{- end }}
