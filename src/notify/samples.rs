//! Made-up notifications, on which a template is tried.

use std::time::Duration;

use strum::VariantArray;

use crate::model::{
    ActionKind, Attachment, AttachmentKind, Decision, Finding, FindingId, Notification,
    NotificationKind, Outcome, Resolution, Severity, Step, Steps, Time, Trigger,
};

/// With every field set that can be, and lists as long as they get.
pub fn full() -> Vec<Notification> {
    let (plain, name) = (finding(), || Some("text".into()));
    let attachment = Attachment {
        kind: AttachmentKind::Log,
        allocation: "text".into(),
        task: name(),
        title: "text".into(),
        text: "text".into(),
    };
    let decision = Decision {
        at: plain.started_at,
        finding: plain.id.clone(),
        namespace: name(),
        job: name(),
        node: name(),
        action: ActionKind::VARIANTS[0],
        outcome: Outcome::Attempted,
        summary: "text".into(),
    };
    of_each_kind(&Finding {
        trigger: Some(Trigger::Scale),
        namespace: name(),
        job: name(),
        group: name(),
        task: name(),
        node: name(),
        allocations: vec!["text".into(); 16],
        deployment: Some("text".into()),
        evidence: vec!["text".into(); 16],
        attachments: vec![attachment; 2],
        steps: Steps(vec![Step::mend("text".into(), "text"); 16]),
        page_url: Some("text".into()),
        remediation: Some(decision),
        incident_id: name(),
        ..plain
    })
}

/// With nothing that a finding can lack.
pub fn bare() -> Vec<Notification> {
    of_each_kind(&finding())
}

fn finding() -> Finding {
    let id = FindingId::new("nomad", "test", []);
    let finding = Finding::new(id, "test", "test", "nomad".into(), Time::default());
    Finding { summary: "text".into(), url: "text".into(), ..finding }
}

fn of_each_kind(finding: &Finding) -> Vec<Notification> {
    let later = finding.started_at + Duration::from_mins(1);
    let at = |severity| Finding { severity, ..finding.clone() };
    let acknowledged = Finding {
        acknowledged_by: Some("text".into()),
        acknowledged_at: Some(later),
        acknowledged_comment: Some("text".into()),
        ..finding.clone()
    };
    let ended =
        [Resolution::Recovered, Resolution::Expired, Resolution::Gone, Resolution::Unwatched];
    let open = [
        (NotificationKind::Opened, at(Severity::Critical)),
        (NotificationKind::Changed, at(Severity::Warning)),
        (NotificationKind::Reminder, at(Severity::Info)),
        (NotificationKind::Acknowledged, acknowledged),
    ];
    let ended = ended.map(|it| (NotificationKind::Resolved, finding.clone().resolved(later, it)));
    let notification = |(kind, finding): (_, Finding)| Notification {
        incident: finding.id.as_str().into(),
        kind,
        finding,
        is_worse: false,
        superseded: Vec::new(),
        ended: Vec::new(),
        reference: None,
    };
    open.into_iter().chain(ended).map(notification).collect()
}
