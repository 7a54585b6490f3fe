//! The rest of `deploy/`: how the policies combine, the service job, and secrets in variables.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Cluster, Collector, Job, LATEST, Webhook, shipped_policy, wait_for};

#[test]
#[ignore = "needs Nomad"]
fn the_election_policy_adds_its_own_variables_and_takes_nothing_from_other_policies() {
    let nomad = Cluster::builder(LATEST).without_clients().acls().start();
    let shop = Job::service("shop").with("count", 0);
    nomad.submit(&shop);
    let named = r#"namespace "default" { capabilities = ["list-jobs", "read-job"] }"#;
    for (name, rules) in [
        ("election", shipped_policy("election")),
        ("read", shipped_policy("read")),
        ("remediation", shipped_policy("remediation")),
        ("named", named.to_owned()),
        (
            "narrowed",
            shipped_policy("election").replace(r#"namespace "*""#, r#"namespace "default""#),
        ),
    ] {
        nomad.api.put(&format!("/v1/acl/policy/{name}"), &json!({"Name": name, "Rules": rules}));
    }

    for (policies, may_read, may_scale) in [
        (["election", "read"], true, false),
        (["election", "remediation"], true, true),
        (["election", "named"], true, false),
        // Why the shipped rule is for "*".
        (["narrowed", "remediation"], false, false),
    ] {
        let token = json!({"Type": "client", "Policies": policies});
        let token = nomad.api.put("/v1/acl/token", &token);
        let may = |method, path: &str, body: Value| {
            let (client, request) = nomad.api.request(method, path).json(&body).build_split();
            let mut request = request.unwrap();
            let secret = token["SecretID"].as_str().unwrap().parse().unwrap();
            request.headers_mut().insert("X-Nomad-Token", secret);
            client.execute(request).unwrap().status().is_success()
        };
        let items = json!({"Items": {"key": "value"}});
        let scale = json!({"Count": 0, "Target": {"Group": "web"}});

        assert_eq!(may(Method::GET, &shop.path(""), Value::Null), may_read, "{policies:?}");
        assert_eq!(may(Method::PUT, &shop.path("/scale"), scale), may_scale, "{policies:?}");
        assert!(
            may(Method::PUT, "/v1/var/nomad-watchdog/main/ledger", items.clone()),
            "{policies:?}"
        );
        assert!(!may(Method::PUT, "/v1/var/nomad/jobs/shop", items), "{policies:?}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn the_service_job_becomes_healthy_and_takes_a_changed_secret_without_a_restart() {
    let nomad = Cluster::builder(LATEST).acls().start();
    let (old, new) = (Webhook::start(), Webhook::start());
    let config = "receivers = [{ name = 'a', kind = 'webhook', url.file = 'secrets/hook' }]";
    nomad.attach_policy("read");
    nomad.attach_policy("election");
    let collector = Collector::start();
    let environment = format!("OTEL_EXPORTER_OTLP_ENDPOINT={}", collector.url());
    nomad.configure_job(config, &[("hook", &old.url()), ("environment", &environment)]);
    let job = Job::shipped("service").with("count", 1);
    let shop = Job::service("shop");
    nomad.submit(&shop);
    let watchdog = nomad.install(&job).remove(0);
    nomad.wait_until_deployed(&job);
    collector.wait_for_calls(1);

    let read = |token| watchdog.request(Method::GET, "/api/v1/findings").bearer_auth(token).send();
    assert_eq!(read("reader").unwrap().status(), 401);
    let (hook, config) = (new.url(), format!("api.protect_reads = false\n{config}"));
    nomad.configure_job(
        &config,
        &[("hook", &hook), ("environment", &environment), ("read_token", "reader")],
    );
    watchdog.wait_for_metric("config_reloads_total{outcome=success}", 1.0);
    assert_eq!(["reader", ""].map(|token| read(token).unwrap().status()), [200, 401]);
    watchdog.wait_to_log("--protect-api");
    nomad.crash(&shop);

    assert_eq!(new.wait_to_hear("opened shop"), ["opened shop"]);
    assert_eq!(old.story(), [""; 0]);
    let allocations = nomad.api.list(&job.path("/allocations"));
    assert_eq!(allocations[0]["TaskStates"]["watchdog"]["Restarts"], 0);
    let halt = watchdog.request(Method::POST, "/api/v1/remediation/halt").json(&json!({}));
    assert_eq!(halt.send().unwrap().status(), 401);
}

#[test]
#[ignore = "needs Nomad"]
fn correcting_the_variable_mends_a_copy_that_is_restarting() {
    let nomad = Cluster::start(LATEST);
    let (job, webhook) = (Job::shipped("system"), Webhook::start());
    nomad.configure_job("unclosed = '", &[]);
    nomad.submit(&job);
    let task = || {
        nomad
            .api
            .list(&job.path("/allocations"))
            .pop()
            .map(|it| it["TaskStates"]["watchdog"].clone())
    };
    wait_for("a restart", task, |it| {
        it.as_ref().is_some_and(|task| task["Restarts"].as_u64() > Some(0))
    });

    // Tables that the job has keys of too, and a secret that no `-var` names.
    let config = "[api]\nhosts = ['w']\n[ha]\nshard = 'b'\n[nomad]\npage_size = 9\n\
                  [[receivers]]\nname = 'a'\nkind = 'webhook'\nurl.file = 'secrets/hook'";
    let config = format!("thresholds.job_down = '1s'\n{config}");
    nomad.configure_job(&config, &[("hook", &webhook.url()), ("environment", "A=\"unclosed")]);
    nomad.submit(&Job::from_file("pinned", "pinned").with("rack", "missing"));

    webhook.wait_to_hear("opened pinned");
    webhook.wait_for("firing", "watchdog_impaired/reload_rejected");
    assert_eq!(nomad.api.list(&job.path("/allocations")).len(), 1);
    // The docker driver deletes an image that has gone unused for three minutes.
    let restart = &nomad.api.get(&job.path(""))["TaskGroups"][0]["RestartPolicy"];
    assert!(restart["Mode"] == "delay" && restart["Interval"].as_u64().unwrap() <= 60_000_000_000);
}

/// Before 1.9.6, Nomad refuses a workload identity the event stream.
#[test]
#[ignore = "needs Nomad"]
fn on_1_7_the_system_job_works_with_an_ordinary_token_from_its_variable() {
    let nomad = Cluster::builder("1.7.7").acls().start();
    let webhook = Webhook::start();
    let rules = shipped_policy("read") + &shipped_policy("election");
    let token = nomad.create_token("watchdog", &rules);
    nomad.configure_job(&webhook.receiver_config(), &[("nomad_token", &token)]);
    let shop = Job::service("shop");
    nomad.deploy(&shop);
    let watchdog = nomad.install(&Job::shipped("system")).remove(0);
    watchdog.wait_until_ready();

    nomad.crash(&shop);
    assert_eq!(webhook.wait_to_hear("opened shop"), ["opened shop"]);
    assert_eq!(watchdog.metrics().sum("leader"), Some(1.0));
}

#[test]
#[ignore = "needs Nomad"]
fn both_jobs_give_each_driver_only_its_own_settings() {
    // With no client, nothing is pulled or run.
    let nomad = Cluster::builder(LATEST).without_clients().start();
    for file in ["system", "service"] {
        for (driver, present, absent) in
            [("docker", "image", "command"), ("exec", "command", "image")]
        {
            let mut job = Job::shipped(file).with("driver", driver).with("name", file);
            job.id = file.to_owned();
            nomad.submit(&job);
            let registered = nomad.api.get(&job.path(""));
            let config = &registered["TaskGroups"][0]["Tasks"][0]["Config"];
            assert!(config[present].is_string() && config.get(absent).is_none(), "{config}");
        }
    }
}
