//! Expectations about all findings at once, so that a false alarm fails a test as a miss does.
//!
//! A finding is written as its [`Finding::kind`] and its job, or else its node:
//! `job_degraded/below_count shop`.

use nix::sys::signal::Signal;

use super::{Finding, Watchdog, WatchdogCommand, wait_for};

impl Watchdog {
    /// Waits until these and no others are open, and returns them in this order.
    #[track_caller]
    pub fn wait_for_exactly<const N: usize>(&self, expected: [&str; N]) -> [Finding; N] {
        let what = format!("exactly {expected:?}");
        let open = wait_for(&what, || self.open_findings(), |open| pick(open, expected).is_some());
        pick(&open, expected).unwrap()
    }

    /// Waits until it has printed the resolution of `finding`, and returns how that ended.
    #[track_caller]
    pub fn wait_for_resolution(&self, finding: &Finding) -> String {
        let what = format!("{} to resolve", finding.label());
        let seen = || (self.resolution_of(finding), self.open_findings());
        wait_for(&what, seen, |(resolution, _)| resolution.is_some()).0.unwrap()
    }

    /// How `finding` first ended, however briefly. An earlier occurrence under its ID does not count.
    pub fn resolution_of(&self, finding: &Finding) -> Option<String> {
        let same = self.printed().into_iter().filter(|it| it.id == finding.id);
        same.filter(|it| it.resolved_at >= Some(finding.started_at)).find_map(|it| it.resolution)
    }

    /// Stops it, and fails if it printed a finding, however briefly open, about any of these.
    #[track_caller]
    pub fn expect_never_reported(self, jobs_or_nodes: &[&str]) {
        let output = self.stop_with(Signal::SIGTERM).stdout;
        assert!(!output.is_empty(), "it printed no findings at all");
        for line in output.lines() {
            let finding: Finding = serde_json::from_str(line).unwrap();
            let subject = finding.job_or_node().unwrap_or_default();
            assert!(!jobs_or_nodes.contains(&subject), "false alarm: {finding:#?}");
        }
    }
}

impl WatchdogCommand {
    /// Fails unless a cold start finds these and no others, and returns them in this order.
    #[track_caller]
    pub fn check_finds_exactly<const N: usize>(&self, expected: [&str; N]) -> [Finding; N] {
        let found = self.check_findings();
        let Some(picked) = pick(&found, expected) else {
            panic!("expected check to find exactly {expected:?}, not {found:#?}");
        };
        picked
    }

    /// For trouble that a cold start dates later than a watch does. One look may find it and the
    /// next not, since a client that registers again makes it new.
    #[track_caller]
    pub fn wait_for_check_to_find<const N: usize>(&self, expected: [&str; N]) -> [Finding; N] {
        let what = format!("check to find exactly {expected:?}");
        let found = wait_for(&what, || self.check_findings(), |all| pick(all, expected).is_some());
        pick(&found, expected).unwrap()
    }
}

impl Finding {
    #[track_caller]
    pub fn expect_to_say(&self, text: &str) {
        assert!(self.summary.contains(text), "expected {text:?} in the summary of {self:#?}");
    }

    fn job_or_node(&self) -> Option<&str> {
        self.job.as_deref().or(self.node.as_deref())
    }

    fn label(&self) -> String {
        self.job_or_node().map_or(self.kind(), |subject| format!("{} {subject}", self.kind()))
    }
}

fn pick<const N: usize>(findings: &[Finding], expected: [&str; N]) -> Option<[Finding; N]> {
    let find = |label: &&str| findings.iter().find(|finding| finding.label() == *label).cloned();
    let picked: Vec<_> = expected.iter().filter_map(find).collect();
    picked.try_into().ok().filter(|_| findings.len() == N)
}
