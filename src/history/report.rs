//! Sums a period up. Whole days come from their stored sums, and the rest from the events.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use sqlx::AnyPool;

use super::History;
use super::keys::{self, DAY, Measure, key};
use super::sql::Sql;
use crate::model::{
    CauseFigures, DayFigures, Figures, JobFigures, Name, Report, Severity, Spread, Time,
};

const FLAKIEST_SHOWN: usize = 10;

#[derive(Default)]
struct Sums {
    figures: Figures,
    deployment_milliseconds: i64,
    run_milliseconds: i64,
}

/// A job's key or a day, then a measure, an amount and milliseconds.
type Counted = (i64, i64, i64, i64);
/// A job's key or a day, then all, the critical and the open.
type Incidents = (i64, i64, i64, i64);

impl Sums {
    fn add(&mut self, (_, measure, amount, milliseconds): Counted) {
        let Some(measure) = Measure::from_repr(measure) else { return };
        let (figures, amount) = (&mut self.figures, amount.unsigned_abs());
        match measure {
            Measure::RestartAfterCrash => {
                (figures.crashes, figures.restarts) =
                    (figures.crashes + amount, figures.restarts + amount)
            }
            Measure::OtherRestart => figures.restarts += amount,
            Measure::FinalCrash => figures.crashes += amount,
            Measure::GoodDeployment | Measure::FailedDeployment => {
                figures.deployments += amount;
                figures.failed_deployments +=
                    if matches!(measure, Measure::FailedDeployment) { amount } else { 0 };
                self.deployment_milliseconds += milliseconds;
            }
            Measure::GoodRun | Measure::FailedRun => {
                figures.runs += amount;
                figures.failed_runs +=
                    if matches!(measure, Measure::FailedRun) { amount } else { 0 };
                self.run_milliseconds += milliseconds;
            }
        }
    }

    fn add_incidents(&mut self, (_, all, critical, open): Incidents) {
        self.figures.incidents += all.unsigned_abs();
        self.figures.critical_incidents += critical.unsigned_abs();
        self.figures.open_incidents += open.unsigned_abs();
    }

    fn finish(self) -> Figures {
        let Self { figures, deployment_milliseconds, run_milliseconds } = self;
        let per =
            |sum: f64, count: u64| (count > 0).then(|| (sum / count as f64 * 1e3).round() / 1e3);
        Figures {
            deployment_failure_rate: per(figures.failed_deployments as f64, figures.deployments),
            mean_deployment_seconds: per(deployment_milliseconds as f64 / 1e3, figures.deployments),
            mean_run_seconds: per(run_milliseconds as f64 / 1e3, figures.runs),
            ..figures
        }
    }
}

struct Period<'a> {
    pool: &'a AnyPool,
    cluster: Option<i64>,
    from: i64,
    to: i64,
}

impl Period<'_> {
    /// By job, and by day.
    async fn counted(&self) -> Result<(Vec<Counted>, Vec<Counted>)> {
        const SUMS: &str =
            ", measure, CAST(SUM(amount) AS BIGINT), CAST(SUM(milliseconds) AS BIGINT) FROM ";
        let (first_day, end_day) = (self.from.saturating_add(DAY - 1) / DAY, self.to / DAY);
        let sum = |select: Sql| {
            select
                .with_any(" AND cluster_key = ", self.cluster)
                .then(" GROUP BY 1, 2")
                .rows::<Counted>(self.pool)
        };
        let of_days = |by| {
            sum(Sql::new(by)
                .then(SUMS)
                .with("days WHERE day >= ", first_day)
                .with(" AND day < ", end_day))
        };
        let of_events = |from: i64, to: i64| {
            sum(Sql::new("SELECT job")
                .then(SUMS)
                .with("events WHERE measure <> 0 AND at >= ", from)
                .with(" AND at < ", to))
        };
        let head_ends = first_day.saturating_mul(DAY).min(self.to);
        let tail_begins = (end_day * DAY).max(head_ends);
        let (mut by_job, mut by_day, head, tail) = tokio::try_join!(
            of_days("SELECT job"),
            of_days("SELECT day"),
            of_events(self.from, head_ends),
            of_events(tail_begins, self.to),
        )?;
        for (day, part) in [(self.from / DAY, head), (tail_begins / DAY, tail)] {
            by_day.extend(
                part.iter().map(|&(_, measure, amount, time)| (day, measure, amount, time)),
            );
            by_job.extend(part);
        }
        Ok((by_job, by_day))
    }

    fn incidents(&self, select: Sql) -> Sql {
        select
            .with(" WHERE is_merged = 0 AND started_at >= ", self.from)
            .with(" AND started_at < ", self.to)
            .with_any(" AND cluster_key = ", self.cluster)
    }

    async fn incidents_by(
        &self,
        column: &'static str,
        tables: &'static str,
    ) -> Result<Vec<Incidents>> {
        let select = Sql::new(column)
            .with(", COUNT(*), COUNT(CASE WHEN severity >= ", keys::rank(Severity::Critical))
            .then(" THEN 1 END), COUNT(*) - COUNT(ended_at) FROM ")
            .then(tables);
        self.incidents(select).then(" GROUP BY 1").rows(self.pool).await
    }

    async fn time_to_recover(&self) -> Result<Option<Spread>> {
        let select = self.incidents(Sql::new("SELECT ended_at - started_at FROM incidents"));
        let mut times: Vec<(i64,)> =
            select.then(" AND resolution = 'recovered'").rows(self.pool).await?;
        times.sort_unstable();
        let seconds = |percent: usize| {
            (times[(times.len() * percent).div_ceil(100) - 1].0.max(0) / 1_000_000) as f64 / 1e3
        };
        Ok((!times.is_empty()).then(|| Spread {
            incidents: times.len() as u64,
            median_seconds: seconds(50),
            p90_seconds: seconds(90),
            longest_seconds: seconds(100),
        }))
    }

    async fn causes(&self) -> Result<Vec<CauseFigures>> {
        let select = self.incidents(Sql::new("SELECT rule, reason, COUNT(*) FROM incidents"));
        let rows: Vec<(String, String, i64)> =
            select.then(" GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2").rows(self.pool).await?;
        let cause = |(rule, reason, count): (String, String, i64)| CauseFigures {
            rule: rule.into(),
            reason: reason.into(),
            incidents: count.unsigned_abs(),
        };
        Ok(rows.into_iter().map(cause).collect())
    }
}

impl History {
    pub async fn report(&self, cluster: Option<&str>, since: Time, until: Time) -> Result<Report> {
        let pool = self.reader().await?;
        let period = Period {
            pool,
            cluster: cluster.map(key),
            from: since.unix_nanos(),
            to: until.unix_nanos(),
        };
        let subjects =
            Sql::new("SELECT subject, cluster, namespace, name FROM subjects WHERE 1 = 1")
                .with_any(" AND cluster = ", cluster);
        let (
            (counted_by_job, counted_by_day),
            incidents_by_job,
            incidents_by_day,
            time_to_recover,
            causes,
            subjects,
        ) = tokio::try_join!(
            period.counted(),
            period.incidents_by("SELECT subject", "incidents JOIN incident_subjects USING (id)"),
            period.incidents_by("SELECT started_at / 86400000000000", "incidents"),
            period.time_to_recover(),
            period.causes(),
            subjects.rows::<(i64, String, String, String)>(pool),
        )?;
        let sum_up = |counted: &[Counted], incidents: &[Incidents], key_of: fn(i64) -> i64| {
            let mut sums = BTreeMap::<i64, Sums>::new();
            counted.iter().for_each(|row| sums.entry(key_of(row.0)).or_default().add(*row));
            incidents
                .iter()
                .for_each(|row| sums.entry(key_of(row.0)).or_default().add_incidents(*row));
            sums
        };
        let mut by_job = sum_up(&counted_by_job, &incidents_by_job, |it| it);
        let clusters =
            BTreeSet::from_iter(subjects.iter().map(|(_, it, ..)| Name::from(it.as_str())));
        let job = |(subject, cluster, namespace, job): (i64, String, String, String)| {
            let figures = by_job.remove(&subject).filter(|_| !namespace.is_empty())?.finish();
            Some(JobFigures {
                cluster: cluster.into(),
                namespace: namespace.into(),
                job: job.into(),
                figures,
            })
        };
        let mut jobs = Vec::from_iter(subjects.into_iter().filter_map(job));
        jobs.sort_by_cached_key(|it| {
            let Figures { incidents, crashes, failed_runs, .. } = it.figures;
            (
                Reverse((incidents, crashes, failed_runs)),
                it.cluster.clone(),
                it.namespace.clone(),
                it.job.clone(),
            )
        });
        let mut flakiest = Vec::from_iter(jobs.iter().filter(|it| it.figures.crashes > 0));
        flakiest.sort_by_key(|it| Reverse(it.figures.crashes));
        let day = |(day, sums): (i64, Sums)| DayFigures {
            starts_at: Time::from_unix_nanos(day * DAY).unwrap_or_default(),
            figures: sums.finish(),
        };
        Ok(Report {
            since,
            until,
            clusters: clusters.into_iter().collect(),
            total: sum_up(&counted_by_day, &incidents_by_day, |_| 0)
                .remove(&0)
                .unwrap_or_default()
                .finish(),
            time_to_recover,
            causes,
            flakiest: flakiest.into_iter().take(FLAKIEST_SHOWN).cloned().collect(),
            jobs,
            days: sum_up(&counted_by_day, &incidents_by_day, |it| it)
                .into_iter()
                .map(day)
                .collect(),
        })
    }
}
