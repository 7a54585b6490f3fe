//! Deletes what is too old, and the oldest of what takes too much room. Only this cluster's records.

use anyhow::Result;
use sqlx::AnyPool;

use super::History;
use super::keys::{DAY, HOUR, key};
use super::sql::{Sql, Value};
use crate::model::Time;

/// So that new records have their turn.
const ROWS_AT_ONCE: i64 = 5_000;
/// Incidents have this part of the room to themselves, so that a chatty job pushes none out.
const INCIDENTS_SHARE: u64 = 4;
const EVENT_SIZE: u64 = 800;
const INCIDENT_SIZE: u64 = 4_000;

impl History {
    /// Returns whether it is done.
    pub(super) async fn prune(&self, now: Time) -> Result<bool> {
        let (pool, settings) = (self.0.database.writer().await?, &self.0.settings);
        let (cluster, oldest) = (key(&settings.cluster), (now - settings.retention).unix_nanos());
        let for_incidents = settings.max_size / INCIDENTS_SHARE;

        let sizes =
            Sql::new("SELECT hour, bytes FROM sizes").with(" WHERE cluster_key = ", cluster);
        let newest = Sql::new("SELECT at FROM events").with(" WHERE cluster_key = ", cluster);
        let for_events = settings.max_size - for_incidents;
        let for_size = first_kept(sizes, (newest, EVENT_SIZE), for_events, pool).await?;
        if for_size > oldest {
            Sql::new("INSERT INTO cutoffs")
                .with_rows([[cluster, for_size.min(now.unix_nanos())].map(Value::from)])
                .then(" ON CONFLICT (cluster_key) DO UPDATE SET at = excluded.at WHERE cutoffs.at < excluded.at")
                .run(pool)
                .await?;
        }
        let cutoff = oldest.max(for_size);
        let events = Sql::new("DELETE FROM events WHERE id IN (SELECT id FROM events")
            .with(" WHERE at < ", cutoff)
            .with(" AND cluster_key = ", cluster)
            .with(" LIMIT ", ROWS_AT_ONCE);
        if events.then(") RETURNING id").rows::<(i64,)>(pool).await?.len() as i64 == ROWS_AT_ONCE {
            return Ok(false);
        }
        Sql::new("DELETE FROM sizes")
            .with(" WHERE hour < ", cutoff / HOUR)
            .with(" AND cluster_key = ", cluster)
            .run(pool)
            .await?;
        Sql::new("DELETE FROM days")
            .with(" WHERE day < ", oldest / DAY)
            .with(" AND cluster_key = ", cluster)
            .run(pool)
            .await?;

        let sizes = Sql::new(
            "SELECT ended_at / 3600000000000 AS hour, CAST(SUM(bytes) AS BIGINT) FROM incidents",
        )
        .with(" WHERE ended_at IS NOT NULL AND cluster_key = ", cluster)
        .then(" GROUP BY 1");
        let newest = Sql::new("SELECT ended_at FROM incidents")
            .with(" WHERE ended_at IS NOT NULL AND cluster_key = ", cluster);
        let cutoff =
            oldest.max(first_kept(sizes, (newest, INCIDENT_SIZE), for_incidents, pool).await?);
        let incidents = Sql::new("DELETE FROM incidents WHERE id IN (SELECT id FROM incidents")
            .with(" WHERE ended_at < ", cutoff)
            .with(" AND cluster_key = ", cluster)
            .with(" LIMIT ", ROWS_AT_ONCE);
        if incidents.then(") RETURNING id").rows::<(String,)>(pool).await?.len() as i64
            == ROWS_AT_ONCE
        {
            return Ok(false);
        }
        // For NOT EXISTS, PostgreSQL would read every event.
        Sql::new(
            "DELETE FROM subjects WHERE (SELECT MAX(at) FROM events WHERE job = subject) IS NULL \
             AND (SELECT MAX(at) FROM events WHERE node = subject AND node <> 0) IS NULL \
             AND NOT EXISTS (SELECT 1 FROM incident_subjects i WHERE i.subject = subjects.subject) \
             AND subject NOT IN (SELECT job FROM days)",
        )
        .with(" AND cluster = ", &*settings.cluster)
        .run(pool)
        .await?;
        Ok(true)
    }
}

/// The start of the oldest hour that fits, given each hour's bytes. If not even the newest does, it
/// goes by the `times` of the rows, and their usual size.
async fn first_kept(
    sizes: Sql,
    (times, usual): (Sql, u64),
    room: u64,
    pool: &AnyPool,
) -> Result<i64> {
    let hours: Vec<(i64, i64)> = sizes.then(" ORDER BY hour DESC").rows(pool).await?;
    let mut total = 0;
    let overflows = |(_, bytes): &(i64, i64)| {
        total += bytes.unsigned_abs();
        total > room
    };
    Ok(match hours.iter().position(overflows) {
        None => 0,
        Some(0) => {
            let last = times.with(" ORDER BY 1 DESC LIMIT 1 OFFSET ", (room / usual).cast_signed());
            last.rows::<(i64,)>(pool).await?.first().map_or(0, |(at,)| *at)
        }
        Some(at) => (hours[at].0 + 1) * HOUR,
    })
}
