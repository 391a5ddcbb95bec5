//! Sluice's services, its webhook configurations and its trust bundles.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;
use serde_json::json;
use sluice_api::names::WEBHOOK_CONFIGURATION as CONFIGURATION;
use sluice_api::{ConfigMapSet, names, selector};

use super::{Check, Severity, architectures, certificates};
use crate::cluster::{Cluster, allowed};

/// `holding` are the namespaces, of those looked at, that have a set, and `written` those where a user wrote one.
pub async fn check(
    cluster: &Cluster,
    home: Option<&str>,
    holding: &BTreeSet<String>,
    written: &BTreeSet<String>,
) -> Result<Vec<Check>> {
    let mutating =
        Api::<MutatingWebhookConfiguration>::all(cluster.client.clone()).get_opt(CONFIGURATION).await;
    let validating =
        Api::<ValidatingWebhookConfiguration>::all(cluster.client.clone()).get_opt(CONFIGURATION).await;
    let mutating = allowed(mutating)?.map(|found| found.and_then(|found| found.webhooks).unwrap_or_default());
    let validating =
        allowed(validating)?.map(|found| found.and_then(|found| found.webhooks).unwrap_or_default());
    let registered =
        mutating.iter().flatten().find_map(|entry| Some(&*entry.client_config.service.as_ref()?.namespace));
    let system = cluster.within(home.or(registered).unwrap_or("sluice-system"));

    let mut checks = Vec::new();
    for (name, loss) in [
        ("sluice-reconciler", "no rollout moves"),
        ("sluice-webhook", "sets cannot be edited, and their pods cannot be created"),
        ("sluice-syncer", "certificates are not renewed"),
    ] {
        checks.push(service(&system, name, loss).await?);
    }
    checks.push(leader(&system).await?);
    checks.push(architectures::check(&system).await?);
    checks.push(configuration(
        "mutating webhooks",
        mutating.as_ref().map(|all| all.iter().map(|e| &e.client_config)),
    ));
    checks.push(configuration(
        "validating webhooks",
        validating.as_ref().map(|all| all.iter().map(|e| &e.client_config)),
    ));
    checks.push(admission(cluster).await?);
    for namespace in holding {
        checks.extend(
            mutating.as_deref().and_then(|entries| coverage(entries, namespace, written.contains(namespace))),
        );
        checks.push(agents_bundle(&cluster.within(namespace)).await?);
    }
    Ok(checks)
}

async fn service(system: &Cluster, name: &str, loss: &str) -> Result<Check> {
    let namespace = &system.namespace;
    let deployment = match allowed(system.api::<Deployment>().get_opt(name).await)? {
        None => return Ok(Severity::Skipped.on(name, format!("you may not read Deployments in {namespace}"))),
        Some(None) => {
            let message =
                format!("not in {namespace}, so {loss}: install its chart, or give --sluice-namespace");
            return Ok(Severity::Problem.on(name, message));
        }
        Some(Some(deployment)) => deployment,
    };
    let wanted = deployment.spec.and_then(|spec| spec.replicas).unwrap_or(1);
    let ready = deployment.status.and_then(|status| status.ready_replicas).unwrap_or(0);
    let tally = format!("{ready} of {wanted} replicas are ready");
    Ok(match ready {
        0 => Severity::Problem
            .on(name, format!("{tally}, so {loss}: kubectl describe deployment {name} -n {namespace}")),
        _ if ready < wanted => Severity::Warning.on(name, tally),
        _ => Severity::Ok.on(name, tally),
    })
}

async fn leader(system: &Cluster) -> Result<Check> {
    let Some(lease) = allowed(system.api::<Lease>().get_opt(sluice_api::names::RECONCILER).await)? else {
        return Ok(Severity::Skipped.on("leader", format!("you may not read Leases in {}", system.namespace)));
    };
    let lease = lease.and_then(|lease| lease.spec).unwrap_or_default();
    let age = lease.renew_time.map(|time| Timestamp::now().duration_since(time.0).as_secs());
    // A minute allows for this machine's clock.
    let is_held = age.is_some_and(|age| age < i64::from(lease.lease_duration_seconds.unwrap_or(0)) + 60);
    Ok(match lease.holder_identity.filter(|holder| is_held && !holder.is_empty()) {
        Some(holder) => Severity::Ok.on("leader", holder),
        None => Severity::Problem
            .on("leader", "no reconciler holds the lease, so no rollout moves: look at its log"),
    })
}

fn configuration<'a>(subject: &str, entries: Option<impl Iterator<Item = &'a WebhookClientConfig>>) -> Check {
    let Some(entries) = entries else {
        return Severity::Skipped.on(subject, "you may not read webhook configurations");
    };
    let bundle = |entry: &WebhookClientConfig| {
        certificates::bundle(subject, entry.ca_bundle.as_ref().map_or(&[], |pem| &pem.0), Timestamp::now())
    };
    entries
        .map(bundle)
        .max_by_key(|check| (check.verdict == Severity::Problem, check.verdict == Severity::Warning))
        .unwrap_or_else(|| {
            Severity::Problem.on(
                subject,
                format!("{CONFIGURATION} is missing: the syncer creates it once the webhook is installed"),
            )
        })
}

fn coverage(entries: &[MutatingWebhook], namespace: &str, has_written: bool) -> Option<Check> {
    let label = |key: &str| (key == "kubernetes.io/metadata.name").then_some(namespace);
    let is_sent = |name: &str| {
        let entry = entries.iter().find(|entry| entry.name == format!("{name}.pods.sluice.dev"));
        entry.is_some_and(|entry| {
            entry.namespace_selector.as_ref().is_none_or(|only| selector::matches_by(only, label))
        })
    };
    let subject = format!("namespace {namespace}");
    let may_fail_open = !has_written || namespace == "kube-system";
    Some(
        match (
            is_sent("selected") || is_sent("mixed") || (may_fail_open && is_sent("other")),
            is_sent("other"),
        ) {
            _ if entries.is_empty() => return None,
            (true, _) => Severity::Ok.on(subject, "its pods are sent to the webhook"),
            (_, true) => Severity::Warning.on(
                subject,
                "the syncer has not seen its sets, so pods start without files if the webhook is down",
            ),
            _ => Severity::Problem
                .on(subject, "it is excluded, so no pod is injected: see the syncer's excludedNamespaces"),
        },
    )
}

/// Has the API server send the webhook a set that only the webhook refuses.
async fn admission(cluster: &Cluster) -> Result<Check> {
    let probe: ConfigMapSet = serde_json::from_value(json!({
        "metadata": {"generateName": "doctor-"},
        "spec": {
            "selector": {"matchLabels": {"sluice.dev/doctor": "probe"}},
            "data": {"probe": ""},
            "containers": [{"name": "probe", "mountPath": "not-absolute"}],
        },
    }))?;
    let subject = "admission";
    Ok(match cluster.api().create(&PostParams { dry_run: true, ..PostParams::default() }, &probe).await {
        Ok(_) => Severity::Problem
            .on(subject, "an invalid set passed a dry run, so the webhook is not being asked"),
        Err(kube::Error::Api(status)) if status.message.contains("spec.containers[0].mountPath") => {
            Severity::Ok.on(subject, "the API server reaches the webhook and trusts its certificate")
        }
        Err(kube::Error::Api(status)) if status.message.contains("failed calling webhook") => {
            Severity::Problem.on(subject, status.message)
        }
        Err(kube::Error::Api(status))
            if status.is_forbidden() && status.message.contains("cannot create") =>
        {
            Severity::Skipped
                .on(subject, format!("you may not create sets in {}, even as a dry run", cluster.namespace))
        }
        Err(kube::Error::Api(status)) => {
            Severity::Skipped.on(subject, format!("the dry run was refused: {}", status.message))
        }
        Err(error) => return Err(error.into()),
    })
}

async fn agents_bundle(cluster: &Cluster) -> Result<Check> {
    let subject = format!("{}/{}", cluster.namespace, names::CA_BUNDLE);
    Ok(match allowed(cluster.api::<ConfigMap>().get_opt(names::CA_BUNDLE).await)? {
        None => Severity::Skipped.on(subject, "you may not read ConfigMaps"),
        Some(None) => Severity::Problem
            .on(subject, "it is missing, so agents cannot trust the hub: look at the syncer's log"),
        Some(Some(bundle)) => {
            let pem = bundle.data.and_then(|mut data| data.remove(names::CA_BUNDLE_KEY)).unwrap_or_default();
            certificates::bundle(&subject, pem.as_bytes(), Timestamp::now())
        }
    })
}
