//! A revision as a ConfigMap and a Secret, and back.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_api::names;
use sluice_api::revision::{FATE, Fate, File, ID_KEY, MANIFEST, Manifest, SourceKind, Stored};

use super::{Files, Key, Parts, Revision, copied, entry};
use crate::source::Content;
use sluice_api::json;

/// The most that the API server reads of a request, less room for a few fields of metadata.
const REQUEST_BYTES: usize = (3 << 20) - 4096;

impl Revision {
    /// The objects to store, beside the copies. They have no owner: a pod may need them after its set is gone.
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
        for (file, content) in self.files().filter(|(file, _)| self.manifest.place(file).0.is_none()) {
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
        fit_request(&mut config_map);
        let secret = self.key.map(|key| {
            secret.data.get_or_insert_default().insert(ID_KEY.into(), ByteString(key.0.into()));
            secret
        });
        (config_map, secret)
    }

    /// The revision in these objects and the `copies` that it lists, if they hold exactly what their names promise.
    pub fn from_objects(
        config_map: ConfigMap,
        secret: Option<Secret>,
        mut copies: Vec<Content>,
    ) -> Option<Self> {
        let Stored { set, id, manifest, .. } = Stored::read(&config_map.metadata)?;
        let mut plain = Content::from(config_map).entries;
        let mut secret = secret.map(|secret| Content::from(secret).entries).unwrap_or_default();
        let key = match secret.remove(ID_KEY) {
            Some(key) => Key(key[..].try_into().ok()?),
            None => Key::default(),
        };
        let is_in = |file: &File, copy: &Content| {
            manifest.place(file).0 == Some(&copy.source.name)
                && file.is_secret() == (copy.source.kind == SourceKind::Secret)
        };
        let mut files = Files::new();
        for file in &manifest.files {
            let content = match manifest.place(file) {
                (Some(_), key) => copies.iter().find(|copy| is_in(file, copy))?.entries.get(&*key)?.clone(),
                (None, key) => if file.is_secret() { &mut secret } else { &mut plain }.remove(&*key)?,
            };
            files.extend([entry(file.clone(), content)]);
        }
        // Two files may have one key, so the keys are ticked off afterwards.
        for copy in &mut copies {
            for file in manifest.files.iter().filter(|file| is_in(file, copy)).collect::<Vec<_>>() {
                copy.entries.remove(file.source_key());
            }
        }
        let is_all =
            plain.is_empty() && secret.is_empty() && copies.iter().all(|copy| copy.entries.is_empty());
        let (copied, Manifest { custom_version, checksum, tracked, copies, .. }) =
            (copied(&manifest), manifest);
        let revision = Self::new(&set, Parts { custom_version, checksum, tracked, files, copied }, &key);
        (is_all && revision.id == id && revision.manifest.copies == copies).then_some(revision)
    }
}

pub(super) fn fit_request(config_map: &mut ConfigMap) {
    if json(config_map).len() > REQUEST_BYTES {
        // JSON takes 6 bytes for most control characters, and 2 at most for any other byte of text.
        let text = config_map.data.get_or_insert_default();
        let swollen = text.extract_if(.., |_, text| json(text).len() > 2 * text.len() + 2);
        let binary = swollen.map(|(key, text)| (key, ByteString(text.into())));
        config_map.binary_data.get_or_insert_default().extend(binary);
    }
}
