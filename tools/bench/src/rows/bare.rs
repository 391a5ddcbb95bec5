//! A client that makes only the two writes which each pod's move needs. It watches nothing, decides nothing and waits
//! for no pod.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::Patch;
use serde_json::{Value, json};
use sluice_api::names;
use sluice_tests::{api, client};

use crate::gauge::{self, seconds};
use crate::report;
use crate::stage::bulk;
use crate::stage::fleet::Fleet;

/// Patches a label and an annotation onto each pod and replaces its status object's status. Returns the seconds.
pub fn roll_out(fleet: &Fleet) -> f64 {
    let (client, namespace) = (client(), &fleet.sets[0].namespace);
    let statuses = format!("/apis/sluice.dev/v1alpha1/namespaces/{namespace}/configmapsetpodstatuses");
    let listed: Vec<Value> =
        serde_json::from_value(api::get(&statuses).unwrap().body["items"].take()).unwrap();
    let mut objects: HashMap<_, _> = listed
        .into_iter()
        .map(|object| (object["metadata"]["name"].as_str().unwrap().to_owned(), object))
        .collect();
    let (now, mark) = (jiff::Timestamp::now(), format!("{:016x}", fastrand::u64(..)));
    let patch = Patch::Merge(
        json!({"metadata": {"labels": {"bare/revision": mark}, "annotations": {"bare/at": now}}}),
    );
    let work = fleet.members.iter().map(|member| {
        let name = names::pod_status(&member.set.name, &member.pod, &member.uid);
        let mut object = objects.remove(&name).expect("every pod has reported");
        object["metadata"]["managedFields"].take();
        object["status"]["since"] = json!(now);
        (&member.pod, name, object)
    });
    let (work, pods) = (work.collect::<Vec<_>>(), Api::<Pod>::namespaced(client.clone(), namespace));
    gauge::pause();
    let seconds = seconds(|| {
        bulk::each(&work, async |(pod, name, object)| {
            // Like Sluice, it spares the API server the encoding of the whole pod.
            pods.patch_metadata(pod, &Default::default(), &patch).await.unwrap();
            bulk::replace(&client, &format!("{statuses}/{name}/status"), object).await;
        });
    });
    report::progress(format_args!("a bare client wrote {} pods in {seconds:.1} s", work.len()));
    seconds
}
