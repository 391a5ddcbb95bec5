# PostgreSQL reads its first password from a Secret, and never looks again. This set gives it each new one.
#
#   kubectl create secret generic db-password --from-literal=password=...
#   kubectl apply -f postgresql-password.yaml
apiVersion: sluice.dev/v1alpha1
kind: ConfigMapSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  dataFrom: [{secretRef: {name: db-password}}]
  containers: [{name: postgres, mountPath: /run/password}]
  effectPolicy:
    type: PostHook
    postHook:
      # psql reads the file and quotes it, so the password is in no command line. The socket needs no password.
      exec:
        - psql
        - --username=postgres
        - --variable=ON_ERROR_STOP=1
        - --file=/etc/postgresql/rotate.sql
    verify:
      exec: [sh, -c, 'PGPASSWORD=$(cat /run/password/password) psql -h 127.0.0.1 -U postgres -c "SELECT 1"']
---
apiVersion: v1
kind: ConfigMap
metadata: {name: db}
data:
  postgresql.conf: |
    listen_addresses = '*'
    hba_file = '/etc/postgresql/pg_hba.conf'
  pg_hba.conf: |
    local all postgres trust
    host all all all scram-sha-256
  rotate.sql: |
    \set password `cat /run/password/password`
    ALTER ROLE postgres PASSWORD :'password';
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata:
      labels: {app: db}
      annotations: {sluice.dev/require: db}
    spec:
      containers:
        - name: postgres
          image: postgres:15
          args: [-c, config_file=/etc/postgresql/postgresql.conf]
          # Not a variable with the password itself: a change of that would replace the pod.
          env: [{name: POSTGRES_PASSWORD_FILE, value: /run/password/password}]
          readinessProbe: {tcpSocket: {port: 5432}, periodSeconds: 2}
          volumeMounts:
            - {name: config, mountPath: /etc/postgresql}
            # Commands see the container's volumes, and not what it writes elsewhere.
            - {name: socket, mountPath: /var/run/postgresql}
      volumes:
        - {name: config, configMap: {name: db}}
        - {name: socket, emptyDir: {}}
