//! The ACL policies that one configuration needs, and no more.

use std::collections::{BTreeMap, BTreeSet};

use super::site::Site;
use crate::engine::Settings;
use crate::model::ActionKind;
use crate::store::HaSettings;

const READ: &str = include_str!("../../deploy/read.policy.hcl");
const ELECTION: &str = include_str!("../../deploy/election.policy.hcl");
const MAKE_ELIGIBLE: &str = include_str!("../../deploy/make-eligible.policy.hcl");

pub struct Policy {
    pub name: String,
    pub rules: String,
    /// For the plan.
    pub allows: String,
    /// Only some configurations need it.
    pub is_optional: bool,
}

/// Policies have no namespace, and all regions share them.
pub fn prefix(site: &Site) -> String {
    let namespace = Some(&*site.key.namespace).filter(|it| *it != "default");
    let region = Some(&*site.region).filter(|it| *it != "global");
    let parts = [Some(&*site.key.id), namespace, region].into_iter().flatten();
    parts.map(|it| it.replace(|it: char| !it.is_ascii_alphanumeric(), "-") + "-").collect()
}

pub fn needed(site: &Site, settings: &Settings, ha: &HaSettings) -> Vec<Policy> {
    let policy = |name: &str, rules: String, allows: String| Policy {
        name: prefix(site) + name,
        rules,
        allows,
        is_optional: !["read", "election"].contains(&name),
    };
    let own = format!("{}/*", ha.path);
    let mut all = vec![
        policy("read", READ.into(), "read jobs, nodes and the servers' health".into()),
        policy(
            "election",
            ELECTION.replace("nomad-watchdog/*", &own),
            format!("keep its lock, ledger and history in the variables {own}"),
        ),
    ];

    let mut grants = BTreeMap::<String, BTreeSet<&str>>::new();
    // Nomad's patterns have no `?`, and of two that overlap it uses only one.
    let mut grant = |pattern: String, capability| {
        let is_name = pattern.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        if !pattern.is_empty() && (is_name || pattern.contains(['*', '?'])) {
            grants
                .entry(if is_name { pattern } else { "*".into() })
                .or_default()
                .insert(capability);
        }
    };
    settings.evidence.namespaces().for_each(|it| grant(it, "read-logs"));
    for action in settings.remediation.writes() {
        let capability = match action {
            ActionKind::MakeEligible => continue,
            ActionKind::ReplaceCanary => "alloc-lifecycle",
            ActionKind::RestoreCount => "scale-job",
            _ if site.is_older_than([1, 11, 2]) => "submit-job",
            ActionKind::FailDeployment | ActionKind::FailUnplaced => "fail-deployment",
            ActionKind::Promote => "promote-deployment",
        };
        settings.remediation.namespaces().for_each(|it| grant(it, capability));
    }
    if !grants.is_empty() {
        let everywhere = grants.get("*").cloned().unwrap_or_default();
        let rule = |(namespace, own): (&String, &BTreeSet<&str>)| {
            let all = ["list-jobs", "read-job"].iter().chain(own.union(&everywhere));
            let capabilities = Vec::from_iter(all);
            format!("\nnamespace {namespace:?} {{\n  capabilities = {capabilities:?}\n}}\n")
        };
        let said = |(namespace, own): (&String, &BTreeSet<&str>)| {
            format!("{} in namespace {namespace}", Vec::from_iter(own.iter().copied()).join(", "))
        };
        let head = "# For evidence.logs and remediation. A rule that names a namespace replaces those for\n\
                    # \"*\" there, so it repeats them.\n";
        let rules = head.to_owned() + &String::from_iter(grants.iter().map(rule));
        all.push(policy("jobs", rules, Vec::from_iter(grants.iter().map(said)).join("; ")));
    }
    if settings.remediation.writes().any(|it| it == ActionKind::MakeEligible) {
        let allows = "make nodes eligible, and so also drain and purge them";
        all.push(policy("make-eligible", MAKE_ELIGIBLE.into(), allows.into()));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::model::JobKey;

    fn beyond_watching(version: [u32; 3], text: &str) -> Vec<Policy> {
        let site = Site { versions: vec![version], ..Site::assumed(JobKey::new("default", "w")) };
        let config = Config::from_text(text).unwrap();
        needed(&site, &config.engine(), &config.ha_if_enabled()).split_off(2)
    }

    #[test]
    fn only_what_can_be_done_is_allowed() {
        let mend = |more| format!("[remediation]\nmode = 'enforce'\n{more}");
        for (version, text, expected) in [
            ([1, 11, 3], String::new(), ""),
            ([1, 11, 3], mend(""), ""),
            ([1, 11, 3], mend("jobs = ['*/*']").replace("enforce", "dry_run"), ""),
            (
                [1, 11, 3],
                mend("jobs = ['a/*']\nactions = ['promote']"),
                "promote-deployment in namespace a",
            ),
            (
                [1, 11, 1],
                mend("jobs = ['a/*']\nactions = ['promote']"),
                "submit-job in namespace a",
            ),
            (
                [1, 11, 3],
                mend("allow_opt_in = true\nactions = ['restore_count']"),
                "scale-job in namespace *",
            ),
            (
                [1, 11, 3],
                mend("nodes = ['*']"),
                "make nodes eligible, and so also drain and purge them",
            ),
        ] {
            let allowed =
                String::from_iter(beyond_watching(version, &text).into_iter().map(|it| it.allows));
            assert_eq!(allowed, expected, "{text}");
        }
    }

    #[test]
    fn a_named_namespace_keeps_what_is_allowed_everywhere() {
        let text = "evidence.logs = ['dev-?/*']\n[remediation]\nmode = 'enforce'\njobs = ['a/b']\nactions = ['restore_count']";
        let rules = beyond_watching([1, 11, 3], text).remove(0).rules;
        let named = "namespace \"a\" {\n  capabilities = [\"list-jobs\", \"read-job\", \"read-logs\", \"scale-job\"]";
        assert!(rules.contains(named) && rules.matches("scale-job").count() == 1, "{rules}");
    }
}
