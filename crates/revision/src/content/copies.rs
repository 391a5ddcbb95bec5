//! One source of a revision, as an object of its own.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sluice_api::copy::SourceCopy;
use sluice_api::names;
use sluice_api::revision::{SourceKind, SourceRef};

use super::{Revision, id, objects};
use crate::source::Content;

/// It has no `Debug`, so that it cannot end up in a log.
#[derive(Clone, PartialEq)]
pub enum CopyObject {
    ConfigMap(ConfigMap),
    Secret(Secret),
}

impl From<CopyObject> for Content {
    fn from(object: CopyObject) -> Self {
        match object {
            CopyObject::ConfigMap(object) => object.into(),
            CopyObject::Secret(object) => object.into(),
        }
    }
}

impl Revision {
    /// The copy that shows `source` as this revision has it. A revision that is stored without copies can have
    /// them made too. It cannot tell an absent source from an empty one, and gives an empty copy for both.
    pub fn copy_of(&self, set: &str, source: &SourceRef) -> SourceCopy {
        self.manifest.copy_of(source).cloned().unwrap_or_else(|| SourceCopy {
            object: id::copy_name(set, source, true, self.files(), &self.key.unwrap_or_default()),
            source: source.clone(),
            absent: false,
        })
    }

    /// The object to store for one of the revision's copies. Like the revision, it has no owner.
    pub fn copy_object(&self, set: &str, copy: &SourceCopy) -> CopyObject {
        let metadata = ObjectMeta {
            name: Some(copy.object.clone()),
            labels: Some([(names::COPY.into(), set.into())].into()),
            ..ObjectMeta::default()
        };
        let files = self.files().filter(|(file, _)| file.source.as_ref() == Some(&copy.source));
        if copy.source.kind == SourceKind::Secret {
            let data = files.map(|(file, content)| (file.source_key().into(), ByteString(content.to_vec())));
            let (data, immutable) = (Some(data.collect()), Some(true));
            return CopyObject::Secret(Secret { metadata, immutable, data, ..Secret::default() });
        }
        let mut object = ConfigMap { metadata, immutable: Some(true), ..ConfigMap::default() };
        for (file, content) in files {
            let key = file.source_key().to_owned();
            match str::from_utf8(content) {
                Ok(text) if !file.binary => {
                    drop(object.data.get_or_insert_default().insert(key, text.into()))
                }
                _ => {
                    drop(object.binary_data.get_or_insert_default().insert(key, ByteString(content.to_vec())))
                }
            }
        }
        objects::fit_request(&mut object);
        CopyObject::ConfigMap(object)
    }
}
