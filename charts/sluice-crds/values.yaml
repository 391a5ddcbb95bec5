# Leave the CRDs in place at `helm uninstall`. Deleting a CRD deletes every ConfigMapSet in the cluster.
keep: true

userRoles:
  # Create the ClusterRoles sluice-view and sluice-edit.
  enabled: true
  # Add them to Kubernetes' own view, edit and admin roles.
  aggregate: true
