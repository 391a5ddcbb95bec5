//! The registry behind `/metrics`. Every name in it gets the prefix `sluice_`.

use std::sync::Arc;

use parking_lot::RwLock;
use prometheus_client::{
    encoding::text,
    metrics::info::Info,
    registry::{Metric, Registry},
};

#[derive(Clone, Debug)]
pub struct Metrics(Arc<RwLock<Registry>>);

impl Metrics {
    pub fn new(service: &'static str) -> Self {
        let mut registry = Registry::with_prefix("sluice");
        let build = Info::new([("component", service), ("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The service and its version", build);
        Self(Arc::new(RwLock::new(registry)))
    }

    /// Registers `metric` and hands it back. A counter's name gets `_total` added.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.write().register(name, help, metric.clone());
        metric
    }

    /// The registry itself, for collectors and for libraries that register their own metrics.
    pub fn with<T>(&self, edit: impl FnOnce(&mut Registry) -> T) -> T {
        edit(&mut self.0.write())
    }

    pub(crate) fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut page = String::new();
        text::encode(&mut page, &self.0.read())?;
        Ok(page)
    }
}
