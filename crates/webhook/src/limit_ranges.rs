//! The cache of LimitRanges, which the containers that Sluice adds have to pass too.

use k8s_openapi::api::core::v1::{LimitRange, LimitRangeItem};
use kube::{Api, Client};
use parking_lot::RwLock;
use sluice_runtime::cache::feed::{self, Feed};
use sluice_runtime::cache::table::Table;
use sluice_runtime::watch::Config;

#[derive(Default)]
pub struct LimitRanges(RwLock<Cache>);

#[derive(Default)]
struct Cache(Table<Vec<LimitRangeItem>>);

impl LimitRanges {
    pub async fn follow(&self, client: Client) {
        feed::follow(&self.0, Api::<LimitRange>::all(client), Config::default(), || ()).await;
    }

    pub fn of(&self, namespace: &str) -> Vec<LimitRangeItem> {
        self.0.read().0.rows(namespace, "").flat_map(|(_, row)| row.value.clone()).collect()
    }
}

impl Feed<LimitRange> for Cache {
    type Value = Vec<LimitRangeItem>;

    fn table(&mut self) -> &mut Table<Self::Value> {
        &mut self.0
    }

    fn shrink(range: LimitRange) -> Option<Self::Value> {
        Some(range.spec?.limits)
    }

    fn changed(&mut self, _: &str, _: &str, _: Option<Self::Value>) {}
}
