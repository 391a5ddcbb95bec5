//! The hub's half of an agent's stream: a short queue, in which a message's pieces stay together.

use std::iter;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use prost::Message;
use sluice_proto::pieces::{self, PIECE_BYTES};
use sluice_proto::v1::HubMessage;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

pub type Messages = BoxStream<'static, tonic::Result<HubMessage>>;

/// One message, or its pieces. Boxed, since a channel has room for 32 entries whatever its limit.
type Entry = Box<dyn Iterator<Item = tonic::Result<HubMessage>> + Send>;

/// How a large message is sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Whole,
    Pieces,
}

/// The stream ends well once every clone is dropped.
#[derive(Clone)]
pub struct Outbound(mpsc::Sender<Entry>);

impl Outbound {
    pub fn open() -> (Self, Messages) {
        let (sender, entries) = mpsc::channel(2);
        (Self(sender), ReceiverStream::new(entries).flat_map(stream::iter).boxed())
    }

    /// Fails if the agent has made no room within `patience`.
    pub async fn send(&self, message: HubMessage, framing: Framing, patience: Duration) -> tonic::Result<()> {
        let entry: Entry = if framing == Framing::Pieces && message.encoded_len() > PIECE_BYTES {
            Box::new(pieces::split(&message).map(Ok))
        } else {
            Box::new(iter::once(Ok(message)))
        };
        let sent = self.0.send_timeout(entry, patience).await;
        sent.map_err(|_| Status::resource_exhausted("the agent is not reading its stream"))
    }

    /// Ends the stream with a reason, if there is room for it.
    pub fn fail(&self, status: Status) {
        self.0.try_send(Box::new(iter::once(Err(status)))).ok();
    }

    pub async fn closed(&self) {
        self.0.closed().await;
    }
}
