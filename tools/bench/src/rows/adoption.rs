//! One label on a namespace full of Deployments, beside the same with a tenth as many. Then they rest, and then all
//! their ConfigMaps are edited at once.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::json;
use sluice_api::condition::{Kind, Reason};
use sluice_api::{ConfigMapSetStatus, names};
use sluice_tests::wait::within;
use sluice_tests::{api, block_on, client, config_map, fixture};

use super::MIB;
use super::rest::QUIET;
use crate::gauge::{Writes, seconds, wait_quiet};
use crate::options::Options;
use crate::report::{self, Samples, Target, Unit};
use crate::stage::edit::{Edit, SetName};
use crate::stage::fleet::{PATIENCE, running};
use crate::stage::process::Process;
use crate::stage::site::{Site, create_namespace};
use crate::stage::{bulk, progress};

const PODS_EACH: usize = 5;
const MEMORY: Target = Target::AtMost(100.0 * MIB);

/// A namespace of workloads. Each has a ConfigMap, a Secret and, once it is adopted, a set of its own name.
struct Shop {
    namespace: String,
    sets: Vec<SetName>,
    /// The seconds that it took to create the workloads and their sources.
    creation: f64,
}

struct Adoption {
    seconds: f64,
    /// The reconciler's.
    processor: f64,
    memory: f64,
    writes: Writes,
}

pub fn measure(options: &Options) {
    let (few, many) = (options.sets / 10, options.sets);
    let small: Vec<_> = {
        let mut site = Site::start();
        let leader = site.lead();
        (0..options.repeats).map(|n| Shop::create(&format!("shop-{n}"), few).adopt(&leader.process)).collect()
    };
    let small_time = Samples::of(Unit::Seconds, small.iter().map(|it| it.seconds));
    // The later readings include the namespaces before them.
    let small_memory = small[0].memory;

    let mut site = Site::start();
    let leader = &site.lead().process;
    let shop = Shop::create("shop", many);
    let large = shop.adopt(leader);
    report::heading(format_args!(
        "adoption: {many} Deployments, each with {PODS_EACH} pods, a ConfigMap and a Secret"
    ));
    report::figure("creating them and their sources", Unit::Seconds.show(shop.creation));
    report::figure("from the label until every set is Ready", Unit::Seconds.show(large.seconds));
    report::figure("  the reconciler's processor time", Unit::Seconds.show(large.processor));
    report::figure("  writes", &large.writes);
    report::figure(format_args!("the same for {few}"), &small_time);
    report::figure(format_args!("the reconciler's memory with {few}"), Unit::Bytes.show(small_memory));
    let times = |label, ratio, most| report::judge(label, ratio, Unit::Times, Target::AtMost(most));
    times("time, to creating them", large.seconds / shop.creation, 3.0);
    times("time, for ten times as many", large.seconds / small_time.median(), 11.0);
    times("memory, for ten times as many", large.memory / small_memory, 11.0);
    report::judge("the reconciler's memory", large.memory, Unit::Bytes, MEMORY);

    let writes = Writes::so_far();
    std::thread::sleep(QUIET);
    let none = |label: &str, count| report::judge(label, count, Unit::Count, Target::AtMost(0.0));
    none(&format!("writes in {QUIET:?} at rest"), writes.until_now().total());

    let (writes, processor) = (Writes::so_far(), leader.processor());
    let (seconds, refused) = shop.edit_sources();
    report::heading(format_args!("adoption: all {many} ConfigMaps edited at once"));
    report::figure("until every set has the new revision", Unit::Seconds.show(seconds));
    report::figure("  the reconciler's processor time", Unit::Seconds.show(leader.processor() - processor));
    report::figure("  writes", writes.until_now());
    none("edits refused", refused as f64);
    report::judge("the reconciler's memory then", leader.resident(), Unit::Bytes, MEMORY);
}

impl Shop {
    /// Returns once every pod is Ready and the controllers are quiet.
    fn create(namespace: &str, workloads: usize) -> Self {
        report::progress(format_args!("creating {workloads} workloads"));
        create_namespace(namespace);
        let sets: Vec<_> = (0..workloads).map(|n| SetName::new(namespace, &format!("app-{n}"))).collect();
        let (client, core) = (client(), format!("/api/v1/namespaces/{namespace}"));
        let deployments = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
        let creation = seconds(|| {
            bulk::each(&sets, async |SetName { name, .. }| {
                let source = config_map(name, json!({"config": "x".repeat(1024)}));
                let secret = json!({"metadata": {"name": name}, "stringData": {"PASSWORD": name}});
                let app = fixture::mounts_its_source(name, PODS_EACH)
                    .container(json!({"envFrom": [{"secretRef": {"name": name}}]}));
                bulk::create(&client, &format!("{core}/configmaps"), &source).await;
                bulk::create(&client, &format!("{core}/secrets"), &secret).await;
                bulk::create(&client, &deployments, &app.workload("Deployment")).await;
            });
        });
        within(PATIENCE, "every workload has its pods", || {
            (count(&format!("{core}/pods")) == workloads * PODS_EACH).then_some(())
        });
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        let pods = block_on(pods.list_metadata(&Default::default())).unwrap();
        bulk::each(pods.iter().enumerate(), async |(number, pod)| {
            let mut status = running(number);
            status["status"]["initContainerStatuses"].take();
            bulk::merge(&client, &format!("{core}/pods/{}/status", pod.name_any()), &status).await;
        });
        wait_quiet(Duration::from_secs(2));
        Self { namespace: namespace.into(), sets, creation }
    }

    fn adopt(&self, leader: &Process) -> Adoption {
        report::progress(format_args!("adopting {} workloads", self.sets.len()));
        let (client, path) = (client(), format!("/api/v1/namespaces/{}", self.namespace));
        let label = json!({"metadata": {"labels": {names::AUTO: "true"}}});
        let (writes, processor) = (Writes::so_far(), leader.processor());
        let is_ready = |status: &ConfigMapSetStatus| status.reason(Kind::Ready) == Some(Reason::RolledOut);
        let (seconds, _) = progress::time(&self.sets, bulk::merge(&client, &path, &label), is_ready);
        let processor = leader.processor() - processor;
        wait_quiet(Duration::from_secs(1));
        // This also has it render its metrics, which takes memory in any cluster that collects them.
        let ready = leader.metric(r#"sluice_sets{condition="Ready",reason="RolledOut"}"#);
        assert!(ready >= self.sets.len() as f64, "only {ready} sets have stayed Ready");
        Adoption { seconds, processor, memory: leader.resident(), writes: writes.until_now() }
    }

    /// Returns the seconds until every set has begun to roll its edit out, and how often an edit was refused.
    fn edit_sources(&self) -> (f64, usize) {
        let client = client();
        let edits = bulk::concurrently(&self.sets, async |SetName { namespace, name }| {
            // Equal edits would be one change, with one canary for all.
            let patch = json!({"data": Edit::new().spec()["data"]});
            bulk::insist(&client, &format!("/api/v1/namespaces/{namespace}/configmaps/{name}"), &patch).await
        });
        let has_it = |status: &ConfigMapSetStatus| status.update_revision != status.current_revision;
        let (seconds, refusals) = progress::time(&self.sets, edits, has_it);
        (seconds, refusals.into_iter().sum())
    }
}

/// The size of a collection, without fetching it.
fn count(path: &str) -> usize {
    let page = api::get(&format!("{path}?limit=1")).unwrap().body;
    page["items"].as_array().map_or(0, Vec::len)
        + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0) as usize
}
