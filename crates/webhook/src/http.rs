//! Routes a request to its hook. What is not an admission review gets an HTTP error; a review whose
//! object cannot be read gets a refusal that carries its UID.

use std::future::ready;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Method, Response, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Body;
use serde::de::{DeserializeOwned, IgnoredAny};
use sluice_api::names::hook;
use sluice_runtime::trace;
use tower::BoxError;
use tracing::{Instrument, Span, field};

use crate::review::{self, Allowed, Refusal, Request, Ruling};
use crate::{Webhook, commands, policy, workload};

const MAX_BODY_BYTES: usize = 8 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
enum Hook {
    MutatePod,
    MutateSet,
    MutateCommand,
    MutatePolicy,
    MutateWorkload,
    ValidateNamespace,
    ValidateSet,
    GuardDelete,
    GuardEvict,
}

const HOOKS: [(&str, Hook); 9] = [
    (hook::MUTATE_POD, Hook::MutatePod),
    (hook::MUTATE_SET, Hook::MutateSet),
    (hook::MUTATE_COMMAND, Hook::MutateCommand),
    (hook::MUTATE_POLICY, Hook::MutatePolicy),
    (hook::MUTATE_WORKLOAD, Hook::MutateWorkload),
    (hook::VALIDATE_NAMESPACE, Hook::ValidateNamespace),
    (hook::VALIDATE_SET, Hook::ValidateSet),
    (hook::GUARD_DELETE, Hook::GuardDelete),
    (hook::GUARD_EVICT, Hook::GuardEvict),
];

/// A request that is no admission review.
struct Malformed(StatusCode, String);

impl Webhook {
    /// The whole HTTP service.
    pub async fn answer<B>(&self, request: http::Request<B>) -> Response<Full<Bytes>>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let Some((path, hook)) = HOOKS.into_iter().find(|(path, _)| *path == request.uri().path()) else {
            return respond(StatusCode::NOT_FOUND, "text/plain", "no such hook\n");
        };
        let name = path.trim_start_matches('/');
        let span = tracing::info_span!("admission", hook = name, namespace = field::Empty);
        if let Some(parent) = request.headers().get(trace::TRACEPARENT).and_then(|value| value.to_str().ok())
        {
            trace::set_parent(&span, parent);
        }
        let began = Instant::now();
        let (outcome, response) = match self.dispatch(hook, request).instrument(span).await {
            Ok((uid, ruling)) => {
                let outcome = match &ruling {
                    Ok(Allowed { patch: Some(_), .. }) => "patched",
                    Ok(_) => "allowed",
                    Err(_) => "refused",
                };
                (outcome, respond(StatusCode::OK, "application/json", review::encode(&uid, ruling)))
            }
            Err(Malformed(code, message)) => ("malformed", respond(code, "text/plain", message + "\n")),
        };
        self.metrics.answered(name, outcome, began.elapsed());
        response
    }

    async fn dispatch<B>(&self, hook: Hook, request: http::Request<B>) -> Result<(String, Ruling), Malformed>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let body = read(request).await?;
        // The rarer hooks are boxed, so that their state does not enlarge every pod's future.
        match hook {
            Hook::MutatePod => judge(body, |request| self.admit_pod(request)).await,
            Hook::MutateSet => Box::pin(judge(body, |request| self.precheck_set(request))).await,
            Hook::MutateCommand => Box::pin(judge(body, |request| ready(Ok(commands::admit(request))))).await,
            Hook::MutatePolicy => Box::pin(judge(body, |request| ready(policy::admit(request)))).await,
            Hook::MutateWorkload => {
                Box::pin(judge(body, |request| ready(Ok(self.admit_workload(request))))).await
            }
            Hook::ValidateNamespace => {
                Box::pin(judge(body, |request| ready(Ok(workload::admit_namespace(request))))).await
            }
            Hook::ValidateSet => Box::pin(judge(body, |request| self.validate_set(request))).await,
            Hook::GuardDelete => Box::pin(judge(body, |request| self.guard_delete(request))).await,
            Hook::GuardEvict => Box::pin(judge(body, |request| self.guard_evict(request))).await,
        }
    }
}

async fn read<B>(request: http::Request<B>) -> Result<Bytes, Malformed>
where
    B: Body<Data = Bytes, Error: Into<BoxError>>,
{
    if request.method() != Method::POST {
        return Err(Malformed(StatusCode::METHOD_NOT_ALLOWED, "POST an AdmissionReview".into()));
    }
    let too_large =
        || Malformed(StatusCode::PAYLOAD_TOO_LARGE, format!("a request has at most {MAX_BODY_BYTES} bytes"));
    if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    match tokio::time::timeout(BODY_TIMEOUT, Limited::new(request.into_body(), MAX_BODY_BYTES).collect())
        .await
    {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Malformed(StatusCode::BAD_REQUEST, format!("cannot read the body: {error}"))),
        Err(_) => {
            Err(Malformed(StatusCode::REQUEST_TIMEOUT, format!("no whole body after {BODY_TIMEOUT:?}")))
        }
    }
}

async fn judge<T: DeserializeOwned, F: Future<Output = Ruling>>(
    body: Bytes,
    hook: impl FnOnce(Request<T>) -> F,
) -> Result<(String, Ruling), Malformed> {
    let mut request = match Request::<T>::decode(&body) {
        Ok(request) => request,
        Err(error) => {
            let bare = Request::<IgnoredAny>::decode(&body).map_err(|error| {
                Malformed(StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}"))
            })?;
            return Ok((bare.uid, Err(Refusal::malformed(format!("cannot read the object: {error}")))));
        }
    };
    drop(body);
    Span::current().record("namespace", &request.namespace);
    let uid = std::mem::take(&mut request.uid);
    Ok((uid, hook(request).await))
}

fn respond(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    response
}
