# The syncer registers the webhook with the API server only while this Service exists.
apiVersion: v1
kind: Service
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
