apiVersion: v2
name: sluice-crds
description: The ConfigMapSet API, and roles for the people who use it
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
annotations:
  licenses: Apache-2.0
