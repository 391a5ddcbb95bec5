//! What counts as proof of a reload, and hooks that need a password.

use sluice_api::condition::{Kind, Reason};
use sluice_tests::*;

#[test]
fn answer_that_the_old_files_would_give_too_is_no_proof() {
    let ns = Namespace::new("stale-version");
    ns.apply(config_map("web", json!({"other": "1"})));
    let verify = json!({"httpGet": {"port": 8080, "path": "/config"}, "bodyContains": "{{customVersion}}"});
    let spec = json!({"customVersion": "v1", "dataFrom": [{"configMapRef": {"name": "web"}}], "effectPolicy": {"verify": verify}});
    let warnings = ns.apply(Set::manifest("web", spec)).warnings.concat();
    assert!(warnings.contains("an edit of a source keeps customVersion"), "{warnings}");
    let set = ns.set("web");
    set.wait_in_force();
    ns.deploy(&App::new("web", 1).serving("/etc/app"));

    ns.apply(config_map("web", json!({"other": "2"})));
    set.wait("status doubts the edit", |it| it.is(Kind::Ready) && message(it).contains("it is not verified"));
    assert!(!set.reports()[0].verified);
    set.patch(json!({"customVersion": "v2", "data": {"config": "v2"}}));
    assert!(!message(&set.wait_ready(1)).contains("not verified"));
    assert!(set.reports()[0].verified);
}

#[test]
fn hook_posts_its_body_with_a_password_that_only_a_secret_has_and_a_metric_judges_it() {
    let ns = Namespace::new("password-hook");
    let header = json!({"name": "Authorization", "value": "Basic", "valueFrom": {"secretKeyRef": {"name": "login", "key": "token"}}});
    let policy = json!({
        "type": "PostHook",
        "postHook": {"httpPost": {"port": 8080, "path": "/cgi-bin/reload", "body": "to {{customVersion}}", "httpHeaders": [header]}},
        "verify": {"metric": {"port": 8080, "name": "reloads_total", "must": "Rise"}, "timeoutSeconds": 1},
    });
    let set = ns.create_set("web", json!({"effectPolicy": policy}));
    let reload = "#!/bin/sh\ncat >>/tmp/posts; echo >>/tmp/posts\n\
        grep -q bad /etc/app/config || echo reloads_total $(wc -l </tmp/posts) >/tmp/metrics\nprintf 'Status: 200 OK\\r\\n\\r\\n'";
    let script = "mkdir /tmp/cgi-bin; echo \"$RELOAD\" >/tmp/cgi-bin/reload; chmod +x /tmp/cgi-bin/reload; \
        echo reloads_total 0 >/tmp/metrics; echo /cgi-bin:admin:sesame >/etc/httpd.conf; httpd -f -p 8080 -h /tmp";
    let app = App::new("web", 1)
        .serving("/tmp")
        .script(script)
        .container(json!({"env": [{"name": "RELOAD", "value": reload}]}));
    let pod = ns.deploy(&app).remove(0);

    set.patch(json!({"customVersion": "v2"}));
    set.wait("the pod waits for the Secret", |status| {
        message(status).contains("Secret login does not exist")
    });
    let token = "YWRtaW46c2VzYW1l";
    ns.apply(secret("login", json!({"token": format!("{token}\n")})));
    set.wait_ready(1);
    assert_eq!((pod.read("/tmp/posts").as_deref(), set.reports()[0].verified), (Some("to v2\n"), true));

    set.patch(json!({"data": {"config": "bad"}}));
    assert!(
        message(&set.wait_reason(Reason::Refused)).contains("the metric reloads_total has not risen from 1")
    );
    let everything =
        json!([set.get(), set.reports(), ns.events(), ns.pod(pod.name()), pod.logs("sluice-agent")]);
    assert!(!everything.to_string().contains(token));
}
