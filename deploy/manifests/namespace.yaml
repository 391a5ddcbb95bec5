# Generated from the charts by `cargo xtask generate`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: sluice-system
