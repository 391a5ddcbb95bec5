# Generated from the charts by `cargo xtask generate`. Do not edit.
---
# Source: sluice-webhook/templates/shared/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "sluice-system"
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice-webhook
---
# Source: sluice-webhook/templates/shared/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "sluice-system"
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
---
# Source: sluice-webhook/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [sluice.dev]
    resources: [configmapsets]
    verbs: [get, list, watch]
  # A custom sidecar's definition, and whether a namespace is terminating.
  - apiGroups: [""]
    resources: [configmaps, namespaces]
    verbs: [get]
  # The pod behind an eviction, and the pods and workloads that a new set would affect.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  # What the containers that it adds have to pass.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list]
  # Which template or Job a new pod is of.
  - apiGroups: [apps]
    resources: [replicasets, controllerrevisions]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
  # Whether a new set's namespace is kept from the webhook.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [00-sluice]
    verbs: [get]
  - apiGroups: [apps.kruise.io]
    resources: [sidecarsets]
    verbs: [get]
  # Checking that a set's author could do by hand what the set does.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: sluice-webhook/templates/shared/serviceaccount.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-webhook}
subjects:
  - {kind: ServiceAccount, name: sluice-webhook, namespace: "sluice-system"}
---
# Source: sluice-webhook/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "sluice-system"
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sluice-webhook-tls]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sluice-ca-bundle]
    verbs: [get, list, watch]
  # Whether a reconciler leads.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sluice-reconciler]
    verbs: [list, watch]
---
# Source: sluice-webhook/templates/shared/serviceaccount.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "sluice-system"
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice-webhook}
subjects:
  - {kind: ServiceAccount, name: sluice-webhook, namespace: "sluice-system"}
---
# Source: sluice-webhook/templates/service.yaml
# The syncer registers the webhook with the API server only while this Service exists.
apiVersion: v1
kind: Service
metadata:
  namespace: "sluice-system"
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: sluice-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
# Source: sluice-webhook/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "sluice-system"
  name: sluice-webhook
  labels:
    app.kubernetes.io/name: sluice-webhook
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-webhook"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sluice-webhook
        app.kubernetes.io/name: sluice-webhook
        app.kubernetes.io/part-of: sluice
        app.kubernetes.io/version: 0.1.0
        sluice.dev/inject: "false"
    spec:
      serviceAccountName: sluice-webhook
      enableServiceLinks: false
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: sluice-webhook
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice-webhook
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice-webhook
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: webhook
          image: "localhost/sluice-webhook:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--log-level=info"
            - "--log-format=json"
            - "--tls-secret=sluice-webhook-tls"
            - "--agent-image=localhost/sluice-agent:0.1.0"
            - "--agent-pull-policy=IfNotPresent"
            - "--agent-resources={\"limits\":{\"cpu\":\"500m\",\"memory\":\"64Mi\"},\"requests\":{\"cpu\":\"5m\",\"memory\":\"8Mi\"}}"
            - "--leaderless-seconds=300"
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: admin, containerPort: 8080}
            - {name: https, containerPort: 8443}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            limits:
              memory: 512Mi
            requests:
              cpu: 25m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: token, mountPath: /var/run/secrets/sluice, readOnly: true}
      volumes:
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: sluice.dev/hub, expirationSeconds: 3600}
