apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  nginx.conf: |
    pid /tmp/nginx.pid;
    error_log stderr;
    events {}
    http {
      access_log off;
      server {
        listen 8080;
        location / { {{ .Values.answer }} }
      }
    }
