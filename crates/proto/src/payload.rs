//! The digest by which an agent checks the files that it is sent.

use std::fmt;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use crate::v1::{Header, Payload, View};

impl Payload {
    /// A payload with its digest.
    pub fn new(contents: Vec<Bytes>, views: Vec<View>) -> Self {
        let mut payload = Self { contents, views, digest: Bytes::new() };
        payload.digest = Bytes::copy_from_slice(&payload.compute_digest());
        payload
    }

    /// Whether the digest matches and every file has content.
    pub fn is_intact(&self) -> bool {
        let mut files = self.views.iter().flat_map(|view| &view.files);
        files.all(|file| (file.content as usize) < self.contents.len())
            && self.digest == self.compute_digest()[..]
    }

    /// SHA-256 over the contents and then the views. Every list and string is preceded by its length,
    /// and every number is 64 bits, big-endian.
    fn compute_digest(&self) -> [u8; 32] {
        let number = |value: usize| (value as u64).to_be_bytes();
        let mut hash = Sha256::new();
        hash.update(number(self.contents.len()));
        for content in &self.contents {
            hash.update(number(content.len()));
            hash.update(content);
        }
        hash.update(number(self.views.len()));
        for view in &self.views {
            hash.update(number(view.files.len()));
            for file in &view.files {
                hash.update(number(file.path.len()));
                hash.update(&file.path);
                hash.update(number(file.content as usize));
            }
        }
        hash.finalize().into()
    }
}

/// Contents may be secret, so they are never shown.
impl fmt::Debug for Payload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Payload").field("views", &self.views).finish_non_exhaustive()
    }
}

/// Nor are headers' values.
impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Header").field("name", &self.name).finish_non_exhaustive()
    }
}
