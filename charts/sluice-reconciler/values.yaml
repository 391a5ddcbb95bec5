# Let sets take files from ConfigMaps, through dataFrom.
watchConfigMaps: true
# Let sets take files from Secrets. When off, the chart grants no right to any Secret but the hub's certificate.
watchSecrets: true
# Adopt the workloads that have Reloader's annotations, with the sources that Reloader would watch.
honorReloaderAnnotations: false
# The Prometheus that answers the queries of updateStrategy.analysis, such as http://prometheus.monitoring:9090.
prometheusUrl: ""
# A Secret in this namespace with what that server asks for: token, or username and password; ca.crt; header.NAME.
# If it has more than ca.crt, sets cannot bring Secrets of their own.
prometheusSecret: ""
# With watchSecrets off: the Secrets in this namespace that policies may name in notify.
notifySecrets: []
# Export metrics for each set, with its namespace and name: at least five series a set.
setMetrics: true
# How long an unused revision outlives the history limit, for pods that are being admitted with it.
revisionGraceSeconds: 60

# Every replica serves agents, and one leads.
replicas: 2

image:
  # Where the images were pushed. `localhost` suits images loaded straight into a node.
  registry: localhost
  repository: sluice-reconciler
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
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 1Gi}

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
  # The peers that may reach the hub: the webhook and every injected pod. Empty admits all, which also
  # covers pods on the host's network.
  hubFrom: []
  # Namespaces that deny egress by default. Each gets a policy that lets its injected pods reach DNS and the
  # hub, whether or not `enabled` is set. List no other namespace: its pods would lose all other egress.
  applicationNamespaces: []
  # Egress rules. Empty leaves egress open. Otherwise they must admit the API server, and Prometheus, the
  # collector and policies' receivers if you use them. DNS is added for you.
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
            matchLabels: {app.kubernetes.io/name: sluice-reconciler}
