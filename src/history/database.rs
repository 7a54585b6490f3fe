//! The connection, and the versions of the schema.

use std::fmt;
use std::fs::{DirBuilder, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use reqwest::Url;
use secrecy::ExposeSecret;
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::postgres::PgConnectOptions;
use sqlx::{AnyPool, ConnectOptions, Connection};
use tokio::sync::OnceCell;

use super::Location;

/// Each takes the schema from the version before. Never change one that is released: add another.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
/// Room to write a ledger of some thousand findings anew.
const RESERVE: ByteSize = ByteSize::mib(32);
const ROOM_TO_WRITE: ByteSize = ByteSize::mib(1);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const SQLITE: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; \
                      PRAGMA journal_size_limit = 8000000";
/// A schema of its own lets it share a database with anything.
const POSTGRES: &str = "SET search_path = nomad_watchdog; SET statement_timeout = '30s'; \
                        SET client_min_messages = error; SET jit = off";

pub struct Database {
    location: Location,
    options: AnyConnectOptions,
    pools: OnceCell<Pools>,
}

struct Pools {
    readers: AnyPool,
    /// A pool takes its connections in turn, and each of SQLite's has a thread, a heap and a cache
    /// that the others' writes empty. So writes keep to one.
    writer: AnyPool,
}

/// The error does not quote it.
pub fn check_url(url: &str) -> Result<(), &'static str> {
    let is_postgres =
        Url::parse(url).is_ok_and(|it| matches!(it.scheme(), "postgres" | "postgresql"));
    let is_valid = is_postgres && url.parse::<PgConnectOptions>().is_ok();
    is_valid.then_some(()).ok_or(
        "expected postgres://USER:PASSWORD@HOST/DATABASE, with special characters percent-encoded",
    )
}

impl Database {
    pub fn new(location: &Location) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let url = match location {
            Location::File(path) => {
                let path = std::path::absolute(path)?;
                let parts = path
                    .iter()
                    .skip(1)
                    .map(|it| percent_encode(it.as_encoded_bytes(), NON_ALPHANUMERIC).to_string());
                format!("sqlite:///{}", Vec::from_iter(parts).join("/"))
            }
            Location::Memory => "sqlite::memory:".into(),
            Location::Postgres(url) => url.expose_secret().into(),
        };
        let options: AnyConnectOptions =
            url.parse().map_err(|_| anyhow!("the history's URL cannot be read"))?;
        Ok(Self {
            location: location.clone(),
            options: options.disable_statement_logging(),
            pools: OnceCell::new(),
        })
    }

    pub async fn pool(&self) -> Result<&AnyPool> {
        Ok(&self.pools.get_or_try_init(|| self.open()).await?.readers)
    }

    pub async fn writer(&self) -> Result<&AnyPool> {
        Ok(&self.pools.get_or_try_init(|| self.open()).await?.writer)
    }

    fn free_space(&self) -> Result<u64> {
        let Location::File(path) = &self.location else { return Ok(u64::MAX) };
        let disk = rustix::fs::statvfs(path.as_path())?;
        Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    /// The ledger shares the disk, and matters more.
    fn ensure_room(&self) -> Result<()> {
        ensure!(
            self.free_space()? >= RESERVE.as_u64(),
            "its disk has less than {RESERVE} free, which is kept for the ledger"
        );
        Ok(())
    }

    /// The file may not grow, but its log may borrow half of the reserve.
    pub fn can_only_reuse_pages(&self) -> bool {
        self.free_space().is_ok_and(|it| (RESERVE.as_u64() / 2..RESERVE.as_u64()).contains(&it))
    }

    pub async fn ensure_room_to_write(&self) -> Result<()> {
        if self.can_only_reuse_pages() {
            let query =
                "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size";
            let free: i64 = sqlx::query_scalar(query).fetch_one(self.writer().await?).await?;
            if free.unsigned_abs() >= ROOM_TO_WRITE.as_u64() {
                return Ok(());
            }
        }
        self.ensure_room()
    }

    async fn open(&self) -> Result<Pools> {
        let is_postgres = matches!(self.location, Location::Postgres(_));
        if let Location::File(path) = &self.location {
            // It holds the ends of logs.
            path.parent()
                .map_or(Ok(()), |it| DirBuilder::new().recursive(true).mode(0o700).create(it))?;
            let file = OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
            if file.metadata()?.len() == 0 {
                self.ensure_room()?;
            }
        }
        // A pool hides why it cannot connect.
        let first = tokio::time::timeout(CONNECT_TIMEOUT, self.options.connect()).await;
        let mut first = first.map_err(|_| anyhow!("it did not answer in time"))??;
        let set_up = if is_postgres { POSTGRES } else { SQLITE };
        sqlx::raw_sql(set_up).execute(&mut first).await?;
        first.close().await?;
        let pool = AnyPoolOptions::new().acquire_timeout(CONNECT_TIMEOUT).after_connect(
            move |connection, _| {
                Box::pin(async move { sqlx::raw_sql(set_up).execute(connection).await.map(drop) })
            },
        );
        let pool = match self.location {
            Location::Memory => pool.max_connections(1).idle_timeout(None).max_lifetime(None),
            _ => pool.max_connections(4).idle_timeout(Duration::from_mins(1)),
        };
        let readers = pool.clone().connect_lazy_with(self.options.clone());
        let writer = match self.location {
            Location::File(_) => pool.max_connections(1).connect_lazy_with(self.options.clone()),
            Location::Memory | Location::Postgres(_) => readers.clone(),
        };
        migrate(&writer, is_postgres).await?;
        Ok(Pools { readers, writer })
    }
}

async fn migrate(pool: &AnyPool, is_postgres: bool) -> Result<()> {
    let mut transaction = pool.begin().await?;
    if is_postgres {
        // Several watchdogs may come at once. To create a schema needs a right that to use one does not.
        let prepare = "SELECT 1 FROM pg_advisory_xact_lock(7231458); DO $$ BEGIN \
            IF to_regnamespace('nomad_watchdog') IS NULL THEN CREATE SCHEMA nomad_watchdog; END IF; END $$";
        sqlx::raw_sql(prepare).execute(&mut *transaction).await?;
    }
    sqlx::raw_sql("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
        .execute(&mut *transaction)
        .await?;
    let version: i64 = sqlx::query_scalar("SELECT COALESCE(MAX(version), 0) FROM migrations")
        .fetch_one(&mut *transaction)
        .await?;
    let known = MIGRATIONS.len() as i64;
    ensure!(
        version <= known,
        "it has version {version}, and this release reads up to version {known}; run a newer release"
    );
    for (next, migration) in (1i64..).zip(MIGRATIONS).filter(|(next, _)| *next > version) {
        sqlx::raw_sql(migration).execute(&mut *transaction).await?;
        sqlx::query("INSERT INTO migrations VALUES ($1)")
            .bind(next)
            .execute(&mut *transaction)
            .await?;
    }
    Ok(transaction.commit().await?)
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Location::File(path) => path.display().fmt(f),
            Location::Memory => f.write_str("memory"),
            Location::Postgres(_) => write!(
                f,
                "PostgreSQL at {}",
                self.options.database_url.host_str().unwrap_or("its socket")
            ),
        }
    }
}
