//! The watchdog cannot see. It is the one rule that is judged while that is so.

use std::time::Duration;

use crate::engine::detect::tuning::{Target, Threshold};
use crate::engine::detect::{Definition, Draft, Judge, Judgement, Rule, Settings};
use crate::model::{
    Blindness, Cover, Evidence, FindingData, FindingId, Resolution, RoutingLabels, Severity, Sight,
    Since, Step, Time, sentence,
};

pub const DEFINITION: Definition = Definition {
    reasons: <Blindness as strum::VariantNames>::VARIANTS,
    durations: &[BLIND],
    counts: &[],
    judgement: Judgement::Watchdog(judge),
};
pub const BLIND: Threshold<Duration> = Threshold::minutes("blind", 1).global();
const WAS_COVERED: &str = "was covered";

fn judge(judge: &mut Judge<'_>) {
    let visibility = &judge.cluster.visibility;
    let (Sight::Blind { reason, detail }, Some(since)) =
        (visibility.sight(), visibility.blind_since)
    else {
        return;
    };
    if judge.cover() == Cover::Leaving {
        return judge.ends_as(&[], Resolution::Unwatched);
    }
    let open = judge.open().next();
    if judge.has_begun(WAS_COVERED.into(), judge.cover() == Cover::Sees) {
        if judge.cover() == Cover::Sees {
            return;
        }
        // The other copy saw until now, and may only be restarting.
        let since = judge.held_since("uncovered".into(), || None);
        if open.is_none() && !judge.is_past(since + judge.thresholds.get(BLIND)) {
            return;
        }
    }
    if judge.cover() == Cover::Speaks && open.is_none() {
        return;
    }
    // The listing that will end an outage is not a new reason for it.
    if *reason == Blindness::Stale && open.is_some_and(|finding| &*finding.reason != "stale") {
        return judge.cannot_tell();
    }
    // A large cluster takes its time to list.
    let patience = judge.thresholds.get(BLIND);
    let progress = visibility.last_page_at.filter(|_| *reason == Blindness::Stale);
    let waits_from =
        progress.map_or(since, |at| at.clamp(since, since + patience.saturating_mul(9)));
    if open.is_none() && !judge.is_past(waits_from + patience) {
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
        summary: sentence![
            "the watchdog has not seen Nomad for ",
            Since(since),
            format!(": {detail}")
        ],
        started_at: since,
        evidence: vec![
            Evidence::note(format!("blind since {since}")),
            Evidence::note("until it can see Nomad again, no alert opens or resolves"),
        ],
        steps: vec![Step::look("nomad-watchdog doctor"), Step::look(look)],
        path: "servers".into(),
        ..Draft::default()
    };
    judge.fire(&[], draft);
}

/// The finding with each of its reasons, as any copy of the watchdog would send it.
pub fn of_any_copy(settings: &Settings, now: Time) -> Vec<FindingData> {
    let rule = Rule::WatchdogBlind.name();
    let id = FindingId::new(&settings.cluster, rule, settings.shard.as_deref());
    let finding = |reason: &&str| {
        let level = settings.tuning.level(Target::default(), Rule::WatchdogBlind, reason);
        Some(FindingData {
            severity: level.severity(Severity::Critical)?,
            summary: "every copy of the watchdog may have lost sight of Nomad for a while".into(),
            url: format!("{}/ui/servers", settings.ui_url),
            labels: Some(RoutingLabels::default()),
            ..FindingData::new(id.clone(), rule, reason, settings.cluster.clone(), now)
        })
    };
    DEFINITION.reasons.iter().filter_map(finding).collect()
}
