//! The `AdmissionReview` on the wire. A request is decoded straight into the type that its hook reads,
//! and a [`Ruling`] is encoded as the reply.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause, StatusDetails};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sluice_api::words::is_hidden;
use sluice_revision::check::Problem;

/// Errors spelled out in one refusal.
const SHOWN: usize = 100;

#[derive(Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Request<T> {
    pub uid: String,
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    pub operation: Operation,
    #[serde(default)]
    pub user_info: UserInfo,
    pub object: Option<T>,
    pub old_object: Option<T>,
    #[serde(default)]
    pub dry_run: bool,
    pub options: Option<Options>,
}

#[derive(Deserialize, Debug)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    pub field_manager: Option<String>,
}

#[derive(Deserialize, Clone, Copy, Debug, PartialEq, Eq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl<T: DeserializeOwned> Request<T> {
    pub fn decode(body: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Review<T> {
            request: Request<T>,
        }
        serde_json::from_slice(body).map(|review: Review<T>| review.request)
    }
}

/// Why a request is refused.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    code: i32,
    reason: &'static str,
    message: String,
    details: Option<Box<StatusDetails>>,
    /// The pod is wanted, and will be admitted when its controller tries again.
    pub is_passing: bool,
}

impl Refusal {
    fn new(code: i32, reason: &'static str, message: impl ToString) -> Self {
        Self { code, reason, message: message.to_string(), details: None, is_passing: false }
    }

    pub fn malformed(message: impl ToString) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(403, "Forbidden", message)
    }

    pub fn not_yet(message: impl ToString) -> Self {
        Self { is_passing: true, ..Self::forbidden(message) }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(422, "Invalid", message)
    }

    pub fn invalid_object(kind: &str, name: &str, problems: Vec<Problem>) -> Self {
        let (message, details) = describe(kind, name, "FieldValueInvalid", problems);
        Self {
            details: Some(details.into()),
            ..Self::invalid(format!("{kind} {name:?} is invalid: {message}"))
        }
    }

    pub fn forbidden_object(kind: &str, name: &str, problems: Vec<Problem>) -> Self {
        let (message, details) = describe(kind, name, "FieldValueForbidden", problems);
        Self { details: Some(details.into()), ..Self::forbidden(message) }
    }

    /// The answer that makes `kubectl drain` and autoscalers try again.
    pub fn later(message: impl ToString) -> Self {
        Self::new(429, "TooManyRequests", message)
    }

    /// Nothing is wrong with the request, but it cannot be judged now.
    pub fn failed(message: impl ToString) -> Self {
        Self::new(500, "InternalError", message)
    }
}

/// kubectl prints the causes, and most other clients the message.
fn describe(kind: &str, name: &str, reason: &str, mut problems: Vec<Problem>) -> (String, StatusDetails) {
    if problems.len() > SHOWN {
        let message = format!("and {} more errors", problems.len() - SHOWN);
        problems.splice(SHOWN.., [Problem { field: "spec".into(), message }]);
    }
    let lines: Vec<_> = problems.iter().map(Problem::to_string).collect();
    let cause = |Problem { field, message }| StatusCause {
        field: Some(field),
        message: Some(message),
        reason: Some(reason.into()),
    };
    let details = StatusDetails {
        group: Some("sluice.dev".into()),
        kind: Some(kind.into()),
        name: Some(name.to_owned()),
        causes: Some(problems.into_iter().map(cause).collect()),
        ..StatusDetails::default()
    };
    (lines.join("; "), details)
}

#[derive(Debug, Default)]
pub struct Allowed {
    /// A JSON Patch.
    pub patch: Option<Vec<u8>>,
    pub warnings: Vec<String>,
}

impl Allowed {
    pub fn warning(warnings: Vec<String>) -> Self {
        Self { patch: None, warnings }
    }
}

pub type Ruling = Result<Allowed, Refusal>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize, Default)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub fn encode(uid: &str, ruling: Ruling) -> Vec<u8> {
    let response = match ruling {
        Ok(Allowed { patch, warnings }) => Response {
            uid,
            allowed: true,
            status: None,
            patch_type: patch.is_some().then_some("JSONPatch"),
            patch: patch.map(|patch| BASE64_STANDARD.encode(patch)),
            // The API server drops a warning that has a control character.
            warnings: warnings.iter().map(|warning| warning.replace(is_hidden, " ")).collect(),
        },
        Err(refusal) => {
            let status = Status {
                status: Some("Failure".into()),
                code: Some(refusal.code),
                reason: Some(refusal.reason.into()),
                message: Some(refusal.message.replace(is_hidden, " ")),
                details: refusal.details.map(|details| *details),
                ..Status::default()
            };
            Response { uid, status: Some(status), ..Response::default() }
        }
    };
    let review = Reply { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response };
    let mut body = Vec::with_capacity(256 + review.response.patch.as_ref().map_or(0, String::len));
    serde_json::to_writer(&mut body, &review).expect("a response has only text keys");
    body
}
