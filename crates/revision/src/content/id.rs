//! The id of a revision, and of its line. Stored objects are named by it, so the encoding never changes.
//!
//! The id is the first 8 bytes of a SHA-256 over a domain, `customVersion`, and for each file in the
//! order of the paths: the path, `plain` or `secret`, and the content. Each of these is preceded by its
//! length as 64 bits, big-endian. A Secret file's content enters as an HMAC-SHA-256 of its path and content.
//!
//! A revision with copies has a domain of its own. After its files come each file's source and key, and then the
//! sources themselves, so that an empty one differs from an absent one. A held checksum comes before the files, in
//! the form of a file with no path.

use std::collections::BTreeMap;

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use sluice_api::copy;
use sluice_api::revision::{File, Id, SourceKind, SourceRef, Tracked};

use super::Parts;

/// A set's random key. Without it, an id is no help in guessing a Secret.
#[derive(Clone, Copy, PartialEq, Default)]
pub struct Key(pub [u8; 32]);

/// The id and the line.
pub(super) fn of(parts: &Parts, key: &Key) -> (Id, Id) {
    let domains = match parts.copied.is_empty() {
        true => ["sluice.dev/revision/v1", "sluice.dev/line/v1"],
        false => ["sluice.dev/revision/v2", "sluice.dev/line/v2"],
    };
    let id = encode(domains[0], parts, |_| true, |_| true, key);
    if parts.tracked.is_empty() {
        return (finish(id.clone()), finish(id));
    }
    let is_untracked = |source: &SourceRef| {
        source.kind != SourceKind::Secret || parts.tracked.iter().all(|tracked| tracked.name != source.name)
    };
    let mut line = encode(domains[1], parts, |file| !file.latest, is_untracked, key);
    for Tracked { name, take } in &parts.tracked {
        put(&mut line, [name.as_bytes(), b"tracked", b""]);
        take.items
            .iter()
            .for_each(|item| put(&mut line, [item.path.as_bytes(), b"item", item.key.as_bytes()]));
    }
    (finish(id), finish(line))
}

/// The name of a set's copy of a source, which has its share of these files.
pub(super) fn copy_name<'a>(
    set: &str,
    source: &SourceRef,
    exists: bool,
    files: impl Iterator<Item = (&'a File, &'a Bytes)>,
    key: &Key,
) -> String {
    let mut hash = Sha256::new();
    put(&mut hash, [b"sluice.dev/copy/v1", set.as_bytes()]);
    put_source(&mut hash, source, exists);
    let own = files.filter(|(file, _)| file.source.as_ref() == Some(source));
    let by_key: BTreeMap<_, _> = own.map(|(file, content)| (file.source_key(), (file, content))).collect();
    for (name, (file, content)) in by_key {
        put_file(&mut hash, name, file, content, key);
        put(&mut hash, [&[u8::from(file.binary)]]);
    }
    copy::name(&source.name, finish(hash))
}

fn encode(
    domain: &str,
    parts: &Parts,
    has_file: impl Fn(&File) -> bool,
    has_source: impl Fn(&SourceRef) -> bool,
    key: &Key,
) -> Sha256 {
    let mut hash = Sha256::new();
    put(&mut hash, [domain.as_bytes(), parts.custom_version.as_bytes()]);
    if !parts.checksum.is_empty() {
        put(&mut hash, [b"", b"checksum", parts.checksum.as_bytes()]);
    }
    let files = || parts.files.values().filter(|(file, _)| has_file(file));
    files().for_each(|(file, content)| put_file(&mut hash, &file.path, file, content, key));
    if !parts.copied.is_empty() {
        for (file, _) in files() {
            let source = file.source.as_ref().map_or("", |source| &source.name);
            put(&mut hash, [source.as_bytes(), file.source_key().as_bytes(), &[u8::from(file.binary)]]);
        }
        let sources = parts.copied.iter().filter(|(source, _)| has_source(source));
        sources.for_each(|(source, exists)| put_source(&mut hash, source, *exists));
    }
    hash
}

fn put_file(hash: &mut Sha256, name: &str, file: &File, content: &[u8], key: &Key) {
    if file.is_secret() {
        let mut mac = Hmac::<Sha256>::new_from_slice(&key.0).expect("HMAC takes a key of any length");
        put(&mut mac, [name.as_bytes(), content]);
        put(hash, [name.as_bytes(), b"secret", &mac.finalize().into_bytes()]);
    } else {
        put(hash, [name.as_bytes(), b"plain", content]);
    }
}

fn put_source(hash: &mut Sha256, source: &SourceRef, exists: bool) {
    let kind: &[u8] = if source.kind == SourceKind::Secret { b"Secret" } else { b"ConfigMap" };
    put(hash, [kind, source.name.as_bytes(), &[u8::from(exists)]]);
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
