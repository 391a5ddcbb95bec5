//! The hub's half of an agent's stream, framed here. tonic's encoder would keep a buffer as large as the
//! largest revision that it has sent, for each pod, for as long as the stream lasts. So the handler gives
//! tonic an empty stream, and [`install`] puts the real body in its place.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::{BufMut, Bytes};
use futures::stream::{self, StreamExt};
use http::HeaderMap;
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use prost::Message;
use sluice_proto::v1::{HubMessage, hub_message};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::body::Body;

/// The stream ends well once every clone is dropped.
#[derive(Clone)]
pub struct Outbound(mpsc::Sender<Result<Box<[u8]>, Status>>);

pub type Placeholder = stream::Empty<tonic::Result<HubMessage>>;

/// Carries the body through tonic, as an extension of the response.
#[derive(Clone)]
struct Parcel(Arc<Mutex<Option<Body>>>);

impl Outbound {
    pub fn open() -> (Self, tonic::Response<Placeholder>) {
        let (sender, items) = mpsc::channel(2);
        let frames = ReceiverStream::new(items).chain(stream::once(async { Err(Status::ok("")) }));
        let frames = frames.map(|item| {
            Ok::<_, Infallible>(
                item.map_or_else(trailers, |frame: Box<[u8]>| Frame::data(Bytes::from(frame))),
            )
        });
        let mut response = tonic::Response::new(stream::empty());
        response.extensions_mut().insert(Parcel(Arc::new(Some(Body::new(StreamBody::new(frames))).into())));
        (Self(sender), response)
    }

    /// Fails if the agent has made no room within `patience`.
    pub async fn send(&self, message: hub_message::Message, patience: Duration) -> tonic::Result<()> {
        let frame = frame(HubMessage { message: Some(message) })?;
        let sent = self.0.send_timeout(Ok(frame), patience).await;
        sent.map_err(|_| Status::resource_exhausted("the agent is not reading its stream"))
    }

    /// Ends the stream with a reason, if there is room for it.
    pub fn fail(&self, status: Status) {
        self.0.try_send(Err(status)).ok();
    }

    pub async fn closed(&self) {
        self.0.closed().await;
    }
}

/// Gives a response that [`Outbound::open`] made its real body, and leaves any other as it is.
pub fn install(mut response: http::Response<Body>) -> http::Response<Body> {
    if let Some(body) = response.extensions_mut().remove().and_then(|Parcel(body)| body.lock().take()) {
        *response.body_mut() = body;
    }
    response
}

/// gRPC's framing: a flag for compression, a length, and the message.
fn frame(message: HubMessage) -> tonic::Result<Box<[u8]>> {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(5 + length);
    frame.put_u8(0);
    frame.put_u32(length.try_into().map_err(|_| Status::internal("the message is too long"))?);
    message.encode(&mut frame).map_err(|error| Status::internal(error.to_string()))?;
    Ok(frame.into())
}

fn trailers(status: Status) -> Frame<Bytes> {
    let mut trailers = HeaderMap::new();
    // Only the message can fail to encode, and the code is written before it.
    status.add_header(&mut trailers).ok();
    Frame::trailers(trailers)
}
