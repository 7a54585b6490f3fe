//! Taking a finding's next steps, as they are written.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Cluster, Finding, Job, Watchdog, finding::Step, wait_for};

impl Cluster {
    /// Runs the steps that only look. Each must succeed.
    #[track_caller]
    pub fn look_into(&self, finding: &Finding) {
        assert!(finding.steps.iter().map(|step| &step.command).eq(&finding.next_steps));
        assert!(finding.steps_to("look").count() > 0, "{finding:#?}");
        for step in finding.steps_to("look") {
            assert_eq!(step.effect, None);
            self.take(step);
        }
    }

    /// Runs all the steps. Those that mend must be these subcommands, such as `job scale`.
    #[track_caller]
    pub fn follow(&self, finding: &Finding, mends: &[&str]) {
        let verb =
            |step: &Step| step.command.split(' ').skip(1).take(2).collect::<Vec<_>>().join(" ");
        assert_eq!(finding.steps_to("mend").map(verb).collect::<Vec<_>>(), mends, "{finding:#?}");
        self.look_into(finding);
        for step in finding.steps_to("mend") {
            assert!(step.effect.is_some(), "{step:?}");
            self.take(step);
        }
    }

    #[track_caller]
    fn take(&self, Step { command, .. }: &Step) {
        let words = shlex::split(command.strip_prefix("nomad ").unwrap()).unwrap();
        self.cli(&words.iter().map(String::as_str).collect::<Vec<_>>());
    }

    /// Waits until `count` allocations run their task `app`, with no deployment under way.
    #[track_caller]
    pub fn wait_until_serving(&self, job: &Job, count: usize) {
        let is_deploying = |it: &Value| matches!(it["Status"].as_str(), Some("running" | "paused"));
        let serves = |it: &Value| {
            it["DesiredStatus"] == "run" && it["TaskStates"]["app"]["State"] == "running"
        };
        // Its deployment, if it has one, exists by then.
        self.wait_for_allocations(job, count, serves);
        wait_for(
            "no deployment",
            || self.api.get(&job.path("/deployment")),
            |it| !is_deploying(it),
        );
        self.wait_for_allocations(job, count, serves);
    }
}

impl Finding {
    fn steps_to(&self, kind: &str) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.kind == kind)
    }
}

impl Watchdog {
    /// Every transition so far.
    pub fn printed(&self) -> Vec<Finding> {
        self.process().stdout().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// After `mend`, the job must serve with `count` allocations and be left with no standing
    /// finding. No finding that was not open before may appear, however briefly.
    #[track_caller]
    pub fn expect_mended(&self, nomad: &Cluster, job: &Job, count: usize, mend: impl FnOnce()) {
        let ids = || self.open_findings().into_iter().map(|finding| finding.id);
        let (open, printed_before): (BTreeSet<_>, _) = (ids().collect(), self.printed().len());
        mend();
        nomad.wait_until_serving(job, count);
        self.wait_until_well(job);
        let mut new = self.printed().split_off(printed_before);
        new.retain(|finding| finding.job.is_some() && !open.contains(&finding.id));
        assert!(new.is_empty(), "mending opened {new:#?}");
    }

    /// Findings about events end only once `event_quiet` has passed.
    #[track_caller]
    pub fn wait_until_well(&self, job: &Job) {
        let stands =
            |it: &Finding| it.job.as_ref() == Some(&job.id) && !it.rule.starts_with("unexpected");
        wait_for("its findings to resolve", || self.open_findings(), |all| !all.iter().any(stands));
    }

    /// Waits for an open finding of this kind whose summary holds `text`.
    #[track_caller]
    pub fn wait_to_say(&self, kind: &str, text: &str) -> Finding {
        let wanted = |it: &Finding| it.kind() == kind && it.summary.contains(text);
        let what = format!("{kind} to say {text:?}");
        let open = wait_for(&what, || self.open_findings(), |all| all.iter().any(wanted));
        open.into_iter().find(wanted).unwrap()
    }
}
