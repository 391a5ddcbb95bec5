# ReStart suits a program that reads its configuration only as it starts. Each pod leaves the Service,
# restarts its container and comes back under the same name and address. It is the default effect, and the
# only one that updates a subPath mount in a running pod.
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata:
  name: site
spec:
  selector:
    matchLabels: {app: site}
  data:
    nginx.conf: |
      pid /tmp/nginx.pid;
      error_log stderr;
      events {}
      http {
        access_log off;
        server {
          listen 8080;
          return 200 "Hello from v1\n";
        }
      }
  containers:
  - {name: nginx, mountPath: /etc/nginx/nginx.conf, subPath: nginx.conf}
  effectPolicy:
    type: ReStart
    restart:
      drainSeconds: 5 # Longer than your proxies take to drop an endpoint.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: site
spec:
  replicas: 4
  selector:
    matchLabels: {app: site}
  template:
    metadata:
      labels: {app: site}
      annotations: {sluice.dev/require: site}
    spec:
      containers:
      - name: nginx
        image: localhost/nginx:1 # Elsewhere: nginxinc/nginx-unprivileged
        ports:
        - {name: http, containerPort: 8080}
        readinessProbe:
          httpGet: {port: http, path: /}
          periodSeconds: 1
        resources:
          requests: {cpu: 1m, memory: 8Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: site
spec:
  selector: {app: site}
  ports:
  - {port: 80, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: site
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: site}
