apiVersion: v2
name: sluice-webhook
description: Checks ConfigMapSets, injects their pods and guards their deletion
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
