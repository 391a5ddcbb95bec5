apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sluice.clusterMetadata" . | nindent 2 }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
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
