//! Certificates and keys: reading, issuing and verifying them. Time is always an argument.

use std::{sync::Arc, time::Duration};

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData,
};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};
use time::OffsetDateTime;

use crate::rotation::Life;

/// Certificates are dated back by this much, for clients whose clocks are behind.
const SKEW: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub pem: String,
    pub life: Life,
    pub is_ca: bool,
    der: CertificateDer<'static>,
    public_key: Vec<u8>,
}

impl Certificate {
    /// The certificates in PEM text. All else is left out, so a key pasted beside one is never published.
    pub fn all(text: &[u8]) -> Vec<Self> {
        const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
        const END: &str = "-----END CERTIFICATE-----";
        let text = String::from_utf8_lossy(text);
        let bodies = text.split(BEGIN).skip(1).filter_map(|block| Some(block.split_once(END)?.0));
        let sound = bodies.filter(|body| !body.contains('-'));
        sound.filter_map(|body| Self::parse(format!("{BEGIN}\n{}\n{END}\n", body.trim()))).collect()
    }

    fn parse(pem: String) -> Option<Self> {
        let der = CertificateDer::from_pem_slice(pem.as_bytes()).ok()?;
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        let [start, end] = [parsed.validity().not_before, parsed.validity().not_after]
            .map(|time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX));
        let life = Life { issued: start.checked_add(SKEW).ok()?.min(end), expires: end };
        let (is_ca, public_key) = (parsed.is_ca(), parsed.public_key().raw.to_vec());
        Some(Self { pem, life, is_ca, der, public_key })
    }

    /// Whether a client that trusts `roots` would accept this certificate for each of `names`.
    pub fn is_trusted(&self, roots: &[Certificate], names: &[String], now: Timestamp) -> bool {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(
            roots.iter().filter(|root| now < root.life.expires).map(|root| root.der.clone()),
        );
        let provider = Arc::new(aws_lc_rs::default_provider());
        let Ok(verifier) = WebPkiServerVerifier::builder_with_provider(store.into(), provider).build() else {
            return false;
        };
        let time = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().unsigned_abs()));
        now < self.life.expires
            && names.iter().all(|name| {
                ServerName::try_from(name.as_str())
                    .is_ok_and(|name| verifier.verify_server_cert(&self.der, &[], &name, &[], time).is_ok())
            })
    }
}

/// Certificates as one PEM text.
pub fn bundle(certificates: &[Certificate]) -> String {
    certificates.iter().map(|certificate| certificate.pem.as_str()).collect()
}

/// A certificate with its key. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: Certificate,
    pub key: String,
}

impl Pair {
    /// `None` unless both parse and belong together.
    pub fn parse(certificate: &[u8], key: &[u8]) -> Option<Self> {
        let certificate = Certificate::all(certificate).into_iter().next()?;
        let key = String::from_utf8(key.to_vec()).ok()?;
        let matches = KeyPair::from_pem(&key).ok()?.subject_public_key_info() == certificate.public_key;
        matches.then_some(Self { certificate, key })
    }

    pub fn new_ca(now: Timestamp, validity: SignedDuration) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        // Two CAs in one bundle need different subjects, or some clients try only the first.
        let mut params = params(&format!("Sluice CA {now:.6}"), Vec::new(), now, now + validity)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self::from_issued(&params.self_signed(&key)?, &key)
    }

    /// A serving certificate with a new key, which expires no later than this CA.
    pub fn issue(
        &self,
        names: &[String],
        now: Timestamp,
        validity: SignedDuration,
    ) -> Result<Self, rcgen::Error> {
        let issuer = Issuer::from_ca_cert_der(&self.certificate.der, KeyPair::from_pem(&self.key)?)?;
        let key = KeyPair::generate()?;
        let expires = (now + validity).min(self.certificate.life.expires);
        let mut params = params("Sluice", names.to_vec(), now, expires)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Self::from_issued(&params.signed_by(&key, &issuer)?, &key)
    }

    fn from_issued(certificate: &rcgen::Certificate, key: &KeyPair) -> Result<Self, rcgen::Error> {
        Self::parse(certificate.pem().as_bytes(), key.serialize_pem().as_bytes())
            .ok_or(rcgen::Error::CouldNotParseCertificate)
    }
}

fn params(
    subject: &str,
    names: Vec<String>,
    now: Timestamp,
    expires: Timestamp,
) -> Result<CertificateParams, rcgen::Error> {
    let date = |time: Timestamp| {
        OffsetDateTime::from_unix_timestamp(time.as_second()).map_err(|_| rcgen::Error::Time)
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    params.not_before = date(now - SKEW)?;
    params.not_after = date(expires)?;
    Ok(params)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: SignedDuration = SignedDuration::from_hours(24);
    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

    #[test]
    fn certificate_is_trusted_only_for_its_names_ca_and_dates() {
        let [ca, other] = [(); 2].map(|()| Pair::new_ca(NOW, DAY).unwrap());
        let names = ["hub.ns.svc".to_owned(), "10.0.0.1".to_owned()];
        let leaf = ca.issue(&names, NOW, DAY * 2).unwrap().certificate;
        let roots = [other.certificate, ca.certificate];
        assert_eq!(leaf.life, Life { issued: NOW, expires: NOW + DAY }, "it ends with its CA");
        assert!(leaf.is_trusted(&roots, &names, NOW - SKEW));
        assert!(!leaf.is_trusted(&roots[..1], &names, NOW));
        assert!(!leaf.is_trusted(&roots, &["hub.other.svc".into()], NOW));
        assert!(!leaf.is_trusted(&roots, &names, NOW + DAY));
    }

    #[test]
    fn key_of_another_certificate_is_no_pair() {
        let [a, b] = [(); 2].map(|()| Pair::new_ca(NOW, DAY).unwrap());
        assert!(Pair::parse(a.certificate.pem.as_bytes(), a.key.as_bytes()).is_some());
        assert!(Pair::parse(a.certificate.pem.as_bytes(), b.key.as_bytes()).is_none());
    }

    #[test]
    fn key_pasted_among_certificates_stays_out_of_the_bundle() {
        let Pair { certificate: Certificate { pem, .. }, key } = Pair::new_ca(NOW, DAY).unwrap();
        let text =
            format!("# ours\n{key}{pem}{key}-----BEGIN CERTIFICATE-----\n{key}-----END CERTIFICATE-----");
        assert_eq!(bundle(&Certificate::all(text.as_bytes())), pem);
    }
}
