global:
  # The registry of every image, the agent's included, such as registry.example.com/sluice.
  imageRegistry: ""
  # The tag of every image. Empty means the chart's appVersion.
  imageTag: ""

# Each key below takes the values of the chart of that name. `enabled: false` leaves that chart out.
sluice-crds:
  enabled: true
sluice-reconciler:
  enabled: true
sluice-webhook:
  enabled: true
sluice-syncer:
  enabled: true
