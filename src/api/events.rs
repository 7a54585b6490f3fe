//! `/api/v1/events`: findings and status as server-sent events.
//!
//! Everything is published from the engine's own task, so a subscriber sees changes in the order
//! in which they happened, and none between its snapshot and its first event is lost.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Extension;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::sync::{Notify, mpsc, watch};
use xxhash_rust::xxh3::Xxh3Default;

use super::access::Admission;
use super::findings::Findings;
use super::status::Status;
use super::{Problem, Role, Shared, State};
use crate::engine::View;
use crate::model::{Finding, FindingData, FindingId, Time};

const MOST_SUBSCRIBERS: usize = 64;
/// A subscriber that falls further behind is dropped, and catches up from a new snapshot.
const EVENTS_QUEUED: usize = 20_000;
const REFRESH: Duration = Duration::from_secs(1);
const SOONEST_REFRESH: Duration = Duration::from_millis(100);
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Events {
    audience: Mutex<Audience>,
    changed: Notify,
}

#[derive(Default)]
struct Audience {
    subscribers: Vec<Subscriber>,
    /// What they know of each open finding.
    fingerprints: HashMap<FindingId, u64>,
    status: Option<Arc<Status>>,
}

struct Subscriber {
    findings: mpsc::Sender<(&'static str, Arc<Finding>)>,
    /// Only the latest is kept for one that is slow.
    status: watch::Sender<Arc<Status>>,
}

struct Subscription {
    findings: mpsc::Receiver<(&'static str, Arc<Finding>)>,
    status: watch::Receiver<Arc<Status>>,
    role: watch::Receiver<Role>,
    admission: Admission,
}

impl Events {
    /// For a finding that opened, changed or resolved. It never waits.
    pub fn announce(&self, finding: &FindingData, now: Time) {
        let mut audience = self.audience();
        if audience.subscribers.is_empty() {
            return;
        }
        if finding.is_firing() {
            audience.fingerprints.insert(finding.id.clone(), fingerprint(finding, now));
        } else {
            audience.fingerprints.remove(&finding.id);
        }
        audience.send("finding", finding.at(now));
    }

    /// Without those that have hung up. With nobody left, nothing is remembered.
    fn audience(&self) -> MutexGuard<'_, Audience> {
        let mut audience = self.audience.lock().unwrap_or_else(PoisonError::into_inner);
        audience.subscribers.retain(|subscriber| !subscriber.findings.is_closed());
        if audience.subscribers.is_empty() {
            *audience = Audience::default();
        }
        audience
    }
}

impl Audience {
    fn send(&mut self, name: &'static str, finding: Finding) {
        let finding = Arc::new(finding);
        self.subscribers.retain(|it| it.findings.try_send((name, finding.clone())).is_ok());
    }

    /// Sends what has changed with no transition to announce it, and returns the status.
    fn refresh(&mut self, view: View<'_>, status: Status) -> Arc<Status> {
        for finding in view.finding_data() {
            let now = fingerprint(finding, view.now());
            // One that is new is about to be announced.
            if self.fingerprints.insert(finding.id.clone(), now).is_some_and(|then| then != now) {
                self.send("update", finding.at(view.now()));
            }
        }
        let status = Arc::new(status);
        if self.status.as_ref().is_none_or(|last| status.is_news_after(last)) {
            self.status = Some(status.clone());
            self.subscribers.iter().for_each(|it| _ = it.status.send(status.clone()));
        }
        status
    }
}

/// It changes each minute, so that the spans in the finding's words keep up.
fn fingerprint(finding: &FindingData, now: Time) -> u64 {
    let mut hasher = Xxh3Default::new();
    (finding, now.since(finding.started_at).as_secs() / 60).hash(&mut hasher);
    hasher.finish()
}

/// Runs until dropped. While nobody listens it leaves the engine alone.
pub async fn keep_fresh(shared: Arc<Shared>) {
    loop {
        tokio::time::sleep(SOONEST_REFRESH).await;
        _ = tokio::time::timeout(REFRESH - SOONEST_REFRESH, shared.events.changed.notified()).await;
        if !shared.events.audience().subscribers.is_empty() {
            let (events, status) = (shared.events.clone(), Status::reader(&shared));
            let refresh = move |view: View<'_>| {
                events.audience().refresh(view, status(view));
            };
            _ = shared.engine.read(refresh).await;
        }
    }
}

/// What somebody has just changed does not wait for the next refresh.
pub async fn hasten(state: State, request: Request, next: Next) -> Response {
    let is_change = !request.method().is_safe();
    let response = next.run(request).await;
    if is_change {
        state.events.changed.notify_one();
    }
    response
}

pub async fn subscribe(
    state: State,
    Extension(admission): Extension<Admission>,
) -> Result<impl IntoResponse, Problem> {
    let (events, status) = (state.events.clone(), Status::reader(&state));
    let mut role = state.engine.0.clone();
    role.mark_unchanged();
    let join = move |view: View<'_>| {
        let mut audience = events.audience();
        if audience.subscribers.len() >= MOST_SUBSCRIBERS {
            let why = format!("{MOST_SUBSCRIBERS} clients are following the events already");
            return Err(Problem(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        let (status_sender, mut status) = watch::channel(audience.refresh(view, status(view)));
        status.mark_changed();
        let (sender, findings) = mpsc::channel(EVENTS_QUEUED);
        audience.subscribers.push(Subscriber { findings: sender, status: status_sender });
        Ok((Findings::of(view), Subscription { findings, status, role, admission }))
    };
    let (snapshot, subscription) = state.engine.read(join).await??;
    let first = stream::iter([event("findings", &snapshot)]);
    let rest = stream::unfold(subscription, async |mut it| Some((it.next().await?, it)));
    let events = Sse::new(first.chain(rest)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // nginx would otherwise hold events back until it has a buffer full.
    Ok(([("X-Accel-Buffering", "no")], events))
}

impl Subscription {
    /// A status never overtakes the findings that came before it.
    async fn next(&mut self) -> Option<Result<Event, axum::Error>> {
        tokio::select! {
            biased;
            _ = self.role.changed() => None,
            () = self.admission.revoked() => None,
            next = self.findings.recv() => next.map(|(name, finding)| event(name, &finding)),
            Ok(()) = self.status.changed() => {
                let status = self.status.borrow_and_update().clone();
                Some(event("status", &status))
            }
        }
    }
}

fn event(name: &str, data: &impl Serialize) -> Result<Event, axum::Error> {
    Event::default().event(name).json_data(data)
}
