//! The values that a set's headers take from Secrets. They are read when a pod has work to do, and kept for a
//! moment, so that a wave of pods costs few reads.

use std::collections::HashMap;
use std::time::Duration;

use sluice_api::revision::SourceKind;
use sluice_api::spec::{EffectPolicy, SecretKeyRef};
use sluice_index::slots::Slots;

use crate::service::Shared;

pub const KEEP: Duration = Duration::from_secs(2);
const VALUE_BYTES: usize = 8192;

/// A header's value, or why there is none.
type Value = Result<String, String>;
/// By namespace and key.
pub type Cache = Slots<(String, SecretKeyRef), Value>;

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Default)]
pub struct Credentials(HashMap<SecretKeyRef, Value>);

impl Credentials {
    pub async fn read(hub: &Shared, namespace: &str, policy: &EffectPolicy) -> Self {
        let mut values = HashMap::new();
        let keys: Vec<_> = policy.headers().filter_map(|header| header.secret()).collect();
        for key in keys {
            let slot = hub.credentials.get((namespace.into(), key.clone()));
            values.insert(key.clone(), slot.get_or_init(|| fetch(hub, namespace, key)).await.clone());
        }
        Self(values)
    }

    pub fn get(&self, key: &SecretKeyRef) -> Value {
        self.0.get(key).cloned().unwrap_or_else(|| Err(format!("Secret {} has yet to be read", key.name)))
    }

    pub fn is_complete(&self) -> bool {
        self.0.values().all(Result::is_ok)
    }
}

async fn fetch(hub: &Shared, namespace: &str, SecretKeyRef { name, key }: &SecretKeyRef) -> Value {
    if !hub.adoption.watches_secrets {
        return Err(format!("Secret {name} cannot be read while the reconciler's watchSecrets is off"));
    }
    let secret = hub.contents.read(namespace, SourceKind::Secret, name).await;
    let secret = secret.map_err(|error| format!("Secret {name} cannot be read: {error}"))?;
    let secret = secret.ok_or_else(|| format!("Secret {name} does not exist"))?;
    let value = secret.entries.get(key).ok_or_else(|| format!("Secret {name} has no key {key}"))?;
    let value = str::from_utf8(value).map(str::trim).ok();
    let is_one_line = |value: &&str| value.len() <= VALUE_BYTES && !value.contains(char::is_control);
    value.filter(is_one_line).map(Into::into).ok_or_else(|| {
        format!("the key {key} of Secret {name} must be one line of text, of at most {VALUE_BYTES} bytes")
    })
}
