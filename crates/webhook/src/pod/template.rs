//! Turns `reloadSidecarConfig` into the container that the agent starts from. A pod has one agent, so
//! the sets that shape it must agree.

use k8s_openapi::api::core::v1::{ConfigMap, Container};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;
use sluice_api::spec::{Sidecar, SidecarConfig, SidecarConfigMap, SidecarKind, SidecarSetRef};
use sluice_revision::check::object_name;

use crate::Webhook;
use crate::inject::Template;
use crate::review::Refusal;
use crate::sets::Set;

const CUSTOM_KEY: &str = "reload-sidecar";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("config.{0} is not given, or is not a name")]
    Unnamed(&'static str),
    #[error("{0} does not exist: create it, or remove reloadSidecarConfig")]
    Missing(String),
    #[error("{0} has no key {CUSTOM_KEY}")]
    NoKey(String),
    #[error("the key {CUSTOM_KEY} of {0} is not one container: {1}")]
    NotAContainer(String, String),
    #[error("{0} has no container {1:?}")]
    NotDeclared(String, String),
    #[error("cannot read {0}: {1}")]
    Unreadable(String, Box<kube::Error>),
}

impl Webhook {
    pub(super) async fn template(&self, namespace: &str, sets: &[&Set]) -> Result<Template, Refusal> {
        let mut shaping = sets.iter().filter_map(|set| Some((&set.name, set.spec.sidecar()?)));
        let Some((name, sidecar)) = shaping.next() else { return Ok(Template::Stock) };
        if let Some((other, _)) = shaping.find(|(_, other)| *other != sidecar) {
            return Err(Refusal::forbidden(format!(
                "ConfigMapSets {name} and {other} differ in reloadSidecarConfig, and a pod has one agent: \
                 make them equal, or keep it in one set"
            )));
        }
        Box::pin(self.read_template(namespace, sidecar)).await.map_err(|error| {
            Refusal::forbidden(format!("reloadSidecarConfig of ConfigMapSet {name}: {error}"))
        })
    }

    pub(crate) async fn read_template(&self, namespace: &str, sidecar: &Sidecar) -> Result<Template, Error> {
        let config = &sidecar.config;
        match sidecar.kind {
            SidecarKind::K8s => Ok(Template::Shaped(Box::new(inline(config)))),
            SidecarKind::Custom => {
                self.custom(namespace, config.config_map_ref.as_ref().ok_or(Error::Unnamed("configMapRef"))?)
                    .await
            }
            SidecarKind::SidecarSet => {
                self.sidecar_set(config.sidecar_set_ref.as_ref().ok_or(Error::Unnamed("sidecarSetRef"))?)
                    .await
            }
        }
    }

    async fn custom(&self, namespace: &str, from: &SidecarConfigMap) -> Result<Template, Error> {
        let namespace = if from.namespace.is_empty() { namespace } else { &from.namespace };
        if object_name(namespace).is_err() || object_name(&from.name).is_err() {
            return Err(Error::Unnamed("configMapRef"));
        }
        let what = || format!("ConfigMap {namespace}/{}", from.name);
        let found = Api::<ConfigMap>::namespaced(self.client.clone(), namespace).get_opt(&from.name).await;
        let found = found.map_err(|error| Error::Unreadable(what(), error.into()))?;
        let data = found.ok_or_else(|| Error::Missing(what()))?.data;
        let text = data.and_then(|mut data| data.remove(CUSTOM_KEY)).ok_or_else(|| Error::NoKey(what()))?;
        let container = parse(&text).map_err(|why| Error::NotAContainer(what(), why))?;
        Ok(Template::Shaped(Box::new(container)))
    }

    /// The SidecarSet must declare the container, so that a set cannot claim one of the application's.
    async fn sidecar_set(&self, from: &SidecarSetRef) -> Result<Template, Error> {
        if object_name(&from.name).is_err() {
            return Err(Error::Unnamed("sidecarSetRef"));
        }
        let what = || format!("SidecarSet {}", from.name);
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("apps.kruise.io", "v1alpha1", "SidecarSet"));
        let object = match Api::<DynamicObject>::all_with(self.client.clone(), &kind).get(&from.name).await {
            Ok(object) => object,
            Err(kube::Error::Api(status)) if status.code == 404 => return Err(Error::Missing(what())),
            Err(error) => return Err(Error::Unreadable(what(), error.into())),
        };
        let lists = ["containers", "initContainers"].map(|list| object.data["spec"][list].as_array());
        if !lists.into_iter().flatten().flatten().any(|container| container["name"] == *from.container_name) {
            return Err(Error::NotDeclared(what(), from.container_name.clone()));
        }
        Ok(Template::Injected(from.container_name.clone()))
    }
}

fn inline(config: &SidecarConfig) -> Container {
    Container {
        name: config.name.clone(),
        image: Some(config.image.clone()).filter(|image| !image.is_empty()),
        command: Some(config.command.clone()).filter(|command| !command.is_empty()),
        resources: config.resources.clone().filter(|resources| *resources != Default::default()),
        ..Container::default()
    }
}

fn parse(text: &str) -> Result<Container, String> {
    let first_line =
        |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
    let mut value: Value = serde_saphyr::from_str(text).map_err(first_line)?;
    value.get_mut("resources").into_iter().for_each(sluice_api::quantity::spell_out);
    let container: Container = serde_path_to_error::deserialize(&value).map_err(|error| error.to_string())?;
    let known = serde_json::to_value(&container).map_err(|error| error.to_string())?;
    match value
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, value)| !value.is_null() && known.get(key).is_none())
    {
        Some((key, _)) => Err(format!("a container has no field {key:?}")),
        None => Ok(container),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn custom_container_is_yaml_or_json_and_faults_name_the_field() {
        for text in
            ["name: a\nresources: {limits: {cpu: 1}}", r#"{"name":"a","resources":{"limits":{"cpu":"1"}}}"#]
        {
            assert_eq!(parse(text).unwrap().resources.unwrap().limits.unwrap()["cpu"].0, "1");
        }
        for (text, expected) in
            [("imag: a", "\"imag\""), ("env: 3", "env"), ("- name: a", "sequence"), ("a: [", "line")]
        {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
