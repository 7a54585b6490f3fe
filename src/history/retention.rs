//! Deletes what is too old, and the oldest of what takes too much room. Only this cluster's records.

use anyhow::Result;
use sqlx::AnyPool;

use super::History;
use super::keys::{DAY, HOUR, key};
use super::sql::Sql;
use crate::model::Time;

/// So that new records have their turn.
const ROWS_AT_ONCE: i64 = 5_000;
/// Incidents have this part of the room to themselves, so that a chatty job pushes none out.
const INCIDENTS_SHARE: u64 = 4;

impl History {
    /// Returns whether it is done.
    pub(super) async fn prune(&self, now: Time) -> Result<bool> {
        let (pool, settings) = (self.0.database.pool().await?, &self.0.settings);
        let (cluster, oldest) = (key(&settings.cluster), (now - settings.retention).unix_nanos());
        let for_incidents = settings.max_size / INCIDENTS_SHARE;

        let sizes =
            Sql::new("SELECT hour, bytes FROM sizes").with(" WHERE cluster_key = ", cluster);
        let cutoff = oldest.max(first_kept(sizes, settings.max_size - for_incidents, pool).await?);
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
        let cutoff = oldest.max(first_kept(sizes, for_incidents, pool).await?);
        let incidents = Sql::new("DELETE FROM incidents WHERE id IN (SELECT id FROM incidents")
            .with(" WHERE ended_at < ", cutoff)
            .with(" AND cluster_key = ", cluster)
            .with(" LIMIT ", ROWS_AT_ONCE);
        if incidents.then(") RETURNING id").rows::<(String,)>(pool).await?.len() as i64
            == ROWS_AT_ONCE
        {
            return Ok(false);
        }
        Sql::new(
            "DELETE FROM subjects WHERE NOT EXISTS (SELECT 1 FROM events WHERE job = subject) \
             AND NOT EXISTS (SELECT 1 FROM events WHERE node = subject AND node <> 0) \
             AND NOT EXISTS (SELECT 1 FROM incident_subjects i WHERE i.subject = subjects.subject) \
             AND subject NOT IN (SELECT job FROM days)",
        )
        .with(" AND cluster = ", &*settings.cluster)
        .run(pool)
        .await?;
        Ok(true)
    }
}

/// The start of the oldest hour that fits, given each hour's bytes. The newest always stays.
async fn first_kept(sizes: Sql, room: u64, pool: &AnyPool) -> Result<i64> {
    let (hours, mut total): (Vec<(i64, i64)>, u64) =
        (sizes.then(" ORDER BY hour DESC").rows(pool).await?, 0);
    let overflows = |(at, (_, bytes)): &(usize, &(i64, i64))| {
        total += bytes.unsigned_abs();
        total > room && *at > 0
    };
    Ok(hours.iter().enumerate().find(overflows).map_or(0, |(_, (hour, _))| (hour + 1) * HOUR))
}
