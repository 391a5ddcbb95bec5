//! A server's certificate, followed from a Secret through the API so that a rotation takes effect at the
//! next handshake. The last usable certificate stays in service while the Secret is missing or broken.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use parking_lot::RwLock;
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::{Runtime, client::Options, watch};

#[derive(Clone, Debug, Default)]
pub struct Identity(Arc<Current>);

#[derive(Debug, Default)]
struct Current(RwLock<Option<Arc<CertifiedKey>>>);

/// These never quote the Secret, as a PEM parser's own errors may.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("tls.crt does not hold PEM certificates")]
    Certificate,
    #[error("tls.key does not hold a PEM private key")]
    Key,
    #[error("tls.key does not suit tls.crt: {0}")]
    Pair(#[from] rustls::Error),
}

impl Identity {
    /// Follows the Secret `name` in Sluice's namespace. The replica is unready until it has been loaded.
    pub fn from_secret(runtime: &Runtime, name: &str) -> kube::Result<Self> {
        let api = Api::<Secret>::namespaced(runtime.client(Options::PROMPT)?, &runtime.namespace);
        let mut guard = Some(runtime.ready.guard(format!("a certificate in Secret {name}")));
        let mut secrets = watch::object(api, name);
        let identity = Self::default();
        let (follower, name) = (identity.clone(), name.to_owned());
        runtime.spawn("certificate", async move {
            while let Some(secret) = secrets.next().await {
                let Some(data) = secret.and_then(|secret| secret.data) else {
                    tracing::warn!(secret = name, "the Secret is missing; is sluice-syncer running?");
                    continue;
                };
                let entry = |key| data.get(key).map_or(&[][..], |bytes| &bytes.0);
                match follower.load(entry("tls.crt"), entry("tls.key")) {
                    Ok(()) => {
                        tracing::info!(secret = name, "loaded the serving certificate");
                        drop(guard.take());
                    }
                    Err(error) => tracing::warn!(secret = name, %error, "ignoring an unusable certificate"),
                }
            }
        });
        Ok(identity)
    }

    /// Serves this chain and key, both PEM, from the next handshake on.
    pub fn load(&self, chain: &[u8], key: &[u8]) -> Result<(), Error> {
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or(Error::Certificate)?;
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| Error::Key)?;
        let pair = CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider())?;
        *self.0.0.write() = Some(Arc::new(pair));
        Ok(())
    }

    pub(crate) fn server_config(&self) -> Result<ServerConfig, rustls::Error> {
        let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self.0.clone());
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(config)
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}
