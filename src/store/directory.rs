//! The ledger in a directory that one process holds.
//!
//! `ledger.json` is only ever replaced whole. Each save since then is a line of `ledger.journal`,
//! until the two take twice the room that the ledger needs.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::format::{self, Stored, VERSION};
use crate::model::{Changes, Ledger, Name};

const FILE: &str = "ledger.json";
const JOURNAL: &str = "ledger.journal";
/// Up to this size, to write it all costs the disk no more than to append.
const SMALL: usize = 16 << 10;

pub struct StateDirectory {
    path: PathBuf,
    /// The kernel releases it however the process ends, so it is never stale.
    _lock: File,
    cluster: Name,
    ledger: Ledger,
    /// With the size of both files. `None` until the first save, and after one that failed.
    journal: Option<(File, usize)>,
}

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error(
        "another nomad-watchdog is using the state directory {0}; stop it, or give this one its own with --state-dir"
    )]
    InUse(PathBuf),
    #[error("cannot write to the state directory {0}: {1}")]
    Unwritable(PathBuf, io::Error),
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

impl StateDirectory {
    pub fn open(path: &Path, cluster: Name) -> Result<Self, OpenError> {
        let unwritable = |error| OpenError::Unwritable(path.into(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unwritable)?;
        let lock = create_private(&path.join("lock")).map_err(unwritable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.into(),
                _lock: lock,
                cluster,
                ledger: Ledger::default(),
                journal: None,
            }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.into())),
            Err(TryLockError::Error(error)) => Err(unwritable(error)),
        }
    }

    /// Call it before the first save, which would otherwise replace what is there.
    pub fn load(&mut self) -> Result<Ledger> {
        self.ledger = Self::read(&self.path, &self.cluster)?.unwrap_or_default();
        Ok(self.ledger.clone())
    }

    /// Needs no lock.
    pub fn read(directory: &Path, cluster: &str) -> Result<Option<Ledger>> {
        let read = |name| match fs::read(directory.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => bytes.map(Some).with_context(|| {
                format!("cannot read the ledger {}", directory.join(name).display())
            }),
        };
        // In this order, since a file that is newer than the journal has all that the journal had.
        let (journal, Some(file)) = (read(JOURNAL)?.unwrap_or_default(), read(FILE)?) else {
            return Ok(None);
        };
        let advice =
            "it was left as it is; to start afresh, which repeats open alerts, move it away";
        let name = directory.join(FILE);
        assemble(&file, &journal, cluster)
            .map(Some)
            .map_err(|error| anyhow!("the ledger {} {error}; {advice}", name.display()))
    }

    /// Either all of the changes are in place afterwards or none is, whatever goes wrong.
    pub fn save(&mut self, changes: &Changes) -> Result<()> {
        self.ledger.apply(changes);
        let needed = self.ledger.size();
        let saved =
            match self.journal.take().filter(|(_, size)| needed > SMALL && *size < 2 * needed) {
                Some((journal, size)) => append(journal, size, changes),
                None => self.rewrite(),
            };
        self.journal = Some(
            saved.with_context(|| format!("cannot save the ledger in {}", self.path.display()))?,
        );
        Ok(())
    }

    fn rewrite(&self) -> io::Result<(File, usize)> {
        let (draft, generation) =
            (self.path.join("ledger.json.new"), format!("{:032x}", fastrand::u128(..)));
        let (cluster, records) = (Some(self.cluster.clone()), &self.ledger);
        let bytes = serde_json::to_vec(&Stored {
            version: VERSION,
            cluster,
            generation: Some(generation.clone()),
            records,
        })?;
        let replace = || {
            let mut file = create_private(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(&draft, self.path.join(FILE))?;
            File::open(&self.path)?.sync_all()
        };
        replace().inspect_err(|_: &io::Error| _ = fs::remove_file(&draft))?;
        // Only now, or a crash could leave the old file without its journal.
        let is_new = !self.path.join(JOURNAL).exists();
        let mut journal = create_private(&self.path.join(JOURNAL))?;
        writeln!(journal, "{generation}")?;
        if is_new {
            File::open(&self.path)?.sync_all()?;
        }
        Ok((journal, bytes.len()))
    }
}

fn append(mut journal: File, size: usize, changes: &Changes) -> io::Result<(File, usize)> {
    let mut line = serde_json::to_vec(changes)?;
    line.push(b'\n');
    journal.write_all(&line)?;
    journal.sync_data()?;
    Ok((journal, size + line.len()))
}

/// The error completes "the ledger …".
fn assemble(file: &[u8], journal: &[u8], cluster: &str) -> Result<Ledger> {
    let stored = format::decode(file)?;
    // A directory can be given to the wrong watchdog.
    let own = stored.cluster.unwrap_or_default();
    ensure!(*own == *cluster, "is that of cluster {own}, not {cluster}");
    let mut ledger = Ledger::from(stored.records);
    let mut lines = journal.trim_ascii_end().split(|&byte| byte == b'\n').peekable();
    if lines.next() == stored.generation.as_ref().map(String::as_bytes) {
        while let Some(line) = lines.next() {
            match serde_json::from_slice(line) {
                Ok(changes) => ledger.apply(&changes),
                // A crash can cut the last save short, and nothing has relied on that one.
                Err(error) => ensure!(lines.peek().is_none(), "is corrupt in {JOURNAL} ({error})"),
            }
        }
    }
    Ok(ledger)
}
