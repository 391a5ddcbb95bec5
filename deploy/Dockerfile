# The same images as `cargo xtask dist`, for those who build with Docker. From the root of the checkout:
#
#   docker build --file deploy/Dockerfile --target sluice-webhook --tag REGISTRY/sluice-webhook:0.1.0 .

FROM rust:1.95-bookworm AS source
WORKDIR /src
COPY . .

FROM source AS services
RUN cargo build --locked --release --package sluice-reconciler --package sluice-webhook --package sluice-syncer

# Alone, so that the features that the services need do not enlarge it.
FROM source AS agent
RUN cargo build --locked --profile agent --package sluice-agent

FROM scratch AS empty
USER 65532:65532

FROM empty AS sluice-reconciler
COPY --from=services /src/target/*/release/sluice-reconciler /
ENTRYPOINT ["/sluice-reconciler"]

FROM empty AS sluice-webhook
COPY --from=services /src/target/*/release/sluice-webhook /
ENTRYPOINT ["/sluice-webhook"]

FROM empty AS sluice-syncer
COPY --from=services /src/target/*/release/sluice-syncer /
ENTRYPOINT ["/sluice-syncer"]

FROM empty AS sluice-agent
COPY --from=agent /src/target/*/agent/sluice-agent /
ENTRYPOINT ["/sluice-agent"]
