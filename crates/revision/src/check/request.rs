//! The requests that an agent makes. None may leave its pod.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use sluice_api::spec::{Header, Http, SecretKeyRef};

use super::{Findings, names, quoted};

pub fn http(request: &Http, field: &str, found: &mut Findings) {
    address(request.host.as_deref(), &request.port, field, found);
    let path = &request.path;
    if !path.starts_with('/') {
        found.error(format!("{field}.path"), format!("{} must start with /, as in /reload", quoted(path)));
    } else if let Some(c) = path.chars().find(|c| !c.is_ascii_graphic() || "#<>`\"".contains(*c)) {
        found.error(
            format!("{field}.path"),
            format!("{c:?} cannot be in a request's path: percent-encode it"),
        );
    } else if path.len() > 8192 {
        found.error(format!("{field}.path"), format!("has {} characters, and the limit is 8192", path.len()));
    }
    for (index, Header { name, value, value_from }) in request.http_headers.iter().enumerate() {
        let field = format!("{field}.httpHeaders[{index}]");
        if name.is_empty()
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
        {
            found.error(
                format!("{field}.name"),
                format!("{} is not a header's name: write it like X-Token", quoted(name)),
            );
        } else if ["content-length", "transfer-encoding"].contains(&name.to_ascii_lowercase().as_str()) {
            found.error(format!("{field}.name"), "the agent sets this header: remove it");
        }
        if value.contains(|c: char| c.is_control() && c != '\t') {
            found.error(format!("{field}.value"), "must be one line, without control characters");
        }
        if let Some(SecretKeyRef { name, key }) = value_from.as_ref().map(|from| &from.secret_key_ref) {
            found.require(format!("{field}.valueFrom.secretKeyRef.name"), names::object(name));
            if key.is_empty() || !key.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
                let message = format!("{} is not a Secret's key: write it like password", quoted(key));
                found.error(format!("{field}.valueFrom.secretKeyRef.key"), message);
            }
        }
    }
}

pub fn address(host: Option<&str>, port: &IntOrString, field: &str, found: &mut Findings) {
    let is_own = |host: &&str| {
        matches!(*host, "" | "localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    if let Some(host) = host.filter(|host| !is_own(host)) {
        found.error(
            format!("{field}.host"),
            format!("a request can reach only its own pod, not {}: remove host, or use localhost. A virtual host goes in a Host header", quoted(host)),
        );
    }
    match port {
        IntOrString::Int(1..=65535) => {}
        IntOrString::Int(number) => {
            found.error(format!("{field}.port"), format!("is {number}, but must be from 1 to 65535"))
        }
        IntOrString::String(name) => found.require(format!("{field}.port"), names::port(name)),
    }
}
