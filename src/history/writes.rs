//! Writes a batch in one transaction. To write a record again changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use sqlx::AnyConnection;

use super::History;
use super::keys::{self, DAY, HOUR, Measure, key};
use super::queue::Batch;
use super::sql::{Sql, Value};
use crate::model::{EntryKind, Name, PastEvent, PastIncident, Resolution, Time};

/// What a record takes beside its JSON, in its row and its indexes.
const OVERHEAD: usize = 250;
/// Each statement is a round trip, in SQLite to another thread.
const ROWS_AT_ONCE: usize = 128;

/// The jobs and nodes that a batch names, by their keys.
#[derive(Default)]
struct Subjects<'a>(BTreeMap<i64, [&'a str; 3]>);

impl<'a> Subjects<'a> {
    /// Zero if there is no name.
    fn add(
        &mut self,
        cluster: &'a str,
        namespace: Option<&'a Name>,
        name: Option<&'a Name>,
    ) -> i64 {
        let Some(name) = name else { return 0 };
        let namespace = namespace.map_or("", |it| it);
        let subject = keys::subject(cluster, namespace, name);
        self.0.insert(subject, [cluster, namespace, name]);
        subject
    }
}

impl History {
    /// Returns about how many bytes it has added.
    pub(super) async fn write(&self, batch: &Batch, now: Time) -> Result<u64> {
        let pool = self.0.database.writer().await?;
        self.0.database.ensure_room_to_write().await?;
        // SQLite waits for its one writer only at the start of a transaction.
        let begin = if self.is_postgres() { "BEGIN" } else { "BEGIN IMMEDIATE" };
        let (mut transaction, mut subjects) = (pool.begin_with(begin).await?, Subjects::default());
        if let Some((ids, at)) = &batch.only_open {
            self.end_all_but(&mut transaction, ids, *at).await?;
        }
        let mut bytes = 0;
        for incidents in batch.incidents.chunks(ROWS_AT_ONCE) {
            bytes += write_incidents(&mut transaction, incidents, &mut subjects).await?;
        }
        let cutoff = Sql::new("SELECT at FROM cutoffs")
            .with(" WHERE cluster_key = ", key(&self.0.settings.cluster));
        let cutoffs = cutoff.rows::<(i64,)>(&mut *transaction).await?.into_iter().map(|(at,)| at);
        let oldest = cutoffs.fold((now - self.0.settings.retention).unix_nanos(), i64::max);
        let kept = batch.events.iter().filter(|it| it.entry.at.unix_nanos() >= oldest);
        for events in Vec::from_iter(kept).chunks(ROWS_AT_ONCE) {
            bytes += write_events(&mut transaction, events, &mut subjects).await?;
        }
        for rows in Vec::from_iter(subjects.0).chunks(ROWS_AT_ONCE) {
            let row = |&(subject, [cluster, namespace, name]): &(i64, [&str; 3])| {
                [subject.into(), key(name).into(), cluster.into(), namespace.into(), name.into()]
            };
            Sql::new("INSERT INTO subjects")
                .with_rows(rows.iter().map(row))
                .then(" ON CONFLICT DO NOTHING")
                .run_in_bulk(&mut transaction)
                .await?;
        }
        transaction.commit().await?;
        Ok(bytes as u64)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.0.settings.location, super::Location::Postgres(_))
    }

    /// Ends those that an earlier process left open, and that the ledger did not hand on.
    async fn end_all_but(
        &self,
        database: &mut AnyConnection,
        ids: &[Name],
        at: Time,
    ) -> Result<()> {
        let open: Vec<(String,)> = Sql::new("SELECT id FROM incidents WHERE ended_at IS NULL")
            .with(" AND cluster_key = ", key(&self.0.settings.cluster))
            .with(" AND shard = ", self.0.settings.shard.as_deref().unwrap_or_default())
            .rows(&mut *database)
            .await?;
        let ids = BTreeSet::from_iter(ids.iter().map(|it| &**it));
        let lost = Vec::from_iter(open.iter().map(|(id,)| &**id).filter(|id| !ids.contains(id)));
        for ids in lost.chunks(ROWS_AT_ONCE) {
            let mut incidents =
                Vec::from_iter(stored(database, ids.iter().copied()).await?.into_values());
            incidents.iter_mut().for_each(|it| {
                (it.ended_at, it.resolution) = (Some(at), Some(Resolution::Unwatched))
            });
            write_incidents(database, &incidents, &mut Subjects::default()).await?;
        }
        Ok(())
    }
}

async fn stored(
    database: &mut AnyConnection,
    ids: impl Iterator<Item = &str>,
) -> Result<BTreeMap<String, PastIncident>> {
    let rows: Vec<(String, String)> = Sql::new("SELECT id, data FROM incident_data")
        .with_list(" WHERE id IN ", ids.map(Value::from))
        .rows_in_bulk(database)
        .await?;
    Ok(rows
        .into_iter()
        .filter_map(|(id, data)| Some((id, serde_json::from_str(&data).ok()?)))
        .collect())
}

async fn write_incidents<'a>(
    database: &mut AnyConnection,
    incidents: &'a [PastIncident],
    subjects: &mut Subjects<'a>,
) -> Result<usize> {
    if incidents.is_empty() {
        return Ok(0);
    }
    let mut known = stored(database, incidents.iter().map(|it| &*it.id)).await?;
    let (mut rows, mut texts, mut links, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for later in incidents {
        let (id, cluster) = (&*later.id, &*later.cluster);
        let of_jobs = later.jobs.iter().map(|it| (Some(&it.namespace), &it.id));
        for (namespace, name) in of_jobs.chain(later.nodes.iter().map(|it| (None, it))) {
            links.push([id.into(), subjects.add(cluster, namespace, Some(name)).into()]);
        }
        let merged = known.remove(id).map(|mut it| {
            it.absorb(later.clone());
            it
        });
        let incident = merged.as_ref().unwrap_or(later);
        let (data, finding) = (serde_json::to_string(incident)?, &incident.finding);
        let size = data.len() + OVERHEAD;
        bytes += size;
        rows.push([
            id.into(),
            key(cluster).into(),
            incident.shard.as_deref().unwrap_or_default().into(),
            incident.started_at.unix_nanos().into(),
            Value::Number(incident.ended_at.map(Time::unix_nanos)),
            incident.resolution.map_or("", Into::into).into(),
            i64::from(incident.merged_into.is_some()).into(),
            keys::rank(incident.severity).into(),
            finding.job_key().map_or(0, |it| keys::subject(cluster, &it.namespace, &it.id)).into(),
            (*finding.rule).into(),
            (*finding.reason).into(),
            (size as i64).into(),
        ]);
        texts.push([id.into(), Value::Text(data)]);
    }
    Sql::new("INSERT INTO incidents")
        .with_rows(rows)
        .then(
            " ON CONFLICT (id) DO UPDATE SET started_at = excluded.started_at, ended_at = excluded.ended_at, \
             resolution = excluded.resolution, is_merged = excluded.is_merged, severity = excluded.severity, \
             job = excluded.job, rule = excluded.rule, reason = excluded.reason, bytes = excluded.bytes",
        )
        .run_in_bulk(database)
        .await?;
    Sql::new("INSERT INTO incident_data")
        .with_rows(texts)
        .then(" ON CONFLICT (id) DO UPDATE SET data = excluded.data")
        .run_in_bulk(database)
        .await?;
    for links in links.chunks(ROWS_AT_ONCE) {
        Sql::new("INSERT INTO incident_subjects")
            .with_rows(links.iter().cloned())
            .then(" ON CONFLICT DO NOTHING")
            .run_in_bulk(database)
            .await?;
    }
    Ok(bytes)
}

async fn write_events<'a>(
    database: &mut AnyConnection,
    events: &[&'a PastEvent],
    subjects: &mut Subjects<'a>,
) -> Result<usize> {
    let (mut rows, mut counted) = (Vec::new(), BTreeMap::new());
    for event in events {
        let (id, cluster, at) = (key(&event.id), key(&event.cluster), event.entry.at.unix_nanos());
        let job = subjects.add(&event.cluster, event.namespace.as_ref(), event.job.as_ref());
        let node = subjects.add(&event.cluster, None, event.node.as_ref());
        let measure = Measure::of(event).map_or(0, |it| it as i64);
        let amount = event.entry.count.min(u32::MAX.into()) as i64;
        let milliseconds = (event.duration_seconds.unwrap_or_default().min(1e9) * 1e3) as i64;
        let data = serde_json::to_string(event)?;
        counted
            .insert(id, (cluster, at, job, measure, amount, milliseconds, data.len() + OVERHEAD));
        let is_run = i64::from(event.entry.kind == EntryKind::Run);
        let [a, b, c, d, e, f, g, h, i] =
            [id, cluster, at, job, node, is_run, measure, amount, milliseconds].map(Value::from);
        rows.push([a, b, c, d, e, f, g, h, i, Value::Text(data)]);
    }
    let new: Vec<(i64,)> = Sql::new("INSERT INTO events")
        .with_rows(rows)
        .then(" ON CONFLICT DO NOTHING RETURNING id")
        .rows_in_bulk(database)
        .await?;

    // In the order of their keys, so that two shards cannot deadlock.
    let (mut days, mut sizes) = (BTreeMap::<_, (i64, i64)>::new(), BTreeMap::<_, usize>::new());
    for &(cluster, at, job, measure, amount, milliseconds, size) in
        new.iter().filter_map(|(id,)| counted.get(id))
    {
        *sizes.entry((cluster, at / HOUR)).or_default() += size;
        if measure != 0 {
            let sums = days.entry((at / DAY, job, measure, cluster)).or_default();
            *sums = (sums.0 + amount, sums.1 + milliseconds);
        }
    }
    if !days.is_empty() {
        let row = |((day, job, measure, cluster), (amount, time))| {
            [day, job, measure, cluster, amount, time].map(Value::from)
        };
        Sql::new("INSERT INTO days")
            .with_rows(days.into_iter().map(row))
            .then(" ON CONFLICT (day, job, measure) DO UPDATE SET amount = days.amount + excluded.amount, \
                   milliseconds = days.milliseconds + excluded.milliseconds")
            .run_in_bulk(database)
            .await?;
    }
    if !sizes.is_empty() {
        Sql::new("INSERT INTO sizes")
            .with_rows(sizes.iter().map(|(&(cluster, hour), &size)| [cluster, hour, size as i64].map(Value::from)))
            .then(" ON CONFLICT (cluster_key, hour) DO UPDATE SET bytes = sizes.bytes + excluded.bytes")
            .run_in_bulk(database)
            .await?;
    }
    Ok(sizes.values().sum())
}
