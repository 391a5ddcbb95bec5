apiVersion: v2
name: sluice
description: Rolls configuration out to running pods, a few at a time
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
dependencies:
  - {name: sluice-crds, version: 0.1.0, condition: sluice-crds.enabled}
  - {name: sluice-reconciler, version: 0.1.0, condition: sluice-reconciler.enabled}
  - {name: sluice-webhook, version: 0.1.0, condition: sluice-webhook.enabled}
  - {name: sluice-syncer, version: 0.1.0, condition: sluice-syncer.enabled}
