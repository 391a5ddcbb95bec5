//! Requests and limits of the injected containers. Files in a memory-backed volume count against the
//! container that wrote them, so the memory limit grows with the number of directories. They must also leave the
//! pod in its QoS class, and pass whatever its own containers pass.

use k8s_openapi::api::core::v1::{LimitRangeItem, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::pod::model::Pod;

type List = Option<std::collections::BTreeMap<String, Quantity>>;

/// The files in use, those being swapped in and the last accepted ones, at 2 MiB each, and their pages'
/// slack.
const MIB_PER_DIRECTORY: u64 = 8;
const MIB_FOR_COMMANDS: u64 = 192;

/// What a Guaranteed pod reserves for the agent, in cores: its usual request is too little as a limit, and its
/// usual limit too much to reserve.
const GUARANTEED_CPU: f64 = 0.1;
/// The resources that decide a QoS class, and how many of their smallest units make one.
const RESOURCES: [(&str, f64); 2] = [("cpu", 1000.0), ("memory", 1.0)];

fn amount(list: &List, name: &str) -> Option<f64> {
    sluice_api::quantity::parse(&list.as_ref()?.get(name)?.0).filter(|amount| *amount > 0.0)
}

/// `standard` as it suits the pod and its namespace's LimitRanges.
pub fn fitted(
    mut standard: ResourceRequirements,
    pod: &Pod,
    ranges: &[LimitRangeItem],
) -> ResourceRequirements {
    let none = ResourceRequirements::default();
    let own = || pod.containers().map(|container| container.resources.as_ref().unwrap_or(&none));
    let has_any = |it: &ResourceRequirements| {
        RESOURCES.iter().any(|(name, _)| amount(&it.requests, name).or(amount(&it.limits, name)).is_some())
    };
    // With none of their own they share the pod's, or keep it BestEffort.
    if pod.spec.resources.as_ref().is_some_and(has_any) || !own().any(has_any) {
        return none;
    }
    let is_fixed = |it: &ResourceRequirements, name| {
        amount(&it.limits, name)
            .is_some_and(|limit| amount(&it.requests, name).is_none_or(|request| request == limit))
    };
    let is_guaranteed = own().all(|it| RESOURCES.iter().all(|(name, _)| is_fixed(it, name)));
    for (name, units) in RESOURCES {
        let bounds = |kind: &'static str, of: fn(&LimitRangeItem) -> &List| {
            ranges
                .iter()
                .filter(move |range| range.type_ == kind)
                .filter_map(move |range| amount(of(range), name))
        };
        let (mut request, mut limit) = (amount(&standard.requests, name), amount(&standard.limits, name));
        limit = limit.or_else(|| bounds("Container", |it| &it.default).next());
        if is_guaranteed {
            limit = match name {
                "cpu" => Some(limit.unwrap_or(f64::MAX).min(GUARANTEED_CPU).max(request.unwrap_or(0.0))),
                _ => limit.or(request),
            };
        }
        let running = pod.containers().filter(|it| {
            it.restart_policy.is_some() || pod.spec.containers.iter().any(|main| main.name == it.name)
        });
        let taken: f64 = running.filter_map(|it| amount(&it.resources.as_ref()?.limits, name)).sum();
        let left = bounds("Pod", |it| &it.max).map(|max| max - taken).filter(|left| *left > 0.0);
        let highest = bounds("Container", |it| &it.max).chain(left).reduce(f64::min);
        let lowest = bounds("Container", |it| &it.min).fold(0.0, f64::max);
        limit = [limit, highest].into_iter().flatten().reduce(f64::min).map(|limit| limit.max(lowest));
        let ratios = bounds("Container", |it| &it.max_limit_request_ratio)
            .chain(bounds("Pod", |it| &it.max_limit_request_ratio));
        let ratio = ratios.fold(if is_guaranteed { 1.0 } else { f64::INFINITY }, f64::min);
        let least = limit.map_or(lowest, |limit| lowest.max(limit / ratio));
        request =
            Some(request.unwrap_or(0.0).max(least).min(limit.unwrap_or(f64::MAX))).filter(|it| *it > 0.0);
        for (list, wanted) in [(&mut standard.requests, request), (&mut standard.limits, limit)] {
            if let Some(wanted) = wanted.filter(|wanted| Some(*wanted) != amount(list, name)) {
                let (count, suffix) = ((wanted * units - 1e-6).ceil(), if units > 1.0 { "m" } else { "" });
                list.get_or_insert_default().insert(name.into(), Quantity(format!("{count}{suffix}")));
            }
        }
    }
    standard
}

pub fn with_room_for(directories: usize, base: &ResourceRequirements) -> ResourceRequirements {
    raised(base, MIB_PER_DIRECTORY * directories as u64)
}

/// A runner's. A checker loads what its program does, so it needs no more than the program's `own` limit.
pub fn for_commands(base: &ResourceRequirements, own: Option<&ResourceRequirements>) -> ResourceRequirements {
    let limit = |it: &ResourceRequirements| mebibytes(&it.limits.as_ref()?.get("memory")?.0);
    let beyond = own.and_then(limit).zip(limit(base)).map(|(own, base)| own.saturating_sub(base));
    raised(base, beyond.unwrap_or(u64::MAX).min(MIB_FOR_COMMANDS))
}

fn raised(base: &ResourceRequirements, more: u64) -> ResourceRequirements {
    let mut resources = base.clone();
    if let Some(limit) = resources.limits.as_mut().and_then(|limits| limits.get_mut("memory"))
        && let Some(base) = mebibytes(&limit.0)
    {
        let raised = Quantity(format!("{}Mi", base.saturating_add(more)));
        // A request that equals its limit is there to keep pods in the class Guaranteed.
        let request = resources.requests.as_mut().and_then(|requests| requests.get_mut("memory"));
        if let Some(request) = request.filter(|request| *request == limit) {
            request.clone_from(&raised);
        }
        *limit = raised;
    }
    resources
}

/// Rounded up.
fn mebibytes(quantity: &str) -> Option<u64> {
    Some((sluice_api::quantity::parse(quantity)? / 1_048_576.0).ceil() as u64)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn memory_limit_grows_with_directories_and_an_equal_request_follows() {
        let cases = [
            (["8Mi", "64Mi"], ["8Mi", "80Mi"]),
            (["0.5Gi", "0.5Gi"], ["528Mi", "528Mi"]),
            (["1M", "100M"], ["1M", "112Mi"]),
            (["1M", "1e8"], ["1M", "112Mi"]),
            (["1M", "1Ti"], ["1M", "1048592Mi"]),
        ];
        let resources = |[request, limit]: [&str; 2]| -> ResourceRequirements {
            from_value(json!({"requests": {"memory": request}, "limits": {"memory": limit}})).unwrap()
        };
        for (base, expected) in cases {
            assert_eq!(with_room_for(2, &resources(base)), resources(expected));
        }
    }

    #[test]
    fn resources_keep_the_class_and_stay_within_every_range() {
        let both = |[a, b, c, d]: [&str; 4]| json!({"requests": {"cpu": a, "memory": b}, "limits": {"cpu": c, "memory": d}});
        let standard = ["5m", "8Mi", "500m", "64Mi"];
        let (burstable, guaranteed) = (both(["1", "1Gi", "2", "1Gi"]), both(["1", "1Gi", "1000m", "1Gi"]));
        let range = |kind, field: &str, cpu| json!([{"type": kind, field: {"cpu": cpu}}]);
        let cases = [
            (json!({}), json!(null), json!([]), json!({})),
            (burstable.clone(), json!({"limits": {"cpu": "2"}}), json!([]), json!({})),
            (burstable.clone(), json!(null), json!([]), both(standard)),
            (guaranteed.clone(), json!(null), json!([]), both(["100m", "67108864", "100m", "64Mi"])),
            (
                guaranteed,
                json!(null),
                range("Container", "min", "600m"),
                both(["600m", "67108864", "600m", "64Mi"]),
            ),
            (
                burstable.clone(),
                json!(null),
                range("Container", "min", "50m"),
                both(["50m", "8Mi", "500m", "64Mi"]),
            ),
            (
                burstable.clone(),
                json!(null),
                range("Container", "max", "300m"),
                both(["5m", "8Mi", "300m", "64Mi"]),
            ),
            (
                burstable.clone(),
                json!(null),
                range("Container", "maxLimitRequestRatio", "3"),
                both(["167m", "8Mi", "500m", "64Mi"]),
            ),
            (burstable, json!(null), range("Pod", "max", "2200m"), both(["5m", "8Mi", "200m", "64Mi"])),
        ];
        for (own, of_pod, ranges, expected) in cases {
            let spec = json!({"resources": of_pod, "containers": [{"name": "main", "resources": own}]});
            let pod = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
            let got = fitted(
                from_value(both(standard)).unwrap(),
                &pod,
                &from_value::<Vec<_>>(ranges.clone()).unwrap(),
            );
            assert_eq!(json!(got), expected, "{spec} {ranges}");
        }
    }
}
