//! How the job's copies are, as far as Nomad can show it.

use anyhow::Result;

use super::TASK;
use crate::model::text::redact;
use crate::model::{Id, JobKey, TaskLog};
use crate::nomad::admin::{Allocation, TaskState};
use crate::nomad::{Client, read_log, registrations};
use crate::runtime::CopyState;
use crate::store::HaSettings;

/// Where the lock does not say which copy leads, as with `ha.advertise`.
const MOST_ASKED: usize = 20;

pub struct Leader {
    pub allocation: Id,
    pub url: String,
    pub state: CopyState,
}

pub fn task(allocation: &Allocation) -> Option<&TaskState> {
    allocation.task_states.get(TASK)
}

pub fn is_live(allocation: &Allocation) -> bool {
    matches!(&*allocation.client_status, "pending" | "running")
}

/// And has not been told to stop.
pub fn is_wanted(allocation: &Allocation) -> bool {
    is_live(allocation) && allocation.desired_status == "run"
}

pub fn runs(allocation: &Allocation) -> bool {
    is_wanted(allocation) && task(allocation).is_some_and(|it| it.state == "running")
}

/// The copy that took the lock last, if it runs.
pub async fn leader(
    client: &Client,
    job: &JobKey,
    ha: &HaSettings,
    allocations: &[Allocation],
) -> Result<Option<Leader>> {
    let lock = ha.variable("lock").read(client).await?;
    let Some(url) = lock.and_then(|mut it| it.items.remove("leader")) else { return Ok(None) };
    let mut services = registrations(client, Some(&job.namespace)).await?;
    services.retain(|it| url.ends_with(&format!("//{}", it.authority())));
    let may_lead = |it: &&Allocation| {
        runs(it)
            && (ha.advertise.is_some()
                || services.iter().any(|service| service.allocation == it.id.to_string()))
    };
    let mut found = None;
    for Allocation { id, .. } in allocations.iter().filter(may_lead).take(MOST_ASKED) {
        let Ok(state) = client.shared_file::<CopyState>(job, id, CopyState::FILE).await else {
            continue;
        };
        if found.insert(Leader { allocation: id.clone(), url: url.clone(), state }).state.sees {
            break;
        }
    }
    Ok(found)
}

/// What Nomad and the copy's own log say is wrong with it.
pub async fn trouble_of(client: &Client, job: &JobKey, allocation: &Allocation) -> String {
    const ROUTINE: [&str; 7] = [
        "Received",
        "Task Setup",
        "Started",
        "Restarting",
        "Not Restarting",
        "Alloc Unhealthy",
        "Killed",
    ];
    let events = task(allocation).into_iter().flat_map(|it| it.events.iter().rev());
    let event = events
        .filter(|it| !ROUTINE.contains(&&*it.r#type))
        .map(|it| (&it.r#type, &it.display_message))
        .next();
    let event = event.map(|(kind, message)| format!("{kind}: {}", redact(message)));
    let log = TaskLog {
        job: job.clone(),
        group: TASK.into(),
        allocation: allocation.id.clone(),
        task: TASK.into(),
        is_of_failure: true,
    };
    let lines = read_log(client, &log).await.unwrap_or_default().lines;
    let is_complaint =
        |it: &&String| ["error", "ERROR", "WARN"].iter().any(|word| it.contains(word));
    let line = lines.iter().rfind(is_complaint).or(lines.last()).map(|it| {
        let hint = if it.contains("'--job-variable'") {
            " (that binary is older than this one)"
        } else {
            ""
        };
        format!("its log says: {it}{hint}")
    });
    let said = Vec::from_iter(event.into_iter().chain(line));
    let said = if said.is_empty() {
        format!("it is {}", allocation.client_status)
    } else {
        said.join("; ")
    };
    format!("allocation {} on {}: {said}", allocation.id.short(), allocation.node_name)
}
