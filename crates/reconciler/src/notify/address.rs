//! Where a receiver is, and one request to it. The address is a credential, so no error quotes it or the answer.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use bytes::Bytes;
use http::{HeaderMap, Request, Uri, header};
use jiff::{SignedDuration, Timestamp};
use rustls::RootCertStore;

use crate::outbound::{self, Access, one_line};

const URL: &str = "url";
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Address {
    url: Uri,
    access: Access,
}

#[derive(Debug, PartialEq)]
pub struct Rejection {
    pub why: String,
    /// When the receiver asks to be tried again.
    pub not_before: Option<Timestamp>,
}

impl From<String> for Rejection {
    fn from(why: String) -> Self {
        Self { why, not_before: None }
    }
}

impl Address {
    pub fn read(entries: &BTreeMap<String, Bytes>) -> anyhow::Result<Self> {
        let text = one_line(URL, entries.get(URL).context("it has no key url: put the address there")?)?;
        let url =
            text.trim().parse::<Uri>().ok().filter(|it| matches!(it.scheme_str(), Some("http" | "https")));
        let url = url.context("url must be an address that starts with https:// or http://")?;
        ensure!(
            !url.authority().is_some_and(|it| it.as_str().contains('@')),
            "url has a user in it: move that to the keys username and password"
        );
        Ok(Self { url, access: Access::read_any(entries)? })
    }

    pub async fn post(&self, body: String) -> Result<(), Rejection> {
        let exchange = async {
            let public = || RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
            let roots = self.access.roots.clone().unwrap_or_else(public);
            let tls = outbound::tls()?.with_root_certificates(roots).with_no_client_auth();
            let request = Request::post(&self.url)
                .header(header::CONTENT_TYPE, "application/json")
                .body(body.into())?;
            anyhow::Ok(outbound::send(request, tls, &self.access).await?)
        };
        let answer = tokio::time::timeout(TIMEOUT, exchange).await;
        let response = answer.map_err(|_| format!("it did not answer in {TIMEOUT:?}"))?.map_err(|error| {
            let why = error.root_cause().to_string();
            format!("it is unreachable: {}", why.replace(self.url.host().unwrap_or(URL), "its host"))
        })?;
        match response.status() {
            status if status.is_success() => Ok(()),
            status => Err(Rejection {
                why: format!("it answered {status}"),
                not_before: retry_after(response.headers(), Timestamp::now()),
            }),
        }
    }
}

fn retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Timestamp> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    match value.parse::<u32>() {
        Ok(seconds) => now.checked_add(SignedDuration::from_secs(seconds.into())).ok(),
        Err(_) => jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let cases =
            [("120", Some(120)), ("Thu, 01 Jan 1970 00:01:00 GMT", Some(60)), ("soon", None), ("-1", None)];
        for (value, expected) in cases {
            let headers = HeaderMap::from_iter([(header::RETRY_AFTER, value.parse().unwrap())]);
            assert_eq!(retry_after(&headers, Timestamp::UNIX_EPOCH).map(Timestamp::as_second), expected);
        }
    }

    #[test]
    fn secret_gives_an_address_or_an_error_without_it() {
        let cases = [
            ("url", "\u{feff} https://example.org/s3cret \r\n", Ok("https://example.org/s3cret")),
            ("address", "https://example.org/s3cret", Err("no key url")),
            ("url", "example.org/s3cret", Err("starts with https://")),
            ("url", "file:///s3cret", Err("starts with https://")),
            ("url", "https://me:s3cret@example.org", Err("keys username and password")),
            ("url", "https://example.org/s3cret\nhttps://example.org", Err("one line")),
        ];
        for (key, value, expected) in cases {
            let read = Address::read(&[(key.to_owned(), value.into())].into());
            match (read.map(|it| it.url.to_string()).map_err(|it| format!("{it:#}")), expected) {
                (Ok(url), Ok(expected)) => assert_eq!(url, expected),
                (Err(error), Err(fix)) => {
                    assert!(error.contains(fix) && !error.contains("s3cret"), "{error}")
                }
                (outcome, _) => panic!("{value}: {outcome:?}"),
            }
        }
    }
}
