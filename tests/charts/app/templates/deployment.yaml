apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {{ toJson .Values.annotations }}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      {{- if .Values.checksum }}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 4
      containers:
      - name: main
        image: localhost/busybox:1
        command:
        - sh
        - -c
        - |
          # It goes on answering until the proxy has heard that it is leaving.
          trap 'sleep 3; exit' TERM
          cp /etc/app/config /tmp/loaded
          read format text zones </tmp/loaded
          [ $format = {{ .Values.format }} ] && [ $text != crash ] || exit 1
          for zone in $zones; do [ -e /etc/app/$zone ] || exit 1; done
          httpd -f -p 8080 -h /tmp & wait
        env: [{name: BUILD, value: {{ quote .Values.build }}}]
        readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
        volumeMounts: [{name: config, mountPath: /etc/app}]
      volumes:
      - name: config
        configMap:
          name: web
          items:
          {{- range prepend .Values.zones "config" }}
          - {key: {{ . }}, path: {{ . }}}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 8080}]
