//! The id of a revision, and of its line. Stored objects are named by it, so the encoding never changes.
//!
//! The id is the first 8 bytes of a SHA-256 over a domain, `customVersion`, and for each file in the
//! order of the paths: the path, `plain` or `secret`, and the content. Each of these is preceded by its
//! length as 64 bits, big-endian. A Secret file's content enters as an HMAC-SHA-256 of its path and content.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use sluice_api::revision::{Id, Tracked};

use super::Files;

/// A set's random key. Without it, an id is no help in guessing a Secret.
#[derive(Clone, Copy, PartialEq, Default)]
pub struct Key(pub [u8; 32]);

/// The id and the line.
pub(super) fn of(custom_version: &str, tracked: &[Tracked], files: &Files, key: &Key) -> (Id, Id) {
    let id = encode("sluice.dev/revision/v1", custom_version, files.values(), key);
    if tracked.is_empty() {
        return (finish(id.clone()), finish(id));
    }
    let lasting = files.values().filter(|(file, _)| !file.latest);
    let mut line = encode("sluice.dev/line/v1", custom_version, lasting, key);
    for Tracked { name, take } in tracked {
        put(&mut line, [name.as_bytes(), b"tracked", b""]);
        take.items
            .iter()
            .for_each(|item| put(&mut line, [item.path.as_bytes(), b"item", item.key.as_bytes()]));
    }
    (finish(id), finish(line))
}

fn encode<'a>(
    domain: &str,
    custom_version: &str,
    files: impl Iterator<Item = &'a (sluice_api::revision::File, bytes::Bytes)>,
    key: &Key,
) -> Sha256 {
    let mut hash = Sha256::new();
    put(&mut hash, [domain.as_bytes(), custom_version.as_bytes()]);
    for (file, content) in files {
        let path = file.path.as_bytes();
        if file.is_secret() {
            let mut mac = Hmac::<Sha256>::new_from_slice(&key.0).expect("HMAC takes a key of any length");
            put(&mut mac, [path, content]);
            put(&mut hash, [path, b"secret", &mac.finalize().into_bytes()]);
        } else {
            put(&mut hash, [path, b"plain", content]);
        }
    }
    hash
}

fn put<const N: usize>(hash: &mut impl sha2::digest::Update, fields: [&[u8]; N]) {
    for field in fields {
        hash.update(&(field.len() as u64).to_be_bytes());
        hash.update(field);
    }
}

fn finish(hash: Sha256) -> Id {
    hash.finalize().iter().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte)).into()
}
