use serde_json::json;

use super::*;
use crate::model::{FindingData, FindingId, JobKey, PastEvent, PastIncident, Resolution, Severity};

const HOUR: Duration = Duration::from_hours(1);
const DAY: Duration = Duration::from_hours(24);

fn start() -> Time {
    "2026-03-01T00:00:00Z".parse().unwrap()
}

fn open(location: Location, max_size: u64) -> History {
    History::new(Settings {
        cluster: "east".into(),
        shard: None,
        location,
        retention: DAY * 30,
        max_size,
    })
    .unwrap()
}

fn event(job: &str, at: Time, kind: &str, cause: &str) -> Record {
    let event = json!({"id": format!("{job} {} {kind}", at.unix_nanos()), "cluster": "east", "namespace": "default", "job": job,
        "node": "node-a", "at": at, "last_at": at, "count": 1, "kind": kind, "cause": cause, "summary": "it's \0 so", "duration_seconds": 2.0});
    Record::Event(serde_json::from_value::<PastEvent>(event).unwrap().into())
}

fn incident(id: &str, job: &str, started_at: Time, lasted: Option<Duration>) -> Record {
    let finding = FindingData::new(
        FindingId::new("east", "crash_loop", [job]),
        "crash_loop",
        "crash",
        "east".into(),
        started_at,
    );
    let finding =
        FindingData { namespace: Some("default".into()), job: Some(job.into()), ..finding };
    Record::Incident(Box::new(PastIncident {
        acknowledgements: Vec::new(),
        id: id.into(),
        cluster: "east".into(),
        shard: None,
        started_at,
        ended_at: lasted.map(|it| started_at + it),
        resolution: lasted.map(|_| Resolution::Recovered),
        merged_into: None,
        severity: Severity::Warning,
        finding: finding.at(started_at),
        members: Vec::new(),
        members_total: 1,
        jobs: vec![JobKey::new("default", job)],
        nodes: Vec::new(),
    }))
}

async fn store(history: &History, records: Vec<Record>) {
    history.add(records);
    loop {
        let batch = history.0.queue.take();
        history.write(&batch, start()).await.unwrap();
        history.0.queue.finish();
        if batch.events.is_empty() && batch.incidents.is_empty() {
            return;
        }
    }
}

/// Page by page.
async fn times(history: &History, job: &str) -> Vec<Time> {
    let (mut all, mut filter) = (Vec::new(), Filter { limit: 70, ..Filter::default() });
    for subject in history.jobs_named(None, job).await.unwrap() {
        loop {
            let page = history.timeline(&subject, false, &filter).await.unwrap();
            all.extend(page.items.iter().map(|it| it.entry.at));
            filter.after = page.next;
            if filter.after.is_none() {
                break;
            }
        }
    }
    all
}

async fn incidents(history: &History, is_open: Option<bool>, since: Option<Time>) -> Vec<String> {
    let filter = Filter { limit: 10, since, ..Filter::default() };
    let page = history.incidents(&[], None, is_open, None, &filter).await.unwrap();
    page.items.iter().map(|it| it.id.to_string()).collect()
}

#[tokio::test]
async fn a_report_agrees_with_the_events_for_any_period_and_a_repeat_counts_once() {
    let (history, mut random) = (open(Location::Memory, u64::MAX), fastrand::Rng::with_seed(3));
    let mut any_time = || start() + Duration::from_secs(random.u64(..5 * 86_400));
    let mut crashes = Vec::from_iter((0..700).map(|_| any_time()));
    crashes.sort_by(|a, b| b.cmp(a));
    crashes.dedup();
    let records = Vec::from_iter(crashes.iter().map(|at| event("shop", *at, "restart", "crash")));
    store(&history, records.clone()).await;
    store(&history, records).await;
    assert_eq!(times(&history, "default/shop").await, crashes);

    let mut periods = Vec::from_iter((0..40).map(|_| [any_time(), any_time()]));
    periods.extend([[start(), start() + DAY], [start() + HOUR, start() + HOUR * 9]]);
    for [a, b] in periods {
        let report = history.report(None, a.min(b), a.max(b)).await.unwrap();
        let expected = crashes.iter().filter(|at| (a.min(b)..a.max(b)).contains(at)).count() as u64;
        assert_eq!(report.total.crashes, expected);
        assert_eq!(report.jobs.iter().map(|it| it.figures.crashes).sum::<u64>(), expected);
    }
}

#[tokio::test]
async fn an_incident_ends_once_and_one_that_no_process_carries_on_is_unwatched() {
    let history = open(Location::Memory, u64::MAX);
    let began = |id, hours| incident(id, "shop", start() + HOUR * hours, None);
    store(&history, vec![began("a", 0), began("b", 1), began("c", 2)]).await;
    store(&history, vec![incident("a", "shop", start(), Some(HOUR))]).await;
    let only_open = Record::OnlyOpen { ids: vec!["c".into()], at: start() + HOUR * 5 };
    store(&history, vec![began("a", 0), only_open]).await;

    assert_eq!(incidents(&history, Some(true), None).await, ["c"]);
    assert_eq!(incidents(&history, None, Some(start() + HOUR * 3)).await, ["c", "b"]);
    let lost = history.incident("b").await.unwrap().unwrap();
    assert_eq!(lost.resolution, Some(Resolution::Unwatched));
    let spread =
        history.report(None, start(), start() + DAY).await.unwrap().time_to_recover.unwrap();
    assert_eq!((spread.incidents, spread.median_seconds), (1, 3600.0));
}

#[tokio::test]
async fn the_oldest_go_by_age_or_size_and_a_chatty_job_costs_no_incident() {
    let history = open(Location::Memory, 400_000);
    let mut records = vec![
        incident("ended", "shop", start(), Some(HOUR)),
        incident("open", "mail", start(), None),
    ];
    let minute = |it| start() + Duration::from_mins(it);
    records.extend((0..3_000).map(|it| event("chatty", minute(it), "run", "succeeded")));
    store(&history, records.clone()).await;

    assert!(history.prune(start() + DAY * 3).await.unwrap());
    // As after a restart, when Nomad still lists them.
    store(&history, records).await;
    let kept = times(&history, "chatty").await;
    assert!((300..700).contains(&kept.len()) && kept[0] == minute(2_999), "{}", kept.len());
    assert_eq!(incidents(&history, None, None).await.len(), 2);
    assert_eq!(history.report(None, start(), start() + DAY * 3).await.unwrap().total.runs, 3_000);

    assert!(history.prune(start() + DAY * 40).await.unwrap());
    assert!(history.jobs_named(None, "chatty").await.unwrap().is_empty());
    assert_eq!(incidents(&history, None, None).await, ["open"]);
}

#[tokio::test]
async fn a_storm_within_one_hour_keeps_to_the_size_too() {
    let history = open(Location::Memory, 400_000);
    let second = |it| start() + Duration::from_secs(it);
    store(&history, (0..3_000).map(|it| event("chatty", second(it), "run", "failed")).collect())
        .await;
    assert!(history.prune(start() + HOUR).await.unwrap());
    let kept = times(&history, "chatty").await;
    assert!((300..700).contains(&kept.len()) && kept[0] == second(2_999), "{}", kept.len());
}

#[tokio::test]
async fn a_file_that_is_newer_or_no_database_is_refused_and_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("an odd? name#%20/history.sqlite");
    let history = open(Location::File(path.clone()), u64::MAX);
    let pool = history.0.database.writer().await.unwrap();
    sqlx::raw_sql("INSERT INTO migrations VALUES (99)").execute(pool).await.unwrap();
    pool.close().await;
    let error = open(Location::File(path.clone()), u64::MAX).check().await.unwrap_err();
    assert!(describe(&error).contains("run a newer release"), "{error}");

    let text = "some other file\n".repeat(100);
    std::fs::write(&path, &text).unwrap();
    let error = open(Location::File(path.clone()), u64::MAX).check().await.unwrap_err();
    assert!(describe(&error).contains("not a database"), "{error}");
    assert_eq!(std::fs::read_to_string(path).unwrap(), text);
}
