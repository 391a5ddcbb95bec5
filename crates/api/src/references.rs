//! The places where a pod names a ConfigMap or Secret whose content its containers see.

use std::fmt::{self, Display};

use k8s_openapi::api::core::v1::{Container, KeyToPath, PodSpec, Volume};

use crate::revision::{SourceKind, SourceRef};

pub struct Reference<'a> {
    pub site: Site,
    pub holder: Holder<'a>,
    pub name: &'a str,
    pub optional: bool,
    /// Empty means all.
    pub keys: Vec<&'a str>,
}

#[derive(Clone, Copy)]
pub enum Holder<'a> {
    Volume(&'a Volume),
    /// As variables.
    Container(&'a Container),
}

#[derive(Clone, Copy)]
pub struct Site {
    pub kind: SourceKind,
    field: Field,
}

/// By position in each list on the way.
#[derive(Clone, Copy)]
enum Field {
    Volume(usize),
    Projection(usize, usize),
    Env(ContainerAt, usize),
    EnvFrom(ContainerAt, usize),
}

#[derive(Clone, Copy)]
enum ContainerAt {
    Init(usize),
    Main(usize),
}

impl Reference<'_> {
    pub fn source(&self) -> SourceRef {
        SourceRef { kind: self.site.kind, name: self.name.into() }
    }

    /// Whether it names `source`, or any copy of it.
    pub fn is_to(&self, source: &SourceRef) -> bool {
        self.site.kind == source.kind
            && (self.name == source.name || crate::copy::is_of(self.name, &source.name))
    }
}

pub fn all(spec: &PodSpec) -> Vec<Reference<'_>> {
    use SourceKind::{ConfigMap, Secret};
    let mut all = Vec::new();
    let mut add = |kind, field, holder, name, optional: Option<bool>, keys| {
        let name: &String = name;
        all.push(Reference {
            site: Site { kind, field },
            holder,
            name,
            optional: optional == Some(true),
            keys,
        });
    };
    for (at, volume) in spec.volumes.iter().flatten().enumerate() {
        let holder = Holder::Volume(volume);
        if let Some(it) = &volume.config_map {
            add(ConfigMap, Field::Volume(at), holder, &it.name, it.optional, keys(&it.items));
        }
        if let Some(it) = &volume.secret
            && let Some(name) = &it.secret_name
        {
            add(Secret, Field::Volume(at), holder, name, it.optional, keys(&it.items));
        }
        for (index, part) in volume.projected.iter().flat_map(|it| it.sources.iter().flatten()).enumerate() {
            if let Some(it) = &part.config_map {
                add(ConfigMap, Field::Projection(at, index), holder, &it.name, it.optional, keys(&it.items));
            }
            if let Some(it) = &part.secret {
                add(Secret, Field::Projection(at, index), holder, &it.name, it.optional, keys(&it.items));
            }
        }
    }
    let init = spec.init_containers.iter().flatten().enumerate().map(|(at, it)| (ContainerAt::Init(at), it));
    for (at, container) in
        init.chain(spec.containers.iter().enumerate().map(|(at, it)| (ContainerAt::Main(at), it)))
    {
        let holder = Holder::Container(container);
        for (index, from) in container.env_from.iter().flatten().enumerate() {
            if let Some(it) = &from.config_map_ref {
                add(ConfigMap, Field::EnvFrom(at, index), holder, &it.name, it.optional, Vec::new());
            }
            if let Some(it) = &from.secret_ref {
                add(Secret, Field::EnvFrom(at, index), holder, &it.name, it.optional, Vec::new());
            }
        }
        for (index, variable) in container.env.iter().flatten().enumerate() {
            let Some(from) = &variable.value_from else { continue };
            if let Some(it) = &from.config_map_key_ref {
                add(ConfigMap, Field::Env(at, index), holder, &it.name, it.optional, vec![&*it.key]);
            }
            if let Some(it) = &from.secret_key_ref {
                add(Secret, Field::Env(at, index), holder, &it.name, it.optional, vec![&*it.key]);
            }
        }
    }
    all
}

fn keys(items: &Option<Vec<KeyToPath>>) -> Vec<&str> {
    items.iter().flatten().map(|item| item.key.as_str()).collect()
}

impl Site {
    /// The field that holds the name.
    pub fn name_in(self, spec: &mut PodSpec) -> Option<&mut String> {
        use SourceKind::{ConfigMap, Secret};
        Some(match (self.field, self.kind) {
            (Field::Volume(at), ConfigMap) => {
                &mut spec.volumes.as_mut()?.get_mut(at)?.config_map.as_mut()?.name
            }
            (Field::Volume(at), Secret) => {
                spec.volumes.as_mut()?.get_mut(at)?.secret.as_mut()?.secret_name.as_mut()?
            }
            (Field::Projection(at, index), kind) => {
                let part = spec
                    .volumes
                    .as_mut()?
                    .get_mut(at)?
                    .projected
                    .as_mut()?
                    .sources
                    .as_mut()?
                    .get_mut(index)?;
                if kind == Secret {
                    &mut part.secret.as_mut()?.name
                } else {
                    &mut part.config_map.as_mut()?.name
                }
            }
            (Field::EnvFrom(at, index), kind) => {
                let from = at.of(spec)?.env_from.as_mut()?.get_mut(index)?;
                if kind == Secret {
                    &mut from.secret_ref.as_mut()?.name
                } else {
                    &mut from.config_map_ref.as_mut()?.name
                }
            }
            (Field::Env(at, index), kind) => {
                let from = at.of(spec)?.env.as_mut()?.get_mut(index)?.value_from.as_mut()?;
                if kind == Secret {
                    &mut from.secret_key_ref.as_mut()?.name
                } else {
                    &mut from.config_map_key_ref.as_mut()?.name
                }
            }
        })
    }
}

impl ContainerAt {
    fn of(self, spec: &mut PodSpec) -> Option<&mut Container> {
        match self {
            Self::Init(at) => spec.init_containers.as_mut()?.get_mut(at),
            Self::Main(at) => spec.containers.get_mut(at),
        }
    }
}

impl Display for ContainerAt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Init(at) => write!(f, "/spec/initContainers/{at}"),
            Self::Main(at) => write!(f, "/spec/containers/{at}"),
        }
    }
}

/// The JSON pointer of the name.
impl Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_secret = self.kind == SourceKind::Secret;
        let kind = if is_secret { "secret" } else { "configMap" };
        match self.field {
            Field::Volume(at) if is_secret => write!(f, "/spec/volumes/{at}/secret/secretName"),
            Field::Volume(at) => write!(f, "/spec/volumes/{at}/configMap/name"),
            Field::Projection(at, index) => {
                write!(f, "/spec/volumes/{at}/projected/sources/{index}/{kind}/name")
            }
            Field::EnvFrom(at, index) => write!(f, "{at}/envFrom/{index}/{kind}Ref/name"),
            Field::Env(at, index) => write!(f, "{at}/env/{index}/valueFrom/{kind}KeyRef/name"),
        }
    }
}
