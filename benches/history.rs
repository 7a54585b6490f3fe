//! How fast a large history answers: `cargo bench --bench history`.
//! docs/performance.md gives the method.

// The harness serves many tests, and this uses little of it.
#[allow(dead_code, unused_imports)]
#[path = "../tests/support/mod.rs"]
mod support;

#[allow(dead_code)]
#[path = "scale/report.rs"]
mod report;

use std::{process::ExitCode, time::Instant};

use nix::sys::signal::SIGTERM;
use report::{Report, percentile, spread};
use sqlx::{AnyConnection, AssertSqlSafe, Connection};
use support::{Postgres, StandIn, WatchdogCommand, objects, scratch_dir, wait_for};
use xxhash_rust::xxh3::xxh3_64;

const EVENTS: i64 = 5_000_000;
const INCIDENTS: i64 = 50_000;
const JOBS: i64 = 2_000;
const NODES: i64 = 200;
const DAY: i64 = 86_400_000_000_000;

fn main() -> ExitCode {
    sqlx::any::install_default_drivers();
    let (mut report, state, postgres) = (Report::default(), scratch_dir(), Postgres::start());
    let sqlite = format!("sqlite://{}/history.sqlite", state.path().display());
    let (for_sqlite, for_postgres) = (
        ["PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000", ""],
        ["SET search_path = nomad_watchdog", "VACUUM ANALYZE"],
    );
    for (name, url, config, statements) in [
        ("SQLite", sqlite, String::new(), for_sqlite),
        ("PostgreSQL", postgres.url(), postgres.config(), for_postgres),
    ] {
        println!("\n{name}");
        let nomad = StandIn::healthy();
        let command = nomad.watchdog().flag("--state-dir", state.path()).config(&config);
        let command = command.config("history.max_size = '20GB'\nthresholds.job_down = '0s'");
        let watchdog = command.watch();
        nomad.put([("Job", objects::job("sample", 1))]);
        let sample = || watchdog.text_of("/api/v1/timeline?job=sample");
        wait_for("a sample", sample, |it| it.contains(r#""kind":"finding""#));
        watchdog.stop_with(SIGTERM);
        tokio::runtime::Runtime::new().unwrap().block_on(fill(&url, statements));
        measure(&mut report, &command);
    }
    report.conclude()
}

/// With copies of the records that the watchdog wrote, over 30 days. A few jobs have most of them.
async fn fill(url: &str, [before, after]: [&str; 2]) {
    let key = |text: &str| xxh3_64(text.as_bytes()).cast_signed();
    let subjects = |kind: &str, namespace: &str, count: i64| {
        let name = |number| format!("{kind}-{number}");
        let subject = |number| key(&format!("nomad\0{namespace}\0{}", name(number)));
        let rows = (0..count)
            .map(|it| format!("({it}, {}, {}, '{}')", subject(it), key(&name(it)), name(it)));
        format!(
            "CREATE TEMPORARY TABLE {kind}s (number BIGINT PRIMARY KEY, subject BIGINT, name_key BIGINT, name TEXT);
             INSERT INTO {kind}s VALUES {};
             INSERT INTO subjects SELECT subject, name_key, 'nomad', '{namespace}', name FROM {kind}s",
            Vec::from_iter(rows).join(", ")
        )
    };
    let (cluster, now) = (key("nomad"), jiff::Timestamp::now().as_nanosecond() as i64);
    let numbers = |count: i64| {
        format!(
            "(WITH RECURSIVE n(i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < {count})
              SELECT i, {} + i * {} AS at, i * 7919 % 10007 AS a, i * 104729 % 1009 AS b FROM n) n
             JOIN jobs ON jobs.number = a * a * {JOBS} / (10007 * 10007)",
            now - 30 * DAY,
            30 * DAY / count
        )
    };
    let statements = [
        before.to_owned(),
        subjects("job", "default", JOBS),
        subjects("node", "", NODES),
        "CREATE TEMPORARY TABLE samples AS SELECT (SELECT MAX(data) FROM events) AS event, \
         (SELECT MAX(data) FROM incident_data) AS incident".into(),
        format!(
            "INSERT INTO events SELECT i * 2654435761 % 4294967311, {cluster}, at, jobs.subject, nodes.subject,
               CASE WHEN b % 10 IN (6, 7) THEN 1 ELSE 0 END, CASE WHEN b % 10 < 8 THEN b % 10 ELSE 0 END, 1, b * 100,
               REPLACE((SELECT event FROM samples), 'sample', jobs.name)
             FROM {} JOIN nodes ON nodes.number = b % {NODES}",
            numbers(EVENTS)
        ),
        format!(
            "INSERT INTO days SELECT at / {DAY}, job, measure, {cluster}, SUM(amount), SUM(milliseconds)
             FROM events WHERE measure <> 0 GROUP BY 1, 2, 3 ON CONFLICT DO NOTHING"
        ),
        format!(
            "INSERT INTO incidents SELECT 'i' || i, {cluster}, '', at, at + b * 1000000000, 'recovered', 0, 1 + b % 3,
               subject, 'crash_loop', 'reason-' || b % 20, 2000 FROM {};
             INSERT INTO incident_data SELECT id, (SELECT incident FROM samples) FROM incidents WHERE id LIKE 'i%';
             INSERT INTO incident_subjects SELECT id, job FROM incidents WHERE id LIKE 'i%'",
            numbers(INCIDENTS)
        ),
        after.to_owned(),
    ];
    let mut database = AnyConnection::connect(url).await.unwrap();
    for statement in statements {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut database).await.unwrap();
    }
    database.close().await.unwrap();
}

fn measure(report: &mut Report, command: &WatchdogCommand) {
    let (watchdog, mut random) = (command.watch(), fastrand::Rng::with_seed(7));
    // The lowest numbers are the busiest jobs.
    let mut job = |round: usize| {
        format!("job-{}", if round < 3 { round as i64 } else { random.i64(0..JOBS) })
    };
    for (what, path, list, rounds, target) in [
        ("A job's timeline", "timeline?job=JOB&limit=200", "entries", 100, 50.0),
        ("A page of incidents", "incidents?until=DAYSd", "incidents", 100, 50.0),
        ("A page of one job's incidents", "incidents?job=JOB", "incidents", 100, 50.0),
        ("A report of 30 days", "report?since=30d", "jobs", 10, 1000.0),
    ] {
        let time = |round| {
            let path = path.replace("JOB", &job(round)).replace("DAYS", &(round % 29).to_string());
            let start = Instant::now();
            let text = watchdog.text_of(&format!("/api/v1/{path}"));
            let took = start.elapsed();
            let answer: serde_json::Value = serde_json::from_str(&text).unwrap();
            assert!(answer[list].as_array().is_some_and(|it| !it.is_empty()), "{path}: {text}");
            took
        };
        let times = Vec::from_iter((0..rounds).map(time));
        report.at_most(&format!("{what}, p95"), percentile(&times, 95), target, "ms");
        report.note(spread(&times));
    }
}
