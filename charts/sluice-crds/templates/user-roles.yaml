{{- if .Values.userRoles.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-view
  labels:
    app.kubernetes.io/part-of: sluice
    {{- if .Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    {{- end }}
rules:
  - apiGroups: [sluice.dev]
    resources: [configmapsets, configmapsets/status, configmapsetpodstatuses]
    verbs: [get, list, watch]
  # Only a ClusterRoleBinding gives this.
  - apiGroups: [sluice.dev]
    resources: [rolloutpolicies]
    verbs: [get, list, watch]
---
# Status stays out of reach: the reconciler trusts it to count the pods in flight.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sluice-edit
  labels:
    app.kubernetes.io/part-of: sluice
    {{- if .Values.userRoles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  - apiGroups: [sluice.dev]
    resources: [configmapsets, configmapsets/status, configmapsetpodstatuses]
    verbs: [get, list, watch]
  - apiGroups: [sluice.dev]
    resources: [configmapsets]
    verbs: [create, update, patch, delete, deletecollection]
{{- end }}
