//! Requests that are not what the API server would send, and the form of refusals.

use http_body_util::StreamBody;
use hyper::body::Frame;

use super::*;

#[test]
fn malformed_requests_get_http_errors() {
    let fixture = Fixture::new();
    let deep = "[".repeat(100_000);
    for body in ["", "{", "[]", "null", r#"{"request":{}}"#, r#"{"request":{"uid":1}}"#, &deep] {
        for path in ["/mutate-pod", "/mutate-set", "/validate-set", "/guard-delete", "/guard-evict"] {
            assert_eq!(fixture.post(path, body.to_owned()).0, StatusCode::BAD_REQUEST, "{path}");
        }
    }
    assert_eq!(fixture.post("/other", "{}").0, StatusCode::NOT_FOUND);
    let get = http::Request::get("/mutate-pod").body(Full::<Bytes>::default()).unwrap();
    assert_eq!(
        fixture.runtime.block_on(fixture.webhook.answer(get)).status(),
        StatusCode::METHOD_NOT_ALLOWED
    );
}

#[test]
fn body_past_the_limit_gets_413_with_or_without_a_length() {
    let fixture = Fixture::new();
    assert_eq!(fixture.post("/mutate-pod", vec![b' '; 8 << 20]).0, StatusCode::BAD_REQUEST);
    assert_eq!(fixture.post("/mutate-pod", vec![b' '; (8 << 20) + 1]).0, StatusCode::PAYLOAD_TOO_LARGE);
    let endless =
        futures::stream::repeat_with(|| Ok::<_, std::io::Error>(Frame::data(Bytes::from(vec![b' '; 65536]))));
    let request = http::Request::post("/mutate-pod").body(StreamBody::new(endless)).unwrap();
    assert_eq!(
        fixture.runtime.block_on(fixture.webhook.answer(request)).status(),
        StatusCode::PAYLOAD_TOO_LARGE
    );
}

#[test]
fn unreadable_object_is_refused_with_the_requests_uid() {
    let response = Fixture::new().respond("/mutate-pod", &review(&json!({"spec": {"containers": 3}})));
    assert_eq!((&response["uid"], &response["allowed"]), (&json!("1"), &json!(false)));
    assert_eq!(response["status"]["code"], 400);
}

#[test]
fn invalid_set_gets_a_cause_for_each_field_unless_its_spec_is_unchanged() {
    let bad = set("web", &json!({"data": {"../x": ""}, "updateStrategy": {"partition": "110%"}}));
    let fixture = Fixture::new();
    for path in ["/mutate-set", "/validate-set"] {
        let status = &fixture.respond(path, &review(&bad))["status"];
        assert_eq!(status["code"], 422);
        let fields: Vec<_> = status["details"]["causes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["field"].to_string())
            .collect();
        assert_mentions(&fields.join(" "), &["spec.data", "spec.updateStrategy.partition"]);

        let command = merged(review(&bad), &json!({"request": {"operation": "UPDATE", "oldObject": bad}}));
        assert_eq!(fixture.respond(path, &command)["allowed"], true);
    }
}

#[test]
fn set_is_refused_when_its_authors_rights_cannot_be_checked() {
    let response = Fixture::new().respond("/validate-set", &review(&set("web", &json!({}))));
    assert_mentions(response["status"]["message"].as_str().unwrap(), &["cannot check the author's rights"]);
}
