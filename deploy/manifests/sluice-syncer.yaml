# Generated from the charts by `cargo xtask generate`. Do not edit.
---
# Source: sluice-syncer/templates/shared/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "sluice-system"
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice-syncer
---
# Source: sluice-syncer/templates/shared/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "sluice-system"
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
---
# Source: sluice-syncer/templates/rbac.yaml
# The syncer creates objects by server-side apply, where `create` can be narrowed by name.
# This ClusterRole owns both webhook configurations, so deleting it deletes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [00-sluice]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [sluice-syncer]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [sluice-ca-bundle]
    verbs: [list, watch, create, patch, delete]
  # Which namespaces hold a set, and which still have pods that need the bundle.
  - apiGroups: [sluice.dev]
    resources: [configmapsets]
    verbs: [list, watch]
  - apiGroups: [sluice.dev]
    resources: [configmapsetpodstatuses]
    verbs: [list]
---
# Source: sluice-syncer/templates/shared/serviceaccount.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-syncer}
subjects:
  - {kind: ServiceAccount, name: sluice-syncer, namespace: "sluice-system"}
---
# Source: sluice-syncer/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "sluice-system"
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sluice-ca, sluice-webhook-tls, sluice-hub-tls]
    verbs: [get, list, watch, create, patch, update]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [sluice-webhook]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sluice-syncer]
    verbs: [get, update]
---
# Source: sluice-syncer/templates/shared/serviceaccount.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "sluice-system"
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice-syncer}
subjects:
  - {kind: ServiceAccount, name: sluice-syncer, namespace: "sluice-system"}
---
# Source: sluice-syncer/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "sluice-system"
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice-syncer
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sluice-syncer
        app.kubernetes.io/name: sluice-syncer
        app.kubernetes.io/part-of: sluice
        app.kubernetes.io/version: 0.1.0
        sluice.dev/inject: "false"
    spec:
      serviceAccountName: sluice-syncer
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
                  app.kubernetes.io/name: sluice-syncer
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice-syncer
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice-syncer
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: syncer
          image: "localhost/sluice-syncer:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--log-level=info"
            - "--log-format=json"
            - "--shutdown-delay-seconds=0"
            - "--certificates=self-signed"
            - "--ca-validity-seconds=157680000"
            - "--serving-validity-seconds=7776000"
            - "--rotation-wait-seconds=21600"
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: admin, containerPort: 8080}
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
              memory: 256Mi
            requests:
              cpu: 5m
              memory: 24Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
# Source: sluice-syncer/templates/flowschema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sluice-syncer
  labels:
    app.kubernetes.io/name: sluice-syncer
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-syncer"
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  # After Kubernetes' own for leader election, and before any that takes all of a service account's requests.
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: sluice-syncer, namespace: "sluice-system"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["sluice-system"]
          verbs: [get, create, update]
