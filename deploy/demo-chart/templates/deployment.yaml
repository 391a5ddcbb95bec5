apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
    spec:
      securityContext: {runAsUser: 101, runAsNonRoot: true}
      containers:
      - name: nginx
        image: {{ .Values.image }}
        command: [nginx, -c, /etc/shop/nginx.conf, -g, daemon off;]
        ports:
        - {name: http, containerPort: 8080}
        readinessProbe:
          httpGet: {port: http, path: /}
          periodSeconds: 1
        lifecycle:
          preStop:
            exec: {command: [sleep, "3"]}
        volumeMounts:
        - {name: config, mountPath: /etc/shop}
      volumes:
      - name: config
        configMap: {name: {{ .Release.Name }}}
