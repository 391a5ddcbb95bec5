apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sluice.clusterMetadata" . | nindent 2 }}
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
    resources: [configmaps{{ if .Values.watchSecrets }}, secrets{{ end }}]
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sluice-hub-tls]
    verbs: [get, list, watch]
  {{- with .Values.prometheusSecret }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ quote . }}]
    verbs: [get]
  {{- end }}
  {{- with .Values.notifySecrets }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
  {{- end }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sluice-reconciler]
    verbs: [get, update]
