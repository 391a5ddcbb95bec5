//! Generates the protocol's code with protox, so that no `protoc` is needed.

use std::error::Error;
use std::path::PathBuf;

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=../../proto");
    let descriptors = protox::compile(["sluice/hub/v1/hub.proto"], ["../../proto"])?;
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("hub.bin"), descriptors.encode_to_vec())?;
    tonic_prost_build::configure()
        .build_transport(false)
        .codec_path("crate::codec::Codec")
        .bytes(".")
        .btree_map(".")
        .skip_debug([".sluice.hub.v1.Payload", ".sluice.hub.v1.Header"])
        .compile_fds(descriptors)?;
    Ok(())
}
