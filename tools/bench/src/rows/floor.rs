//! What the hub's connections cost before Sluice keeps anything for them: the same TLS and HTTP/2 server,
//! holding as many streams open and doing nothing with them.

use std::convert::Infallible;

use bytes::Bytes;
use futures::{StreamExt, future, stream};
use http::Request;
use http_body_util::StreamBody;
use hyper::body::Frame;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use sluice_tests::{api, credentials, until};

use super::review;
use crate::servers::STREAMS;
use crate::stage::bulk;
use crate::stage::site::Site;

/// About the size of a pod's token, and of an agent's greeting.
const TOKEN_BYTES: usize = 1200;
const HELLO: &[u8] = &[0; 150];

/// In bytes.
pub struct Floor {
    pub resident: f64,
    pub per_stream: f64,
}

pub fn measure(site: &Site, streams: usize) -> Floor {
    let (server, address) = site.fixed_reply("");
    let before = server.resident();
    let mut tls = credentials::trusting(&site.ca);
    tls.alpn_protocols = vec![b"h2".to_vec()];
    let tasks = bulk::each(0..streams, async |_| {
        let io = TokioIo::new(review::dial(&address, tls.clone()).await);
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
        let hello = stream::once(future::ready(Ok::<_, Infallible>(Frame::data(Bytes::from_static(HELLO)))));
        let request =
            Request::post(format!("https://{address}/")).header("authorization", "t".repeat(TOKEN_BYTES));
        let request = request.body(StreamBody::new(hello.chain(stream::pending()))).unwrap();
        api::RUNTIME
            .spawn(async move { drop(future::join(connection, sender.send_request(request)).await) })
            .abort_handle()
    });
    until("every stream is open", || server.metric(STREAMS) == streams as f64);
    let resident = server.resident();
    tasks.iter().for_each(|task| task.abort());
    Floor { resident, per_stream: (resident - before) / streams as f64 }
}
