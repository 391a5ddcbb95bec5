//! Trust bundles. Serving certificates sit in Secrets beside their keys, so they are judged by their use: the
//! webhook's by a dry run, and the hub's by the agents' connections.

use jiff::Timestamp;
use x509_parser::pem::Pem;

use super::{Check, Severity};
use crate::screen;

/// Whether the bundle has a CA that is valid now, and with less than a tenth of its life left, a warning.
pub fn bundle(subject: &str, pem: &[u8], now: Timestamp) -> Check {
    let life = |pem: Pem| {
        let validity = pem.parse_x509().ok()?.validity().clone();
        Some((validity.not_after.timestamp(), validity.not_before.timestamp()))
    };
    let lives: Vec<_> = Pem::iter_from_buffer(pem).map_while(Result::ok).filter_map(life).collect();
    let now = now.as_second();
    let repair = "the syncer should renew it, so look at its log";
    match lives.iter().filter(|(end, start)| (*start..*end).contains(&now)).max() {
        _ if lives.is_empty() => Severity::Problem.on(subject, format!("it holds no certificate: {repair}")),
        None => {
            Severity::Problem.on(subject, format!("its CA has expired, or this clock is wrong: {repair}"))
        }
        Some((end, start)) if (end - now) * 10 < end - start => {
            Severity::Warning.on(subject, format!("its CA expires in {}: {repair}", screen::span(end - now)))
        }
        Some((end, _)) => {
            Severity::Ok.on(subject, format!("its CA is valid for another {}", screen::span(end - now)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ca_is_judged_by_the_life_that_it_has_left() {
        let mut params = rcgen::CertificateParams::default();
        (params.not_before, params.not_after) =
            (rcgen::date_time_ymd(2020, 1, 1), rcgen::date_time_ymd(2030, 1, 1));
        let pem = params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().pem();
        let verdict = |pem: &str, year| {
            bundle("", pem.as_bytes(), format!("{year}-06-01T00:00:00Z").parse().unwrap()).verdict
        };
        let expected = [Severity::Problem, Severity::Ok, Severity::Warning, Severity::Problem];
        assert_eq!([2019, 2025, 2029, 2030].map(|year| verdict(&pem, year)), expected);
        assert_eq!(verdict("wiped", 2025), Severity::Problem);
    }
}
