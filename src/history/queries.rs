//! Reads incidents and timelines, a page at a time, newest first.

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::History;
use super::keys::{self, key};
use super::sql::{Sql, Value};
use crate::model::{JobKey, Name, PastEvent, PastIncident, Precedent, Severity, Time};

const MOST_NAMESAKES: i64 = 100;
const PRECEDENTS_READ: i64 = 5_000;

/// A job or a node that the history knows.
#[derive(Clone, Debug)]
pub struct Subject {
    pub cluster: Name,
    /// Empty for a node.
    pub namespace: Name,
    pub name: Name,
}

impl Subject {
    fn key(&self) -> i64 {
        keys::subject(&self.cluster, &self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub cluster: Option<Name>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub limit: usize,
    /// Where the page before ended: a time and an ID.
    pub after: Option<(i64, String)>,
}

pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<(i64, String)>,
}

impl<T: DeserializeOwned> Page<T> {
    /// From one row more than the limit, if there are as many.
    fn of(mut rows: Vec<(i64, impl ToString, String)>, limit: usize) -> Self {
        let has_more = rows.len() > limit;
        rows.truncate(limit);
        let next = rows.last().filter(|_| has_more).map(|(at, id, _)| (*at, id.to_string()));
        // What a later release wrote may not be readable.
        Self {
            items: rows.iter().filter_map(|(.., data)| serde_json::from_str(data).ok()).collect(),
            next,
        }
    }
}

impl History {
    /// The jobs with this ID, or else the one that `NAMESPACE/ID` names, in every cluster.
    pub async fn jobs_named(&self, namespace: Option<&str>, job: &str) -> Result<Vec<Subject>> {
        let job = JobKey::new("", job).family().id;
        for (namespace, id) in [(namespace, &*job)]
            .into_iter()
            .chain(job.split_once('/').map(|(it, id)| (Some(it), id)))
        {
            let mut found = self.named(id).await?;
            found.retain(|it| {
                !it.namespace.is_empty() && namespace.is_none_or(|wanted| *it.namespace == *wanted)
            });
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    pub async fn nodes_named(&self, name: &str) -> Result<Vec<Subject>> {
        Ok(self.named(name).await?.into_iter().filter(|it| it.namespace.is_empty()).collect())
    }

    async fn named(&self, name: &str) -> Result<Vec<Subject>> {
        let rows: Vec<(String, String)> = Sql::new("SELECT cluster, namespace FROM subjects")
            .with(" WHERE name_key = ", key(name))
            .with(" ORDER BY cluster, namespace LIMIT ", MOST_NAMESAKES)
            .rows(self.reader().await?)
            .await?;
        let subject = |(cluster, namespace): (String, String)| Subject {
            cluster: cluster.into(),
            namespace: namespace.into(),
            name: name.into(),
        };
        Ok(rows.into_iter().map(subject).collect())
    }

    pub async fn timeline(
        &self,
        subject: &Subject,
        only_runs: bool,
        filter: &Filter,
    ) -> Result<Page<PastEvent>> {
        let column = if subject.namespace.is_empty() {
            " WHERE node <> 0 AND node = "
        } else {
            " WHERE job = "
        };
        let mut sql = Sql::new("SELECT at, id, data FROM events")
            .with(column, subject.key())
            .then(if only_runs { " AND is_run = 1" } else { "" })
            .with_any(" AND at >= ", filter.since.map(Time::unix_nanos))
            .with_any(" AND at < ", filter.until.map(Time::unix_nanos));
        if let Some((at, id)) = &filter.after {
            sql = sql.with_list(
                " AND (at, id) < ",
                [(*at).into(), id.parse().unwrap_or(i64::MIN).into()],
            );
        }
        let sql = sql.with(" ORDER BY at DESC, id DESC LIMIT ", filter.limit as i64 + 1);
        Ok(Page::of(sql.rows::<(i64, i64, String)>(self.reader().await?).await?, filter.limit))
    }

    /// Those that overlap the period. Each list in `about` is one condition, met by any in it.
    pub async fn incidents(
        &self,
        about: &[Vec<Subject>],
        namespace: Option<&str>,
        is_open: Option<bool>,
        severity: Option<Severity>,
        filter: &Filter,
    ) -> Result<Page<PastIncident>> {
        if about.iter().any(Vec::is_empty) {
            return Ok(Page { items: Vec::new(), next: None });
        }
        let mut sql = Sql::new("SELECT started_at, id, data FROM (SELECT started_at, id FROM incidents WHERE is_merged = 0")
            .with_any(" AND cluster_key = ", filter.cluster.as_deref().map(key))
            .with_any(" AND severity >= ", severity.map(keys::rank))
            .with_any(" AND started_at < ", filter.until.map(Time::unix_nanos))
            .then(match is_open {
                Some(true) => " AND ended_at IS NULL",
                Some(false) => " AND ended_at IS NOT NULL",
                None => "",
            });
        if let Some(since) = filter.since {
            sql = sql.with(" AND (ended_at IS NULL OR ended_at >= ", since.unix_nanos()).then(")");
        }
        for subjects in about {
            let keys = subjects.iter().map(|it| Value::from(it.key()));
            sql = sql
                .with_list(" AND id IN (SELECT id FROM incident_subjects WHERE subject IN ", keys)
                .then(")");
        }
        if let Some(namespace) = namespace {
            let exists = " AND EXISTS (SELECT 1 FROM incident_subjects i JOIN subjects USING (subject) WHERE i.id = incidents.id AND namespace = ";
            sql = sql.with(exists, namespace).then(")");
        }
        if let Some((at, id)) = &filter.after {
            sql = sql.with_list(" AND (started_at, id) < ", [(*at).into(), id.as_str().into()]);
        }
        let sql = sql
            .with(" ORDER BY started_at DESC, id DESC LIMIT ", filter.limit as i64 + 1)
            .then(") page JOIN incident_data USING (id) ORDER BY started_at DESC, id DESC");
        Ok(Page::of(sql.rows::<(i64, String, String)>(self.reader().await?).await?, filter.limit))
    }

    pub async fn incident(&self, id: &str) -> Result<Option<PastIncident>> {
        let rows: Vec<(String,)> = Sql::new("SELECT data FROM incident_data")
            .with(" WHERE id = ", id)
            .rows(self.reader().await?)
            .await?;
        Ok(rows.first().map(|(data,)| serde_json::from_str(data)).transpose()?)
    }

    /// How this cluster's latest incidents about jobs ended.
    pub async fn precedents(&self) -> Result<Vec<Precedent>> {
        let rows: Vec<(String, String, String, String, i64, i64, String)> = Sql::new(
            "SELECT namespace, name, rule, reason, started_at, ended_at, resolution \
             FROM incidents JOIN subjects ON subject = job WHERE resolution <> ''",
        )
        .with(" AND cluster_key = ", key(&self.0.settings.cluster))
        .with(" ORDER BY ended_at DESC LIMIT ", PRECEDENTS_READ)
        .rows(self.reader().await?)
        .await?;
        let precedents =
            rows.into_iter().filter_map(|(namespace, job, rule, reason, from, to, resolution)| {
                Some(Precedent {
                    job: JobKey::new(&namespace, &job),
                    rule: serde_json::from_value(rule.into()).ok()?,
                    reason: reason.into(),
                    started_at: Time::from_unix_nanos(from)?,
                    ended_at: Time::from_unix_nanos(to)?,
                    resolution: serde_json::from_value(resolution.into()).ok()?,
                })
            });
        Ok(precedents.collect())
    }
}
