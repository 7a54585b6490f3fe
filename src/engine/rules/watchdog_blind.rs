//! The watchdog cannot see. It is the one rule that is judged while that is so.

use super::{Draft, Judge};
use crate::model::{Blindness, Rule, Severity, Sight, Step, Time};

pub fn judge(judge: &mut Judge<'_>, sight: &Sight, blind_since: Option<Time>) {
    let (Sight::Blind { reason, detail }, Some(since)) = (sight, blind_since) else { return };
    let open = judge.open(Rule::WatchdogBlind).next();
    // The listing that will end an outage is not a new reason for it.
    if *reason == Blindness::Stale && open.is_some_and(|finding| &*finding.reason != "stale") {
        return judge.verdicts.unknown.push(Rule::WatchdogBlind);
    }
    if open.is_none() && !judge.is_past(since + judge.thresholds.blind) {
        return;
    }
    let since = open.map_or(since, |finding| finding.started_at.min(since));
    let look = match reason {
        Blindness::Unreachable | Blindness::Stale => "nomad server members",
        Blindness::Forbidden => "nomad acl policy list",
        Blindness::NoLeader => "nomad operator raft list-peers -stale",
    };
    let draft = Draft {
        reason: reason.into(),
        severity: Some(Severity::Critical),
        summary: format!("the watchdog has not seen Nomad for {}: {detail}", judge.since(since)),
        started_at: since,
        evidence: vec![
            format!("blind since {since}"),
            "until it sees again, no finding opens or resolves".into(),
        ],
        steps: vec![Step::look("nomad-watchdog doctor"), Step::look(look)],
        path: "servers".into(),
        ..Draft::default()
    };
    judge.fire(Rule::WatchdogBlind, &[], draft);
}
