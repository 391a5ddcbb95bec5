# Generated from the charts by `cargo xtask generate`. Do not edit.
---
# Source: sluice-reconciler/templates/shared/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  namespace: "sluice-system"
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice-reconciler
---
# Source: sluice-reconciler/templates/shared/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: "sluice-system"
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
---
# Source: sluice-reconciler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [sluice.dev]
    resources: [configmapsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [sluice.dev]
    resources: [rolloutpolicies]
    verbs: [list, watch]
  - apiGroups: [sluice.dev]
    resources: [rolloutpolicies/status]
    verbs: [patch]
  # Which namespaces are adopted, and which are kept from the webhook.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [00-sluice]
    verbs: [list, watch]
  - apiGroups: [sluice.dev]
    resources: [configmapsetpodstatuses]
    verbs: [get, list, watch, create]
  - apiGroups: [sluice.dev]
    resources: [configmapsets/status, configmapsetpodstatuses/status]
    verbs: [patch, update]
  # Assigning revisions, restarting containers, surges, and repairing a pod that is down under a disruption budget.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Taking a replaced pod out of its Services before it is deleted.
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Reading sources, and keeping revisions.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, create, patch, delete]
  # Adoption, how many pods are wanted, the RollingUpdate effect, and the revisions that retained templates name.
  - apiGroups: [apps]
    resources: [deployments, statefulsets, daemonsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [list]
  # Why a controller cannot create a pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Authenticating agents and the webhook.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
# Source: sluice-reconciler/templates/shared/serviceaccount.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: sluice-reconciler}
subjects:
  - {kind: ServiceAccount, name: sluice-reconciler, namespace: "sluice-system"}
---
# Source: sluice-reconciler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: "sluice-system"
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sluice-hub-tls]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sluice-reconciler]
    verbs: [get, update]
---
# Source: sluice-reconciler/templates/shared/serviceaccount.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: "sluice-system"
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sluice-reconciler}
subjects:
  - {kind: ServiceAccount, name: sluice-reconciler, namespace: "sluice-system"}
---
# Source: sluice-reconciler/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  namespace: "sluice-system"
  name: sluice-hub
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: sluice-reconciler
  ports:
    - {name: tls-hub, port: 8443, targetPort: hub}
---
# Source: sluice-reconciler/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: "sluice-system"
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice-reconciler
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: sluice-reconciler
        app.kubernetes.io/name: sluice-reconciler
        app.kubernetes.io/part-of: sluice
        app.kubernetes.io/version: 0.1.0
        sluice.dev/inject: "false"
    spec:
      serviceAccountName: sluice-reconciler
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
                  app.kubernetes.io/name: sluice-reconciler
              topologyKey: kubernetes.io/hostname
            weight: 100
      topologySpreadConstraints:
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice-reconciler
          maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
        - labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice-reconciler
          maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
      containers:
        - name: reconciler
          image: "localhost/sluice-reconciler:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - "--log-level=info"
            - "--log-format=json"
            - "--watch-configmap=true"
            - "--watch-secrets=true"
            - "--revision-grace-seconds=60"
            - "--tls-secret=sluice-hub-tls"
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: admin, containerPort: 8080}
            - {name: hub, containerPort: 8443}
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
              memory: 1Gi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
# Source: sluice-reconciler/templates/flowschema.yaml
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: sluice-reconciler
  labels:
    app.kubernetes.io/name: sluice-reconciler
    app.kubernetes.io/part-of: sluice
    app.kubernetes.io/instance: "sluice-reconciler"
    app.kubernetes.io/version: "0.1.0"
spec:
  priorityLevelConfiguration: {name: leader-election}
  # After Kubernetes' own for leader election, and before any that takes all of a service account's requests.
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: sluice-reconciler, namespace: "sluice-system"}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: ["sluice-system"]
          verbs: [get, create, update]
