apiVersion: v2
name: sluice-reconciler
description: Rolls ConfigMapSets out to pods, and serves their agents
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
