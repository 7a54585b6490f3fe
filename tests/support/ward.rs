//! Remediation scenarios that share a cluster, each in a namespace with a watchdog of its own.

use std::{fs, path::PathBuf, sync::Mutex, thread, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Cluster, Job, Tap, Watchdog, WatchdogCommand, repository, wait_for};

const THRESHOLDS: &str = "[thresholds]
    deployment_grace = '2s'
    deployment_quiet = '5s'
    deployment_waiting = '3s'
    job_degraded = '2s'
    node_ineligible = '2s'";

pub struct Ward<'a> {
    pub nomad: &'a Cluster,
    /// Not yet submitted.
    pub shop: Job,
    /// New allocations of `shop` do not start while this file exists.
    pub gate: PathBuf,
    pub tap: Tap,
    version: &'static str,
}

type Scenario = fn(&Ward);

/// Runs the scenarios side by side. Each has a name, for its namespace and its thread.
pub fn in_wards(nomad: &Cluster, version: &'static str, scenarios: &[(&str, Scenario)]) {
    // Their deadlines are seconds long, and Nomad misses them when too many tasks start at once.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    thread::scope(|scope| {
        for &(name, scenario) in scenarios {
            let run = move || scenario(&Ward::new(nomad, version, name));
            thread::Builder::new().name(name.into()).spawn_scoped(scope, run).unwrap();
        }
    });
}

impl<'a> Ward<'a> {
    pub fn new(nomad: &'a Cluster, version: &'static str, name: &str) -> Self {
        nomad.create_namespace(name);
        let gate = nomad.path(&format!("gate.{name}"));
        let shop =
            Job::from_file("mendable", "shop").in_namespace(name).with("gate_file", gate.display());
        Self { nomad, shop, gate, tap: Tap::before(nomad.url()), version }
    }

    /// Enforcing, with the shipped policy for this Nomad and `extra` keys of `[remediation]`.
    pub fn enforcing(&self, extra: &str) -> WatchdogCommand {
        self.command("enforce", &[self.policy()], extra)
    }

    /// For a cluster without ACLs. It mends nothing.
    pub fn observing(&self) -> WatchdogCommand {
        let command = self.nomad.watchdog().flag("--namespace", &self.shop.namespace);
        command.config(THRESHOLDS).config("job_down = '5s'")
    }

    pub fn policy(&self) -> &'static str {
        if self.version == "1.7.7" { "remediation-older-nomad" } else { "remediation" }
    }

    /// With a token that has these policies from `deploy/`, and no others.
    pub fn command(&self, mode: &str, policies: &[&str], extra: &str) -> WatchdogCommand {
        for name in policies {
            let file = repository().join(format!("deploy/{name}.policy.hcl"));
            let policy = json!({"Name": name, "Rules": fs::read_to_string(file).unwrap()});
            self.nomad.api.put(&format!("/v1/acl/policy/{name}"), &policy);
        }
        let token =
            self.nomad.api.put("/v1/acl/token", &json!({"Type": "client", "Policies": policies}));
        let namespace = &self.shop.namespace;
        WatchdogCommand::new(&self.tap.url())
            .env("NOMAD_TOKEN", token["SecretID"].as_str().unwrap())
            .flag("--namespace", namespace)
            .flag("--state-dir", self.nomad.path(&format!("state.{namespace}")))
            .config(THRESHOLDS)
            .config(&format!("[remediation]\nmode = '{mode}'\njobs = ['{namespace}/*']\n{extra}"))
    }

    pub fn close_gate(&self) {
        fs::write(&self.gate, "").unwrap();
    }

    pub fn open_gate(&self) {
        fs::remove_file(&self.gate).unwrap();
    }

    /// The quickest trouble that has a remedy, `fail_unplaced`. Returns the deployment.
    pub fn submit_unplaceable(&self) -> Value {
        self.nomad.deploy(&self.shop);
        let version = self.nomad.api.get(&self.shop.path(""))["Version"].as_u64().unwrap() + 1;
        self.nomad.submit(&self.shop.with("release", 2).with("datacenter", "nowhere"));
        // By now a watchdog may have failed it, and Nomad begun another to roll it back.
        let all = || self.nomad.api.list(&self.shop.path("/deployments"));
        let own = || all().into_iter().find(|it| it["JobVersion"] == version);
        wait_for("the deployment to begin", own, Option::is_some).unwrap()
    }

    /// Marking a wedged canary healthy gets it promoted, and the rollout then sticks again.
    pub fn make_overdue(&self) {
        let deployment = self.nomad.wedge(&self.shop, &self.gate);
        let progress = &deployment["TaskGroups"]["web"];
        let deadline: Timestamp = progress["RequireProgressBy"].as_str().unwrap().parse().unwrap();
        let spared_at = deadline + Duration::from_secs(2);
        wait_for("Nomad to let the deadline pass", Timestamp::now, |now| *now > spared_at);
        let canaries = &progress["PlacedCanaries"];
        self.by_hand("allocation-health", &deployment, json!({"HealthyAllocationIDs": canaries}));
        self.nomad.wait_for_deployment(&self.shop, "be promoted", |deployment| {
            deployment["TaskGroups"]["web"]["Promoted"] == true
        });
    }

    /// Returns the deployment, which has missed its automatic promotion.
    pub fn pause_with_a_healthy_canary(&self) -> Value {
        let Self { nomad, shop, .. } = self;
        let has_one = |counter: &str| {
            nomad.wait_for_deployment(shop, counter, |it| it["TaskGroups"]["web"][counter] == 1)
        };
        nomad.deploy(shop);
        self.close_gate();
        nomad.submit(&shop.with("release", 2).with("canary", 1));
        self.by_hand("pause", &has_one("PlacedAllocs"), json!({"Pause": true}));
        self.open_gate();
        has_one("HealthyAllocs")
    }

    /// `shop` must be whole again, and the watchdog may have reported nothing but these rules.
    #[track_caller]
    pub fn expect_remedied(&self, watchdog: &Watchdog, rules: &[&str]) {
        self.nomad.wait_until_serving(&self.shop, 2);
        watchdog.wait_until_well(&self.shop);
        let mut others = watchdog.printed();
        others.retain(|finding| !rules.contains(&&*finding.rule));
        assert!(others.is_empty(), "{others:#?}");
    }

    /// Does `verb` to the deployment as a person would.
    pub fn by_hand(&self, verb: &str, deployment: &Value, mut body: Value) {
        let id = deployment["ID"].as_str().unwrap();
        body["DeploymentID"] = id.into();
        self.nomad.api.put(&self.path(&format!("deployment/{verb}/{id}")), &body);
    }

    pub fn status_of(&self, deployment: &Value) -> Value {
        let path = self.path(&format!("deployment/{}", deployment["ID"].as_str().unwrap()));
        self.nomad.api.get(&path)["Status"].clone()
    }

    /// The allocations of `job` that run and are meant to.
    pub fn running(&self, job: &Job) -> Vec<Value> {
        let mut allocations = self.nomad.api.list(&job.path("/allocations"));
        allocations.retain(|it| it["ClientStatus"] == "running" && it["DesiredStatus"] == "run");
        allocations
    }

    /// Makes each running allocation of `shop` that is `chosen` fail.
    pub fn kill(&self, chosen: impl Fn(&Value) -> bool) {
        for allocation in self.running(&self.shop).into_iter().filter(chosen) {
            let id = allocation["ID"].as_str().unwrap();
            let signal = json!({"Signal": "SIGKILL", "Task": "app"});
            self.nomad.api.put(&self.path(&format!("client/allocation/{id}/signal")), &signal);
            self.nomad.wait_for_allocations(&self.shop, 1, |it| {
                it["ID"] == id && it["ClientStatus"] == "failed"
            });
        }
    }

    pub fn set_eligibility(&self, eligibility: &str) {
        let path = format!("/v1/node/{}/eligibility", self.nomad.node_id(0));
        self.nomad.api.put(&path, &json!({"Eligibility": eligibility}));
    }

    pub fn path(&self, below_v1: &str) -> String {
        format!("/v1/{below_v1}?namespace={}", self.shop.namespace)
    }
}

impl Watchdog {
    /// A line for each decision, such as `promote attempted: asked Nomad to …`.
    pub fn trail(&self) -> Vec<String> {
        let status: Value = serde_json::from_str(&self.text_of("/api/v1/remediation")).unwrap();
        let line = |decision: &Value| {
            let [action, outcome, summary] =
                ["action", "outcome", "summary"].map(|key| decision[key].as_str().unwrap());
            format!("{action} {outcome}: {summary}")
        };
        status["trail"].as_array().unwrap().iter().map(line).collect()
    }

    /// Waits for a line of the [`trail`](Self::trail) that begins with `start` and holds `text`.
    #[track_caller]
    pub fn wait_to_decide(&self, start: &str, text: &str) {
        wait_for(
            &format!("{start:?} with {text:?} in the trail"),
            || (self.trail(), self.open_findings()),
            |(trail, _)| trail.iter().any(|line| line.starts_with(start) && line.contains(text)),
        );
    }
}
