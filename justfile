set positional-arguments

[private]
default:
    @{{ quote(just_executable()) }} --list --unsorted

# Watch a rollout on real pods
demo *arguments:
    cargo xtask demo "$@"

# Run everything that CI runs
test:
    cargo xtask test

# Test an upgrade from the last release
upgrade *arguments:
    cargo xtask upgrade "$@"

# Run the main paths on every supported Kubernetes
versions *arguments:
    cargo xtask versions "$@"

# Start the cluster, or upgrade Sluice in it
up *arguments:
    cargo xtask cluster up "$@"

# Run a command inside the cluster
run +command:
    cargo xtask cluster run -- "$@"

# Run one suite of tests/tests
suite name *filters:
    cargo xtask cluster test "$@"

# Remove the cluster
down:
    cargo xtask cluster down

# Write the CRDs, the field reference and the plain manifests
generate:
    cargo xtask generate

# Make the images, the chart archives and the plugin
dist *arguments:
    cargo xtask dist "$@"

# Measure release builds beside what Kubernetes itself can do
bench *arguments:
    cargo xtask bench "$@"

# Inflict faults while an observer checks the promises
chaos *arguments:
    cargo xtask chaos "$@"
