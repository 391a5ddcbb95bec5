{{/*
This directory is linked into the three service charts as templates/shared. Objects carry their chart's
name, not the release's, because the services find each other by name and a cluster has one Sluice.
*/}}

{{- define "sluice.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
{{- end }}

{{- define "sluice.labels" -}}
{{ include "sluice.selector" . }}
app.kubernetes.io/part-of: sluice
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of a cluster-scoped object that is named after the chart. */}}
{{- define "sluice.clusterMetadata" -}}
name: {{ .Chart.Name }}
labels:
  {{- include "sluice.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of a namespaced object that is named after the chart. */}}
{{- define "sluice.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
{{ include "sluice.clusterMetadata" . }}
{{- end }}

{{/* An image reference, from (list $ IMAGE-VALUES). */}}
{{- define "sluice.image" -}}
{{- $root := first . }}
{{- $image := last . }}
{{- $registry := $root.Values.global.imageRegistry | default $image.registry | trimSuffix "/" }}
{{- $tag := $root.Values.global.imageTag | default $image.tag | default $root.Chart.AppVersion }}
{{- with $registry }}{{ . }}/{{ end }}{{ $image.repository }}:{{ $tag }}{{ with $image.digest }}@{{ . }}{{ end }}
{{- end }}

{{/*
A service's Deployment, from a dict of:
  root         the chart's context
  args         the service's own flags
  port         the name and number of its own port, if it serves one
  token        the audience of a token to mount, if it needs one
  annotations  those of the Deployment, if it has any
*/}}
{{- define "sluice.deployment" -}}
{{- $root := .root }}
{{- $values := $root.Values -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "sluice.metadata" $root | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not ($values.autoscaling).enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  revisionHistoryLimit: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "sluice.selector" $root | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := include "sluice.labels" $root | fromYaml }}
        {{- merge (dict "sluice.dev/inject" "false") $labels $values.podLabels | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $root.Chart.Name }}
      enableServiceLinks: false
      securityContext:
        {{- $context := $values.podSecurityContext | default dict }}
        {{- /* OpenShift assigns each namespace its users, and refuses the image's own. */}}
        {{- if and ($root.Capabilities.APIVersions.Has "security.openshift.io/v1") (eq (int $context.runAsUser) 65532) }}
        {{- $context = omit $context "runAsUser" "runAsGroup" }}
        {{- end }}
        {{- /* The container has no capability to bind a low port with. Pod Security `restricted` allows this setting. */}}
        {{- if and .port (lt (int .port.number) 1024) }}
        {{- $start := dict "name" "net.ipv4.ip_unprivileged_port_start" "value" (toString .port.number) }}
        {{- $sysctls := $context.sysctls | default list }}
        {{- if not (contains $start.name (toJson $sysctls)) }}
        {{- $context = set (deepCopy $context) "sysctls" (append $sysctls $start) }}
        {{- end }}
        {{- end }}
        {{- toYaml $context | nindent 8 }}
      {{- with $values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with $values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with $values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- $own := dict "matchLabels" (include "sluice.selector" $root | fromYaml) }}
        {{- range . }}
        - {{ set (deepCopy .) "labelSelector" (.labelSelector | default $own) | toYaml | nindent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: {{ trimPrefix "sluice-" $root.Chart.Name }}
          image: {{ include "sluice.image" (list $root $values.image) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args:
            - {{ print "--log-level=" $values.log.level | quote }}
            - "--log-format={{ $values.log.format }}"
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with $values.tracing.endpoint }}
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: {{ quote . }}
            - name: OTEL_EXPORTER_OTLP_PROTOCOL
              value: {{ $values.tracing.protocol }}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
            {{- with .port }}
            - {name: {{ .name }}, containerPort: {{ .number }}}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
            failureThreshold: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if or .token $values.extraVolumes }}
          volumeMounts:
            {{- if .token }}
            - {name: token, mountPath: /var/run/secrets/sluice, readOnly: true}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- with .token }}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token, audience: {{ . }}, expirationSeconds: 3600}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}

{{/*
A service's NetworkPolicy, from a dict of:
  root   the chart's context
  port   the number of its own port, if it serves one
  from   the peers that may reach that port; an empty list admits all
  hub    whether it calls the hub
*/}}
{{- define "sluice.networkPolicy" -}}
{{- $policy := .root.Values.networkPolicy -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "sluice.metadata" .root | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "sluice.selector" .root | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{port: 8080}]
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if .port }}
    - ports: [{port: {{ .port }}}]
      {{- with .from }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- if $policy.egress }}
  egress:
    # OpenShift's DNS pods listen on 5353.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}, {port: 5353, protocol: UDP}, {port: 5353, protocol: TCP}]
    {{- if .hub }}
    - ports: [{port: 8443}]
      to:
        - podSelector: {matchLabels: {app.kubernetes.io/name: sluice-reconciler}}
    {{- end }}
    {{- toYaml $policy.egress | nindent 4 }}
  {{- end }}
{{- end }}

{{/*
The FlowSchema of a service that holds a Lease, from the chart's context. Kubernetes' own schemas for leader election
cover only the service accounts of kube-system. The others share `workload-low`, where a renewal can wait past its deadline.
*/}}
{{- define "sluice.flowSchema" -}}
{{- /* An upgrade with --reuse-values may lack the key. */}}
{{- if ne (toString (.Values.flowSchema).enabled) "false" -}}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "sluice.clusterMetadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  # After Kubernetes' own for leader election, and before any that takes all of a service account's requests.
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ .Chart.Name }}, namespace: {{ .Release.Namespace | quote }}}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ .Release.Namespace | quote }}]
          verbs: [get, create, update]
{{- end }}
{{- end }}
