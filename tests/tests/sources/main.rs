//! Files from the ConfigMaps and Secrets that a team already has.

mod edits;
mod faults;
mod restore;
mod secrets;

use base64::prelude::{BASE64_STANDARD, Engine};
use sluice_api::ConfigMapSetStatus;
use sluice_api::condition::Kind;
use sluice_tests::*;

fn secret(name: &str, key: &str, value: &str) -> Value {
    let data = json!({key: BASE64_STANDARD.encode(value)});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
}

/// Waits until a revision other than that of `before` is current on every pod.
#[track_caller]
fn next_rollout(set: &Set, before: &ConfigMapSetStatus) -> ConfigMapSetStatus {
    set.wait("another revision has rolled out", |status| {
        status.is(Kind::Ready) && status.current_revision != before.current_revision
    })
}

/// A hook that succeeds unless the file `config` says `bad`, and answers with every file of the set.
fn picky(replicas: usize) -> App {
    App::new("web", replicas).script(
        r#"mkdir -p /tmp/www/cgi-bin; cat >/tmp/www/cgi-bin/reload <<'END'
#!/bin/sh
grep -q bad /etc/app/config && echo 'HTTP/1.0 500 Bad' || echo 'HTTP/1.0 200 OK'
echo; cat /etc/app/*
END
chmod +x /tmp/www/cgi-bin/reload; httpd -f -p 8080 -h /tmp/www"#,
    )
}

fn reload_hook() -> Value {
    json!({"type": "PostHook", "postHook": {"httpGet": {"port": 8080, "path": "/cgi-bin/reload"}}})
}
