//! Traces of what the watchdog does itself: relists, deliveries and actions.

use std::sync::Arc;
use std::time::SystemTime;

use super::Traces;
use crate::engine::DeliveryOutcome;
use crate::model::text::listed;
use crate::model::{Action, ActionObject, Message, Span, SpanId, Time, WriteResult};
use crate::nomad::{ListingObserver, ListingTimes};

const FINDINGS_NAMED: usize = 10;

impl Traces {
    pub fn listing_observer(&self) -> Option<ListingObserver> {
        let traces = Some(self.clone()).filter(Self::is_on)?;
        Some(ListingObserver(Arc::new(move |times| traces.send_listing(times))))
    }

    fn send_listing(&self, ListingTimes { topics, ended_at, failure }: &ListingTimes) {
        let Some(first) = topics.first() else { return };
        let root = Span::new(new_id(), "relist".into(), first.started_at, *ended_at);
        let mut trace = vec![Span { error: failure.clone(), ..root }];
        for (position, times) in topics.iter().enumerate() {
            let name = format!("list {}s", <&str>::from(times.topic).to_lowercase());
            let (end, error) = match topics.get(position + 1) {
                Some(next) => (next.started_at, None),
                None => (*ended_at, failure.clone()),
            };
            let span = trace[0]
                .child(&name, name.clone(), times.started_at, end)
                .number("nomad_watchdog.pages", times.pages)
                .number("nomad_watchdog.objects", times.objects);
            trace.push(Span { is_request: true, error, ..span });
        }
        self.send(trace);
    }

    /// Traces `delivery`, which is one attempt to give `message` to `receiver`.
    pub async fn delivery(
        &self,
        receiver: &str,
        message: &Message,
        delivery: impl Future<Output = DeliveryOutcome>,
    ) -> DeliveryOutcome {
        let describe = |span: Span, outcome: &DeliveryOutcome| {
            let (outcome, error) = match outcome {
                DeliveryOutcome::Delivered { .. } => ("delivered", None),
                DeliveryOutcome::Refused { cause } => ("refused", Some(cause.clone())),
                DeliveryOutcome::Failed { cause, .. } => ("failed", Some(cause.clone())),
            };
            let span = Span { name: format!("deliver {receiver}"), error, ..span }
                .text("nomad_watchdog.receiver", receiver)
                .text("nomad_watchdog.outcome", outcome);
            let Message::Incidents { id, notifications } = message else { return span };
            let findings = notifications.iter().map(|it| it.finding.id.as_str());
            span.text("nomad_watchdog.message.id", &**id)
                .number("nomad_watchdog.notifications", notifications.len())
                .text("nomad_watchdog.finding.id", listed(findings, FINDINGS_NAMED))
        };
        self.time(delivery, describe).await
    }

    /// Traces `write`, which carries `action` out.
    pub async fn action(
        &self,
        action: &Action,
        write: impl Future<Output = WriteResult>,
    ) -> WriteResult {
        let describe = |span: Span, result: &WriteResult| {
            let (outcome, error) = match result {
                WriteResult::Accepted => ("accepted", None),
                WriteResult::Refused(cause) => ("refused", Some(cause.clone())),
                WriteResult::Unclear(cause) => ("unclear", Some(cause.clone())),
                WriteResult::NotSent(cause) => ("not_sent", Some(cause.clone())),
            };
            let span = Span { name: format!("action {}", action.kind), error, ..span }
                .text("nomad_watchdog.action", action.kind.to_string())
                .text("nomad_watchdog.outcome", outcome)
                .text("nomad_watchdog.summary", action.write.to_string());
            match &action.object {
                ActionObject::Node(id) => span.text("nomad.node.id", id.to_string()),
                ActionObject::Job(job) => {
                    Span { link: Some(SpanId::of_deployment(&action.case.as_str().into())), ..span }
                        .text("nomad.namespace", job.namespace.clone())
                        .text("nomad.job.id", job.id.clone())
                        .text("nomad.deployment.id", &*action.case)
                }
            }
        };
        self.time(write, describe).await
    }

    async fn time<T>(
        &self,
        request: impl Future<Output = T>,
        describe: impl FnOnce(Span, &T) -> Span,
    ) -> T {
        if !self.is_on() {
            return request.await;
        }
        let start = now();
        let result = request.await;
        let span = Span { is_request: true, ..Span::new(new_id(), String::new(), start, now()) };
        self.send(vec![describe(span, &result)]);
        result
    }
}

fn new_id() -> SpanId {
    SpanId::root_of(fastrand::u128(..))
}

fn now() -> Time {
    SystemTime::now().into()
}
