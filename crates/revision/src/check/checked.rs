//! A set that has passed the checks.

use std::sync::Arc;

use sluice_api::spec::{Activation, Delivery, Origin, Take};
use sluice_api::{ConfigMapSet, ConfigMapSetSpec};

/// Only [`set`](super::set) and [`admit`](super::admit) make one.
#[derive(Clone, Debug)]
pub struct Checked(pub(super) Arc<ConfigMapSet>);

impl Checked {
    pub fn set(&self) -> &Arc<ConfigMapSet> {
        &self.0
    }

    pub fn spec(&self) -> &ConfigMapSetSpec {
        &self.0.spec
    }

    pub fn delivery(&self) -> Delivery {
        self.spec().effect_policy.kind.delivery()
    }

    pub fn activation(&self) -> Activation {
        self.spec().effect_policy.kind.activation()
    }

    /// Each entry of `dataFrom`, in order: the object that it refers to, and what it takes from it.
    pub fn sources(&self) -> impl Iterator<Item = (Origin<'_>, Take)> {
        let sources = self.spec().data_from.iter();
        sources.map(|source| (source.origin().expect("a checked source has one reference"), source.take()))
    }

    /// For tests of what comes after the checks.
    #[cfg(test)]
    pub(crate) fn assume(spec: ConfigMapSetSpec) -> Self {
        Self(Arc::new(ConfigMapSet::new("web", spec)))
    }
}
