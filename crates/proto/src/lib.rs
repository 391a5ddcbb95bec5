//! What an agent shares with the services: the `RevisionHub` protocol, and the layout of its pod.

mod codec;
mod effect;
pub mod layout;
mod payload;
pub mod pieces;

/// Generated from `proto/sluice/hub/v1/hub.proto`.
#[allow(clippy::large_enum_variant)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/sluice.hub.v1.rs"));
}

/// The protocol's encoded `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hub.bin"));
