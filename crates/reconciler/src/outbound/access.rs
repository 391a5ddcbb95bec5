//! What a Secret gives a request: credentials, further headers and CAs. No error quotes a value.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const CA: &str = "ca.crt";
/// The request would go elsewhere, or be read differently.
const RESERVED: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::CONTENT_TYPE,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::UPGRADE,
];

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Default)]
pub struct Access {
    pub headers: HeaderMap,
    pub roots: Option<RootCertStore>,
    /// What a server's answer must not bring into a status.
    values: Vec<String>,
}

impl Access {
    /// For a Secret that has no other use.
    pub fn read(entries: &BTreeMap<String, Bytes>) -> anyhow::Result<Self> {
        let access = Self::read_any(entries)?;
        ensure!(
            !access.headers.is_empty() || access.roots.is_some(),
            "it has none of the keys token, username, password, {CA} and header.NAME"
        );
        Ok(access)
    }

    /// Other keys are passed over, as a Secret may serve more than this.
    pub fn read_any(entries: &BTreeMap<String, Bytes>) -> anyhow::Result<Self> {
        let mut access =
            Self { roots: entries.get(CA).map(|pem| roots(pem)).transpose()?, ..Self::default() };
        let line = |key: &str| entries.get(key).map(|bytes| one_line(key, bytes)).transpose();
        for key in entries.keys() {
            if let Some((name, value)) = key.strip_prefix("header.").zip(line(key).transpose()) {
                let name = HeaderName::try_from(name).ok().filter(|name| !RESERVED.contains(name));
                access.add(
                    name.with_context(|| format!("{key} names no header that can be set: remove it"))?,
                    "",
                    value?.trim(),
                )?;
            }
        }
        match (line("token")?, line("username")?, line("password")?) {
            (None, None, None) => {}
            (Some(token), None, None) => {
                access.add(header::AUTHORIZATION, "Bearer ", token.trim().trim_start_matches("Bearer "))?;
            }
            (None, Some(user), Some(password)) => {
                ensure!(!user.contains(':'), "username cannot have a colon");
                access.add(
                    header::AUTHORIZATION,
                    "Basic ",
                    &BASE64_STANDARD.encode(format!("{user}:{password}")),
                )?;
                access.values.extend([user.into(), password.into()]);
            }
            (Some(_), ..) => bail!("it has both a token and a username or password: keep one"),
            (None, ..) => bail!("username and password go together: add the other"),
        }
        Ok(access)
    }

    fn add(&mut self, name: HeaderName, scheme: &str, text: &str) -> anyhow::Result<()> {
        let mut value = HeaderValue::try_from(format!("{scheme}{text}"))
            .ok()
            .with_context(|| format!("the header {name} would have a control character"))?;
        value.set_sensitive(true);
        self.values.push(text.into());
        ensure!(self.headers.insert(&name, value).is_none(), "two keys give the header {name}: keep one");
        Ok(())
    }

    /// A set's own Secret, with the reconciler's CAs if it has none. It never adds to the reconciler's credentials.
    pub fn instead_of(self, shared: Self) -> anyhow::Result<Self> {
        ensure!(
            shared.headers.is_empty(),
            "the reconciler has credentials for every query: remove prometheus.secretName"
        );
        Ok(Self { roots: self.roots.or(shared.roots), ..self })
    }

    pub fn redact(&self, text: &str) -> String {
        let mut values: Vec<_> = self.values.iter().filter(|value| !value.is_empty()).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        values.into_iter().fold(text.into(), |text, value| text.replace(value, "***"))
    }
}

/// A value that was made from a file ends with that file's line break.
pub fn one_line<'a>(key: &str, bytes: &'a [u8]) -> anyhow::Result<&'a str> {
    let text = str::from_utf8(bytes).ok().with_context(|| format!("{key} is not UTF-8 text"))?;
    let line = text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
    ensure!(!line.is_empty() && !line.contains(['\r', '\n']), "{key} must be one line that is not empty");
    Ok(line)
}

fn roots(pem: &[u8]) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    let (added, _) =
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).map_while(Result::ok));
    ensure!(added > 0, "{CA} holds no certificate in PEM");
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entries: &[(&str, &str)]) -> anyhow::Result<Access> {
        Access::read(
            &entries.iter().map(|(key, value)| (key.to_string(), value.to_string().into())).collect(),
        )
    }

    #[test]
    fn secret_gives_headers_or_an_error_without_its_values() {
        type Entries = &'static [(&'static str, &'static str)];
        let cases: [(Entries, Result<&str, &str>); 14] = [
            (&[("token", "s3cret")], Ok("authorization: Bearer s3cret")),
            (
                &[("token", "\u{feff}Bearer s3cret \r\n"), ("namespace", "a\nb")],
                Ok("authorization: Bearer s3cret"),
            ),
            (&[("username", "me\n"), ("password", " s3cret\n")], Ok("authorization: Basic bWU6IHMzY3JldA==")),
            (&[("header.X-Scope-OrgID", "shop\n")], Ok("x-scope-orgid: shop")),
            (&[("token", "s3cret\nX-Other: 1")], Err("token must be one line")),
            (&[("token", "")], Err("not empty")),
            (&[("token", "s3cret\0")], Err("control character")),
            (&[("token", "s3cret"), ("password", "s3cret")], Err("keep one")),
            (&[("token", "s3cret"), ("header.authorization", "s3cret")], Err("two keys")),
            (&[("password", "s3cret")], Err("add the other")),
            (&[("header.Host", "s3cret")], Err("header.Host names no header")),
            (&[("header.", "s3cret")], Err("names no header")),
            (&[("ca.crt", "s3cret")], Err("no certificate")),
            (&[("bearer", "s3cret")], Err("none of the keys")),
        ];
        for (entries, expected) in cases {
            let show =
                |(name, value): (&HeaderName, &HeaderValue)| format!("{name}: {}", value.to_str().unwrap());
            match (read(entries).map(|it| it.headers.iter().map(show).collect::<String>()), expected) {
                (Ok(headers), Ok(expected)) => assert_eq!(headers, expected),
                (Err(error), Err(expected)) => {
                    let error = format!("{error:#}");
                    assert!(error.contains(expected) && !error.contains("s3cret"), "{error}");
                }
                (outcome, _) => panic!("{entries:?}: {outcome:?}"),
            }
        }
    }

    #[test]
    fn sets_secret_never_joins_the_reconcilers_credentials_and_is_not_echoed() {
        let own =
            || read(&[("username", "me"), ("password", "s3cret"), ("header.X-Key", "s3cret2")]).unwrap();
        assert!(own().instead_of(read(&[("token", "shared")]).unwrap()).is_err());
        let access = own().instead_of(Access::default()).unwrap();
        assert_eq!(access.redact("s3cret2, s3cret or bWU6czNjcmV0?"), "***, *** or ***?");
    }
}
