apiVersion: v2
name: sluice-syncer
description: Keeps Sluice's certificates and webhook configurations current
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
