{{- include "sluice.flowSchema" . }}
