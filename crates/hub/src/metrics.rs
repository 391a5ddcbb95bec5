//! The hub's metrics. Labels come from closed lists.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

type ByResult = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    pub streams: Gauge,
    pub deliveries: Counter,
    token_reviews: ByResult,
    lookups: ByResult,
}

impl Metrics {
    pub fn new(registry: &sluice_runtime::metrics::Metrics) -> Self {
        Self {
            streams: registry.register("hub_streams", "Agents connected to this replica", Gauge::default()),
            deliveries: registry.register("hub_deliveries", "Revisions sent to agents", Counter::default()),
            token_reviews: registry.register(
                "hub_token_reviews",
                "Tokens checked, by result",
                Family::default(),
            ),
            lookups: registry.register(
                "hub_lookups",
                "Lookups of a starting revision, by result",
                Family::default(),
            ),
        }
    }

    pub fn token_review<T>(&self, result: &tonic::Result<T>) {
        count(&self.token_reviews, result);
    }

    pub fn lookup<T>(&self, result: &tonic::Result<T>) {
        count(&self.lookups, result);
    }
}

fn count<T>(family: &ByResult, result: &tonic::Result<T>) {
    let result = match result.as_ref().map_err(tonic::Status::code) {
        Ok(_) => "ok",
        Err(tonic::Code::Unavailable | tonic::Code::ResourceExhausted) => "error",
        Err(_) => "refused",
    };
    family.get_or_create(&[("result", result)]).inc();
}
