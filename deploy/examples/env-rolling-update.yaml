# A process's environment is fixed when it starts, so only new pods can get a new one. With RollingUpdate
# Sluice names the revision on the pod template, and the Deployment replaces its pods at its own pace.
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata:
  name: worker
spec:
  selector:
    matchLabels: {app: worker}
  data:
    GREETING: Hello
    LOG_LEVEL: info
  containers:
  - {name: worker, envFrom: true}
  effectPolicy:
    type: RollingUpdate
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
      annotations: {sluice.dev/require: worker}
    spec:
      containers:
      - name: worker
        image: localhost/busybox:1 # Elsewhere: busybox
        command: [sh, -c, 'trap exit TERM; echo "$GREETING at level $LOG_LEVEL"; sleep inf & wait']
        resources:
          requests: {cpu: 1m, memory: 4Mi}
