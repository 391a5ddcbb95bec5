//! A revision as a ConfigMap and a Secret, and back.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_api::names;
use sluice_api::revision::{FATE, Fate, ID_KEY, MANIFEST, Stored};

use super::{Files, Key, Revision};
use crate::source::Content;
use sluice_api::json;

/// The most that the API server reads of a request, less room for a few fields of metadata.
const REQUEST_BYTES: usize = (3 << 20) - 4096;

impl Revision {
    /// The objects to store. They have no owner: a pod may need them after its set is gone.
    pub fn to_objects(&self, set: &str, fate: &Fate) -> (ConfigMap, Option<Secret>) {
        let metadata = ObjectMeta {
            name: Some(self.id.object_name(set)),
            labels: Some([(names::SET.into(), set.into())].into()),
            ..ObjectMeta::default()
        };
        let mut config_map =
            ConfigMap { metadata: metadata.clone(), immutable: Some(true), ..ConfigMap::default() };
        config_map.metadata.annotations =
            Some([(MANIFEST.into(), json(&self.manifest)), (FATE.into(), json(fate))].into());
        let mut secret = Secret { metadata, immutable: Some(true), ..Secret::default() };
        for (file, content) in self.files() {
            let key = file.stored_key().into_owned();
            let binary = match str::from_utf8(content) {
                _ if file.is_secret() => &mut secret.data,
                Err(_) => &mut config_map.binary_data,
                Ok(text) => {
                    config_map.data.get_or_insert_default().insert(key, text.into());
                    continue;
                }
            };
            binary.get_or_insert_default().insert(key, ByteString(content.to_vec()));
        }
        if json(&config_map).len() > REQUEST_BYTES {
            // JSON takes 6 bytes for most control characters, and 2 at most for any other byte of text.
            let text = config_map.data.get_or_insert_default();
            let swollen = text.extract_if(.., |_, text| json(text).len() > 2 * text.len() + 2);
            let binary = swollen.map(|(key, text)| (key, ByteString(text.into())));
            config_map.binary_data.get_or_insert_default().extend(binary);
        }
        let secret = self.key.map(|key| {
            secret.data.get_or_insert_default().insert(ID_KEY.into(), ByteString(key.0.into()));
            secret
        });
        (config_map, secret)
    }

    /// The revision in these objects, if they hold exactly what their name promises.
    pub fn from_objects(config_map: ConfigMap, secret: Option<Secret>) -> Option<Self> {
        let Stored { id, manifest, .. } = Stored::read(&config_map.metadata)?;
        let mut plain = Content::from(config_map).entries;
        let mut secret = secret.map(|secret| Content::from(secret).entries).unwrap_or_default();
        let key = match secret.remove(ID_KEY) {
            Some(key) => Key(key[..].try_into().ok()?),
            None => Key::default(),
        };
        let mut files = Files::new();
        for file in manifest.files {
            let content =
                if file.is_secret() { &mut secret } else { &mut plain }.remove(&*file.stored_key())?;
            files.insert(file.path.clone(), (file, content));
        }
        let revision = Self::new(manifest.custom_version, manifest.tracked, files, &key);
        (revision.id == id && plain.is_empty() && secret.is_empty()).then_some(revision)
    }
}
