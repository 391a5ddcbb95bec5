# Prometheus reloads on POST /-/reload, and answers 500 if it rejects the file. That answer is proof
# enough, so there is no `verify`.
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata:
  name: prometheus
spec:
  selector:
    matchLabels: {app: prometheus}
  data:
    prometheus.yml: |
      global:
        scrape_interval: 30s
      scrape_configs:
      - job_name: prometheus
        static_configs:
        - targets: ["localhost:9090"]
  validation:
  - {file: prometheus.yml, format: yaml}
  containers:
  - {name: prometheus, mountPath: /etc/prometheus}
  effectPolicy:
    type: PostHook
    postHook:
      httpPost: {port: web, path: /-/reload}
    verify:
      metric: {port: web, name: prometheus_config_last_reload_successful, must: BeOne}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prometheus
spec:
  replicas: 2
  selector:
    matchLabels: {app: prometheus}
  template:
    metadata:
      labels: {app: prometheus}
      annotations: {sluice.dev/require: prometheus}
    spec:
      containers:
      - name: prometheus
        image: localhost/prometheus:1 # Elsewhere: prom/prometheus
        args:
        - --config.file=/etc/prometheus/prometheus.yml
        - --storage.tsdb.path=/prometheus
        - --web.enable-lifecycle
        ports:
        - {name: web, containerPort: 9090}
        readinessProbe:
          httpGet: {port: web, path: /-/ready}
          periodSeconds: 2
        resources:
          requests: {cpu: 1m, memory: 64Mi}
