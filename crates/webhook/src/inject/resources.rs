//! Requests and limits of the injected containers. Files in a memory-backed volume count against the
//! container that wrote them, so the memory limit grows with the number of directories.

use k8s_openapi::api::core::v1::ResourceRequirements;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// The files in use, those being swapped in and the last accepted ones, at 2 MiB each, and their pages'
/// slack.
const MIB_PER_DIRECTORY: u64 = 8;

pub fn with_room_for(directories: usize, base: &ResourceRequirements) -> ResourceRequirements {
    let mut resources = base.clone();
    if let Some(limit) = resources.limits.as_mut().and_then(|limits| limits.get_mut("memory"))
        && let Some(base) = mebibytes(&limit.0)
    {
        let raised = Quantity(format!("{}Mi", base.saturating_add(MIB_PER_DIRECTORY * directories as u64)));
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
}
