proves: CoreDNS has read the file, and still answers its liveness probe
programs: [coredns]
images: [coredns]
directories: [/]
passes: [-dns.port, -p]
config:
  flags: [-conf, --conf]
# A reload closes the health port first, and a failed one can leave it closed.
endpoint: {from: LivenessProbe}
effectPolicy:
  type: Signal
  # CoreDNS has no checker, and a second one would share the first one's ports. A zone that is defined twice stops
  # it after every plugin has been set up, and before it listens.
  check:
    exec: [coredns, -conf, stdin, "{{flags}}"]
    input: |
      import {{config}}
      end-of-check.invalid:1 {
      }
      end-of-check.invalid:1 {
      }
    outputContains: "end-of-check.invalid.:1 - it is already defined"
  signal: {name: SIGUSR1, process: coredns}
  # The metrics about reloads count only those of the plugin `reload`.
  verify: {observe: FileRead}
