//! What an agent and its runners say to each other. The seed gives them one build, so this may change freely.

use std::io;
use std::path::Path;

use bytes::Bytes;
use prost::{Enumeration, Message, Oneof};
use sluice_proto::layout::{SOCKET, runner_dir};
use sluice_proto::v1::Command;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const MESSAGE_BYTES: u32 = 1 << 20;

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(oneof = "Task", tags = "1, 2")]
    pub task: Option<Task>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Task {
    #[prost(message, tag = "1")]
    Run(Command),
    #[prost(message, tag = "2")]
    Signal(Signal),
}

#[derive(Clone, PartialEq, Message)]
pub struct Signal {
    #[prost(int32, tag = "1")]
    pub pid: i32,
    #[prost(string, tag = "2")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Reply {
    #[prost(enumeration = "Outcome", tag = "1")]
    pub outcome: i32,
    /// What happened, as the end of a sentence about the program.
    #[prost(string, tag = "2")]
    pub how: String,
    /// The end of its output, cleared of the Secrets that the runner knows.
    #[prost(string, tag = "3")]
    pub output: String,
    /// Whether the output had the command's `output_contains`.
    #[prost(bool, tag = "4")]
    pub has_text: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum Outcome {
    NotStarted = 0,
    Passed = 1,
    Failed = 2,
}

impl Reply {
    pub fn new(outcome: Outcome, how: impl Into<String>) -> Self {
        Self { outcome: outcome.into(), how: how.into(), ..Self::default() }
    }
}

pub async fn connect(root: &Path, runner: usize) -> io::Result<UnixStream> {
    UnixStream::connect(runner_dir(root, runner).join(SOCKET)).await
}

pub async fn ask(mut stream: UnixStream, task: Task) -> io::Result<Reply> {
    send(&mut stream, &Request { task: Some(task) }).await?;
    receive(&mut stream).await
}

pub async fn send(stream: &mut UnixStream, message: &impl Message) -> io::Result<()> {
    let bytes = message.encode_to_vec();
    stream.write_u32(bytes.len().try_into().map_err(io::Error::other)?).await?;
    stream.write_all(&bytes).await
}

pub async fn receive<M: Message + Default>(stream: &mut UnixStream) -> io::Result<M> {
    let length = stream.read_u32().await?;
    if length > MESSAGE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes).await?;
    M::decode(Bytes::from(bytes)).map_err(io::Error::other)
}
