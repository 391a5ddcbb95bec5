//! Images that a test makes in its [`Registry`].

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sluice_api::names::short_hash;

use crate::{Program, Registry, api};

impl Registry {
    /// Pushes busybox with `CODE` in its environment, as an image that the node does not know by another
    /// name. Returns the reference to pull it by.
    pub fn push_unique(&self, name_and_tag: &str, code: &str) -> String {
        self.push("localhost/busybox:1", "base:1");
        self.copy("base:1", name_and_tag, |dir| {
            let read =
                |name: &str| serde_json::from_slice::<Value>(&fs::read(dir.join(name)).unwrap()).unwrap();
            let mut manifest = read("manifest.json");
            let mut config =
                read(manifest["config"]["digest"].as_str().unwrap().trim_start_matches("sha256:"));
            config["config"]["Env"] =
                json!(["PATH=/bin", format!("CODE={code}"), format!("UNIQUE={}", fastrand::u64(..))]);
            let config = config.to_string();
            let digest = short_hash(&config, 64);
            api::merge(
                &mut manifest["config"],
                json!({"digest": format!("sha256:{digest}"), "size": config.len()}),
            );
            fs::write(dir.join(digest), config).unwrap();
            fs::write(dir.join("manifest.json"), manifest.to_string()).unwrap();
        })
    }

    /// Gives an image a second digest, as an image that is also part of a multi-platform index has.
    pub fn copy_with_another_digest(&self, from: &str, to: &str) -> String {
        self.copy(from, to, |dir| {
            let manifest = dir.join("manifest.json");
            fs::write(&manifest, fs::read_to_string(&manifest).unwrap() + "\n").unwrap();
        })
    }

    /// Copies one `name:tag` to another by way of a directory, which `change` may edit.
    fn copy(&self, from: &str, to: &str, change: impl FnOnce(&Path)) -> String {
        let dir = tempfile::tempdir().unwrap();
        let (unpacked, reference) =
            (format!("dir:{}", dir.path().display()), format!("{}/{to}", self.address));
        let skopeo = |from: &str, to: &str| {
            let options = ["--insecure-policy", "copy", "--src-tls-verify=false", "--dest-tls-verify=false"];
            Program::new("skopeo").args(&options).args(&[from, to]).succeeds()
        };
        skopeo(&format!("docker://{}/{from}", self.address), &unpacked);
        change(dir.path());
        skopeo(&unpacked, &format!("docker://{reference}"));
        reference
    }
}
