//! An OpenID Connect issuer on loopback, with a CA of its own and one user. It takes each refresh token once.

use std::sync::Arc;

use ::http::{Request, Response};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use bytes::Bytes;
use parking_lot::Mutex;
use sluice_tests::{Https, Value, json};

pub const CLIENT: &str = "kubectl";
pub const USER: &str = "ann@example.com";

pub struct Issuer {
    pub server: Https,
    state: Arc<State>,
}

struct State {
    key: EcdsaKeyPair,
    renewals: Mutex<u32>,
}

impl Issuer {
    pub fn start() -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        let state = Arc::new(State { key, renewals: Mutex::new(0) });
        let shared = state.clone();
        Self { server: Https::start("127.0.0.1", move |request| shared.answer(&request)), state }
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.server.address)
    }

    /// One that expires this many seconds from now.
    pub fn id_token(&self, seconds: i64) -> String {
        self.state.id_token(&self.url(), seconds)
    }

    pub fn renewals(&self) -> u32 {
        *self.state.renewals.lock()
    }

    /// The only one that it takes now.
    pub fn refresh_token(&self) -> String {
        format!("refresh-{}", self.renewals())
    }
}

impl State {
    fn id_token(&self, url: &str, seconds: i64) -> String {
        let expiry = jiff::Timestamp::now().as_second() + seconds;
        let claims = json!({"iss": url, "aud": CLIENT, "sub": "1", "email": USER, "exp": expiry});
        let signed = [json!({"alg": "ES256"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", BASE64.encode(signature))
    }

    fn answer(&self, request: &Request<Bytes>) -> Response<Bytes> {
        let url = format!("https://{}", request.headers()["host"].to_str().unwrap());
        let (status, body) = match request.uri().path() {
            "/.well-known/openid-configuration" => (
                200,
                json!({"issuer": url, "jwks_uri": format!("{url}/keys"), "token_endpoint": format!("{url}/token")}),
            ),
            "/keys" => {
                let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
                let key = json!({"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)});
                (200, json!({"keys": [key]}))
            }
            "/token" => self.renew(&url, &String::from_utf8_lossy(request.body())),
            _ => (404, Value::Null),
        };
        let response = Response::builder().status(status).header("content-type", "application/json");
        response.body(body.to_string().into()).unwrap()
    }

    fn renew(&self, url: &str, form: &str) -> (u16, Value) {
        let mut renewals = self.renewals.lock();
        if !form.split('&').any(|field| field == format!("refresh_token=refresh-{renewals}")) {
            return (400, json!({"error": "invalid_grant"}));
        }
        *renewals += 1;
        let (id, next) = (self.id_token(url, 3600), format!("refresh-{renewals}"));
        (
            200,
            json!({"access_token": "unused", "token_type": "Bearer", "id_token": id, "refresh_token": next}),
        )
    }
}
