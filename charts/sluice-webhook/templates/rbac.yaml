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
    verbs: [list]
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
