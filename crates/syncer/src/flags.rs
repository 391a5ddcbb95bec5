//! The syncer's command line.

use jiff::SignedDuration;
use rustls::pki_types::ServerName;

use crate::rotation::Policy;

/// A century: far enough from the end of what a certificate's dates can say.
const MAX_SECONDS: i64 = 100 * 365 * 24 * 3600;

/// Keeps Sluice's certificates, CA bundles and webhook configurations current
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "sluice-syncer", version)]
pub struct Flags {
    #[command(flatten)]
    pub runtime: sluice_runtime::Args,

    /// Who issues the serving certificates
    #[arg(long, value_enum, default_value_t = Source::SelfSigned)]
    pub(crate) certificates: Source,

    /// How long a new CA is valid
    #[arg(long, default_value_t = 5 * 365 * 24 * 3600, value_parser = 30..=MAX_SECONDS)]
    ca_validity_seconds: i64,

    /// How long a new serving certificate is valid
    #[arg(long, default_value_t = 90 * 24 * 3600, value_parser = 15..=MAX_SECONDS)]
    serving_validity_seconds: i64,

    /// Each of the two pauses in a rotation of the CA
    #[arg(long, default_value_t = 6 * 3600, value_parser = 1..=MAX_SECONDS)]
    rotation_wait_seconds: i64,

    /// Where the API server finds the webhook, in place of its Service
    #[arg(long, value_parser = WebhookUrl::parse)]
    pub(crate) webhook_url: Option<WebhookUrl>,

    /// A namespace whose pods are never sent to the webhook, besides kube-system and Sluice's own
    #[arg(long, value_name = "NAME")]
    pub(crate) exclude_namespace: Vec<String>,

    /// Send the pods of kube-system to the webhook, so that its workloads can be adopted; they never wait for it
    #[arg(long)]
    pub(crate) adopt_kube_system: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Source {
    /// The syncer, from a CA of its own
    SelfSigned,
    /// Something else, such as cert-manager; the syncer publishes the ca.crt of its Secrets
    External,
}

impl Flags {
    pub(crate) fn policy(&self) -> anyhow::Result<Policy> {
        let most = self.ca_validity_seconds / 6;
        anyhow::ensure!(
            self.rotation_wait_seconds <= most,
            "--rotation-wait-seconds must be at most {most}, a sixth of --ca-validity-seconds, \
             so that a rotation ends before the old CA does"
        );
        Ok(Policy {
            ca_validity: SignedDuration::from_secs(self.ca_validity_seconds),
            serving_validity: SignedDuration::from_secs(self.serving_validity_seconds),
            wait: SignedDuration::from_secs(self.rotation_wait_seconds),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WebhookUrl {
    /// Without a trailing slash.
    pub base: String,
    /// The name or address that the serving certificate must carry.
    pub host: String,
}

impl WebhookUrl {
    fn parse(text: &str) -> Result<Self, &'static str> {
        const FORM: &str = "use https://HOST[:PORT][/PATH], with no user, query or fragment";
        let url: http::Uri = text.parse().map_err(|_| FORM)?;
        let host = url.host().ok_or(FORM)?.trim_matches(['[', ']']);
        if !text.starts_with("https://")
            || text.contains(['@', '?', '#'])
            || ServerName::try_from(host).is_err()
        {
            return Err(FORM);
        }
        Ok(Self { base: text.trim_end_matches('/').to_owned(), host: host.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn url_is_taken_only_in_a_form_that_the_api_server_accepts() {
        for (text, base, host) in [
            ("https://hook.example/", "https://hook.example", "hook.example"),
            ("https://10.0.0.1:8443/sluice", "https://10.0.0.1:8443/sluice", "10.0.0.1"),
            ("https://[fd00::1]:8443", "https://[fd00::1]:8443", "fd00::1"),
        ] {
            assert_eq!(WebhookUrl::parse(text), Ok(WebhookUrl { base: base.into(), host: host.into() }));
        }
        for text in ["", "hook.example", "http://a", "https://", "https://u@a", "https://a?b", "https://a#b"]
        {
            assert!(WebhookUrl::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn wait_that_would_outlast_the_ca_is_refused() {
        assert!(Flags::parse_from(["syncer"]).policy().is_ok());
        let error = Flags::parse_from(["syncer", "--ca-validity-seconds=600"]).policy().unwrap_err();
        assert!(error.to_string().contains("at most 100"), "{error}");
    }
}
