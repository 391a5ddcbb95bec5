//! The stated limits.

/// Bytes of plain files in a revision: what one ConfigMap holds.
pub const PLAIN_BYTES: usize = 1 << 20;
/// Bytes of Secret files in a revision: what one Secret holds, less the set's 32-byte key.
pub const SECRET_BYTES: usize = (1 << 20) - 32;
/// Files in a revision.
pub const FILES: usize = 1000;
/// Bytes of a revision's list of files. An object's annotations hold 256 KiB in all.
pub const MANIFEST_BYTES: usize = 240 << 10;
/// Bytes of an object's annotations, which is the API server's limit.
pub const ANNOTATION_BYTES: usize = 256 << 10;
/// Bytes of a spec as the API server stores it: the 1.5 MiB that etcd takes, less room for the status.
pub const SPEC_BYTES: usize = 1472 << 10;
/// Entries in all of a set's distinct `containers[].files`, each of which is an item of a pod's volume.
pub const LISTED_FILES: usize = 16_000;
/// Bytes of those lists as JSON, which a pod keeps in an annotation.
pub const LISTED_BYTES: usize = 240 << 10;
/// Sets on one pod.
pub const SETS_PER_POD: usize = 8;
/// Entries in a set's `dataFrom`.
pub const SOURCES: usize = 64;
/// Entries in a set's `containers`.
pub const MOUNTS: usize = 32;
/// Workloads of one set whose templates are followed.
pub const TEMPLATES: usize = 500;
/// Characters in a set's name, which has to fit a label.
pub const SET_NAME: usize = 63;
