//! One set's part of the state directory: a [`Record`], replaced by rename, and the payloads that it names
//! by digest. The volume is memory, which outlives the agent but not the node, so nothing is synced.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;
use sluice_proto::layout::STATE_DIR;
use sluice_proto::v1::{Assignment, Paths, Payload, Report};

use crate::files;

const RECORD: &str = "record";

/// All that is needed to go on after the agent was killed.
#[derive(Clone, PartialEq, Message)]
pub struct Record {
    /// Its reason and message are those of the last refusal.
    #[prost(message, required, tag = "1")]
    pub report: Report,
    /// The latest, without its payload.
    #[prost(message, required, tag = "2")]
    pub assignment: Assignment,
    /// The stored payload of the accepted revision.
    #[prost(string, tag = "3")]
    pub accepted_files: String,
    /// That of the assigned revision. Empty until it has arrived.
    #[prost(string, tag = "4")]
    pub assigned_files: String,
    /// Files have been swapped since the effect last succeeded.
    #[prost(bool, tag = "5")]
    pub effect_due: bool,
    /// The report's `restart_request` is for the files now in place, and has yet to be completed.
    #[prost(bool, tag = "6")]
    pub restart_requested: bool,
    /// A container that started in this second since 1970, or later, has the files of that request.
    #[prost(int64, tag = "7")]
    pub fresh_from: i64,
    /// When the files were last swapped, in microseconds since 1970.
    #[prost(int64, tag = "8")]
    pub swapped_at: i64,
    /// The `secret_files` of the accepted revision.
    #[prost(message, repeated, tag = "9")]
    pub accepted_secrets: Vec<Paths>,
}

pub struct Store {
    dir: PathBuf,
}

impl Store {
    pub fn new(root: &Path, set: &str) -> Self {
        Self { dir: root.join(STATE_DIR).join("sets").join(set) }
    }

    pub fn record(&self) -> io::Result<Record> {
        self.read(RECORD)
    }

    pub fn save(&self, record: &Record) -> io::Result<()> {
        self.write(RECORD, record)
    }

    pub fn payload(&self, name: &str) -> io::Result<Payload> {
        self.read(name)
    }

    /// Stores a payload, and returns its name.
    pub fn keep(&self, payload: &Payload) -> io::Result<String> {
        let name: String = payload.digest.iter().map(|byte| format!("{byte:02x}")).collect();
        files::create_dir(&self.dir)?;
        self.write(&name, payload)?;
        Ok(name)
    }

    /// Removes the payloads that a saved record does not name.
    pub fn prune(&self, record: &Record) -> io::Result<()> {
        let kept = [RECORD, &record.accepted_files, &record.assigned_files];
        for entry in fs::read_dir(&self.dir)? {
            let entry = entry?;
            if !kept.iter().any(|name| entry.file_name() == *name) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn read<M: Message + Default>(&self, name: &str) -> io::Result<M> {
        let bytes = Bytes::from(fs::read(self.dir.join(name))?);
        M::decode(bytes).map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
    }

    fn write(&self, name: &str, message: &impl Message) -> io::Result<()> {
        let next = self.dir.join("next");
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&next)?;
        file.write_all(&message.encode_to_vec())?;
        fs::rename(next, self.dir.join(name))
    }
}
