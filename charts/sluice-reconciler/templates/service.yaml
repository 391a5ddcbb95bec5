apiVersion: v1
kind: Service
metadata:
  namespace: {{ .Release.Namespace | quote }}
  name: sluice-hub
  labels:
    {{- include "sluice.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - {name: tls-hub, port: 8443, targetPort: hub}
