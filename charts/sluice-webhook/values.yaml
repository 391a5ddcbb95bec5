# The port on which the API server reaches the pods. The Service's stays 443. A private GKE cluster's firewall admits
# only 443 and 10250. Below 1024 the pods get the sysctl net.ipv4.ip_unprivileged_port_start.
port: 8443

# Once no reconciler has led for this long, adopted workloads' new pods read their sources live, and so get no stale copy.
leaderlessSeconds: 300

# The containers that are injected into applications' pods. A change reaches new pods only.
agent:
  image:
    registry: localhost
    repository: sluice-agent
    # Empty means the chart's appVersion.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # The architectures that this image has, as [amd64, arm64], which `kubectl sluice doctor` compares with the nodes'.
  # A packaged chart knows those of its own image, so set this for a mirrored image or one that you built.
  architectures: []
  # Added to injected pods, as [{name: registry-login}]. Each application's namespace needs its own copy.
  imagePullSecrets: []
  # Both requests and limits are set, so that pods pass a ResourceQuota. Quote plain numbers.
  resources:
    requests: {cpu: 5m, memory: 8Mi}
    limits: {cpu: 500m, memory: 64Mi}

autoscaling:
  # Scale by CPU use, in place of `replicas`. Needs the metrics API.
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # The mean use per replica to aim for.
  targetCpu: 500m

# With none running, pods cannot be created in namespaces that hold a set.
replicas: 2

image:
  # Where the images were pushed. `localhost` suits images loaded straight into a node.
  registry: localhost
  repository: sluice-webhook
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
  requests: {cpu: 25m, memory: 32Mi}
  limits: {memory: 512Mi}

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

networkPolicy:
  # Admit traffic to this service's own ports only.
  enabled: false
  # The peers that may read /metrics. Empty admits all.
  metricsFrom: []
  # The API server's addresses, as [{ipBlock: {cidr: 10.0.0.0/28}}]. Empty admits all.
  apiServerFrom: []
  # Egress rules. Empty leaves egress open. Otherwise they must admit the API server, and the collector
  # if you use one. DNS and the hub are added for you.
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
            matchLabels: {app.kubernetes.io/name: sluice-webhook}
