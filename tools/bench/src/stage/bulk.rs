//! Many requests to the API server at once. The harness's own calls block, and decode every answer.

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, StatusCode};
use http_body_util::BodyExt;
use kube::Client;
use serde_json::Value;
use sluice_tests::block_on;

use crate::report;

/// Enough to keep the API server busy, and as many as one of the reconciler's clients may have in flight.
pub const AT_ONCE: usize = 32;
const RETRIES: usize = 2;

/// Runs `work` on every item, and returns the results in order.
pub fn each<T, R>(items: impl IntoIterator<Item = T>, work: impl AsyncFn(T) -> R) -> Vec<R> {
    block_on(concurrently(items, work))
}

pub async fn concurrently<T, R>(items: impl IntoIterator<Item = T>, work: impl AsyncFn(T) -> R) -> Vec<R> {
    let work = &work;
    let numbered =
        stream::iter(items).enumerate().map(|(place, item)| async move { (place, work(item).await) });
    let mut results: Vec<_> = numbered.buffer_unordered(AT_ONCE).collect().await;
    results.sort_by_key(|(place, _)| *place);
    results.into_iter().map(|(_, result)| result).collect()
}

pub async fn create(client: &Client, path: &str, object: &Value) -> Bytes {
    succeeded(path, send(client, Method::POST, path, "application/json", object).await)
}

pub async fn replace(client: &Client, path: &str, object: &Value) -> Bytes {
    succeeded(path, send(client, Method::PUT, path, "application/json", object).await)
}

pub async fn merge(client: &Client, path: &str, patch: &Value) {
    insist(client, path, patch).await;
}

/// An overloaded API server can refuse an edit. It is sent again, as a deployment tool would. Returns how often.
pub async fn insist(client: &Client, path: &str, patch: &Value) -> usize {
    let mut refusals = 0;
    loop {
        let (status, answer) = send(client, Method::PATCH, path, "application/merge-patch+json", patch).await;
        if refusals == RETRIES || !(status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS) {
            succeeded(path, (status, answer));
            return refusals;
        }
        refusals += 1;
        report::progress(format_args!("sending {path} again: {}", String::from_utf8_lossy(&answer)));
    }
}

fn succeeded(path: &str, (status, answer): (StatusCode, Bytes)) -> Bytes {
    assert!(status.is_success(), "{path}: {}", String::from_utf8_lossy(&answer));
    answer
}

async fn send(
    client: &Client,
    method: Method,
    path: &str,
    content_type: &str,
    body: &Value,
) -> (StatusCode, Bytes) {
    let request = Request::builder().method(method).uri(path).header("content-type", content_type);
    let request = request.body(body.to_string().into_bytes().into()).unwrap();
    let (head, body) = client.send(request).await.expect("the API server answers").into_parts();
    (head.status, body.collect().await.expect("the whole answer arrives").to_bytes())
}
