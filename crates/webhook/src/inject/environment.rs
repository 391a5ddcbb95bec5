//! Gives a container a revision's files as variables. As with any `envFrom`, the container's own `env` wins.

use k8s_openapi::api::core::v1::{
    ConfigMapEnvSource, ConfigMapKeySelector, Container, EnvFromSource, EnvVar, EnvVarSource,
    SecretKeySelector,
};

use super::Choice;

pub struct Environment {
    pub container: String,
    pub from: Option<EnvFromSource>,
    pub variables: Vec<EnvVar>,
}

impl Environment {
    /// Secret files are named one by one, since the revision's Secret also holds the set's key.
    pub fn plan(choice: &Choice, container: &Container, only: &[String], warnings: &mut Vec<String>) -> Self {
        let object = choice.id.object_name(&choice.set.name);
        let files = &choice.manifest.files;
        let whole = only.is_empty()
            && choice.manifest.copies.is_empty()
            && files.iter().all(|file| file.is_secret() || file.path == file.stored_key());
        let mut variables = Vec::new();
        for file in files
            .iter()
            .filter(|file| (only.is_empty() || only.contains(&file.path)) && (file.is_secret() || !whole))
        {
            if !is_variable(&file.path) {
                warnings.push(format!(
                    "ConfigMapSet {}: {:?} cannot be a variable's name and is skipped",
                    choice.set.name, file.path
                ));
                continue;
            }
            let (copy, key) = choice.manifest.place(file);
            let (name, key) = (copy.unwrap_or(&object).to_owned(), key.into_owned());
            let source = if file.is_secret() {
                EnvVarSource {
                    secret_key_ref: Some(SecretKeySelector { name, key, optional: None }),
                    ..EnvVarSource::default()
                }
            } else {
                // Optional, because the kubelet does not find a key that is binary, and `envFrom` skips those
                // too.
                let selector = ConfigMapKeySelector { name, key, optional: Some(true) };
                EnvVarSource { config_map_key_ref: Some(selector), ..EnvVarSource::default() }
            };
            variables.push(EnvVar { name: file.path.clone(), value: None, value_from: Some(source) });
        }
        let from = whole.then(|| EnvFromSource {
            config_map_ref: Some(ConfigMapEnvSource { name: object, optional: None }),
            ..EnvFromSource::default()
        });
        Self { container: container.name.clone(), from, variables }
    }
}

/// The rule of Kubernetes 1.30. Later releases allow more.
fn is_variable(name: &str) -> bool {
    !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
