certificates:
  # self-signed: the syncer keeps a CA and issues the serving certificates.
  # external: something else, such as cert-manager, keeps the Secrets sluice-webhook-tls and sluice-hub-tls,
  # and the syncer publishes their ca.crt. The settings below then do not apply.
  source: self-signed
  # Five years and 90 days. Each is replaced when two thirds of its life have passed.
  caValiditySeconds: 157680000
  servingValiditySeconds: 7776000
  # Each of the two pauses in a rotation of the CA. It must outlast the kubelet's delay in updating a mounted
  # ConfigMap, and be at most a sixth of the CA's validity.
  rotationWaitSeconds: 21600

# Namespaces whose pods are never sent to the webhook, besides kube-system and Sluice's own.
excludedNamespaces: []
# Send the pods of kube-system after all, so that its workloads can be adopted. They never wait for the webhook.
adoptKubeSystem: false

# Where the API server finds the webhook when it cannot use the Service, such as https://sluice.example.com:8443.
# The webhook then stays registered until this is unset or this chart is uninstalled.
webhookUrl: ""

# One replica works, and the others stand by.
replicas: 2

image:
  # Where the images were pushed. `localhost` suits images loaded straight into a node.
  registry: localhost
  repository: sluice-syncer
  # Empty means the chart's appVersion.
  tag: ""
  # Pins the image whatever the tag says: sha256:...
  digest: ""
  pullPolicy: IfNotPresent
# Secrets in the release's namespace, as [{name: registry-login}].
imagePullSecrets: []

global:
  # These override the registry and the tag of every image.
  imageRegistry: ""
  imageTag: ""

resources:
  requests: {cpu: 5m, memory: 24Mi}
  limits: {memory: 256Mi}

log:
  # A level, or a filter such as info,sluice=debug.
  level: info
  # json or text.
  format: json

tracing:
  # An OTLP collector, such as http://collector.monitoring:4318. Empty turns traces off.
  endpoint: ""
  # http/protobuf or grpc.
  protocol: http/protobuf
# More environment variables, such as OTEL_TRACES_SAMPLER, in the form that a container takes.
extraEnv: []
# More volumes and mounts. The image holds no CAs, so an https:// address needs them mounted, and SSL_CERT_FILE set.
extraVolumes: []
extraVolumeMounts: []

serviceMonitor:
  # Needs the Prometheus Operator's CRDs.
  enabled: false
  interval: 30s
  # The labels by which your Prometheus selects ServiceMonitors.
  labels: {}

podDisruptionBudget:
  enabled: true
  # A number or a percentage.
  maxUnavailable: 1

flowSchema:
  # Give the requests for the leader's lease the API server's priority level `leader-election`.
  enabled: true

networkPolicy:
  # Admit traffic to this service's own ports only.
  enabled: false
  # The peers that may read /metrics. Empty admits all.
  metricsFrom: []
  # Egress rules. Empty leaves egress open. Otherwise they must admit the API server, and the collector
  # if you use one. DNS is added for you.
  egress: []

# A constraint without a labelSelector selects this service's pods.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}

# Passes Pod Security `restricted`. On OpenShift this user and group are left out. Where another platform assigns
# users, set them to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

# These go into the pod template as they are.
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {kubernetes.io/os: linux}
tolerations: []
# Keeps the replicas apart where nodes have no zone label: the scheduler then ignores both spread constraints.
affinity:
  podAntiAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        podAffinityTerm:
          topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: sluice-syncer}
