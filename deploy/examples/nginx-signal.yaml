# nginx reloads on SIGHUP. It survives a bad file by keeping its old configuration, so the signal alone
# proves nothing: `verify` asks which version it serves. Change `customVersion` and /version together.
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}
  customVersion: v1
  data:
    nginx.conf: |
      pid /tmp/nginx.pid;
      error_log stderr;
      events {}
      http {
        access_log off;
        server {
          listen 8080;
          location = /version { return 200 "version=v1;\n"; }
          location / { return 200 "Hello\n"; }
        }
      }
  containers:
  - {name: nginx, mountPath: /etc/web}
  effectPolicy:
    type: Signal
    signal: {name: SIGHUP, process: nginx}
    verify:
      httpGet: {port: http, path: /version}
      bodyContains: "version={{customVersion}};"
      timeoutSeconds: 3
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations: {sluice.dev/require: web}
    spec:
      # The agent runs as this user too, which lets it send the signal.
      securityContext: {runAsUser: 101, runAsNonRoot: true}
      containers:
      - name: nginx
        image: localhost/nginx:1 # Elsewhere: nginxinc/nginx-unprivileged
        command: [nginx, -c, /etc/web/nginx.conf, -g, daemon off;]
        ports:
        - {name: http, containerPort: 8080}
        readinessProbe:
          httpGet: {port: http, path: /}
          periodSeconds: 2
        resources:
          requests: {cpu: 1m, memory: 8Mi}
