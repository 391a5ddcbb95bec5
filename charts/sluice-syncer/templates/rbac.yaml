# The syncer creates objects by server-side apply, where `create` can be narrowed by name.
# This ClusterRole owns both webhook configurations, so deleting it deletes them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "sluice.clusterMetadata" . | nindent 2 }}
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
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sluice.metadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    {{- if eq .Values.certificates.source "self-signed" }}
    resourceNames: [sluice-ca, sluice-webhook-tls, sluice-hub-tls]
    verbs: [get, list, watch, create, patch, update]
    {{- else }}
    resourceNames: [sluice-webhook-tls, sluice-hub-tls]
    verbs: [get, list, watch]
    {{- end }}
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
