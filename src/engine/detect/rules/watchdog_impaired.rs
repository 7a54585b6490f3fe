//! The watchdog may see, but cannot do all else that it should.

use std::time::Duration;

use crate::engine::detect::tuning::Threshold;
use crate::engine::detect::{Definition, Draft, Judge, Judgement};
use crate::model::{Evidence, Impairment, ImpairmentKind, Since, Step, sentence};

pub const DEFINITION: Definition = Definition {
    reasons: <ImpairmentKind as strum::VariantNames>::VARIANTS,
    durations: &[IMPAIRED],
    counts: &[],
    judgement: Judgement::Watchdog(judge),
};
pub const IMPAIRED: Threshold<Duration> = Threshold::minutes("impaired", 1).global();

fn judge(judge: &mut Judge<'_>) {
    let patience = judge.thresholds.get(IMPAIRED);
    // A new process has yet to run into what the last one reported.
    if judge.open().any(|it| it.started_at < judge.began_at())
        && !judge.is_past(judge.began_at() + patience)
    {
        judge.cannot_tell();
    }
    for Impairment { kind, receiver, since, detail } in judge.impairments() {
        let within = [kind.into(), receiver.as_deref().unwrap_or_default()];
        let may_pass = matches!(
            kind,
            ImpairmentKind::LedgerUnsaved
                | ImpairmentKind::HistoryUnsaved
                | ImpairmentKind::ReceiverFailing
                | ImpairmentKind::ConsulUnreachable
        );
        let open = judge.open_within(&within);
        // Part of the history is written to Nomad, whose absence is another rule's to report.
        let visibility = &judge.cluster.visibility;
        let counts_from = match kind {
            ImpairmentKind::HistoryUnsaved => {
                visibility.is_clear().then(|| visibility.clear_since.max(*since))
            }
            _ => Some(*since),
        };
        if may_pass && open.is_none() && !counts_from.is_some_and(|at| judge.is_past(at + patience))
        {
            continue;
        }
        let since = open.map_or(*since, |finding| finding.started_at.min(*since));
        let (what, meanwhile) = match kind {
            ImpairmentKind::ReloadRejected => (
                "has been running on its old configuration".into(),
                "correct the file, and reload it",
            ),
            ImpairmentKind::LedgerUnsaved => (
                "has not been able to save its ledger".into(),
                "a restart would repeat alerts and forget silences, and remediation does nothing",
            ),
            ImpairmentKind::HistoryUnsaved => (
                "has not been able to write its history".into(),
                "alerts go on, and what happens is queued for as long as there is room",
            ),
            ImpairmentKind::ReceiverFailing => (
                format!("has not been able to notify {}", within[1]),
                "alerts are not reaching that receiver",
            ),
            ImpairmentKind::TokenExpiring => (
                "has needed a new Nomad token".into(),
                "give it a new one and reload, or it will stop seeing Nomad",
            ),
            ImpairmentKind::NamespaceLost => (
                "has not been able to see some of its jobs".into(),
                "give its token list-jobs and read-job there again, or restart it if you meant to remove them",
            ),
            ImpairmentKind::ConsulUnreachable => (
                "has not been able to read Consul's checks".into(),
                "until it can, new failures go unnoticed and open alerts about those checks stay open",
            ),
            ImpairmentKind::ClockSkew => (
                "has disagreed with Nomad about the time".into(),
                "it is using Nomad's clock; check time synchronisation here and on the servers",
            ),
        };
        let draft = Draft {
            reason: kind.into(),
            receiver: receiver.clone(),
            summary: sentence![
                format!("the watchdog {what} for "),
                Since(since),
                format!(": {detail}")
            ],
            started_at: since,
            evidence: vec![Evidence::note(meanwhile)],
            steps: vec![Step::look("nomad-watchdog doctor")],
            path: "jobs".into(),
            ..Draft::default()
        };
        judge.fire(&within, draft);
    }
}
