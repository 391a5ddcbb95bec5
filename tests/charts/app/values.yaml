replicas: 1
# What stands for the image: a pod starts only on a config of its own format.
format: one
# A new image that reads the same format.
build: 1
# The rest of the config. A pod exits if it is `crash`.
text: v1
# Further keys, each of which the config names and the volume lists in its items.
zones: []
checksum: true
annotations: {}
# A pre-upgrade Job that prints a ConfigMap, which an earlier hook writes.
migration: false
# The spec of a ConfigMapSet in the chart, and whether its customVersion follows the ConfigMap.
set: null
recipe: false
