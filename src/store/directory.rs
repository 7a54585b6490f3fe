//! The ledger as a file, in a directory that one process holds.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::format;
use crate::engine::Ledger;

pub struct StateDirectory {
    path: PathBuf,
    /// The kernel releases it however the process ends, so it is never stale.
    _lock: File,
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
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let unwritable = |error| OpenError::Unwritable(path.into(), error);
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(unwritable)?;
        let lock = create_private(&path.join("lock")).map_err(unwritable)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse(path.into())),
            Err(TryLockError::Error(error)) => Err(unwritable(error)),
        }
    }

    /// Needs no lock, since the file is only ever replaced whole.
    pub fn read(directory: &Path, cluster: &str) -> Result<Option<Ledger>> {
        let path = directory.join("ledger.json");
        let name = path.display();
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.with_context(|| format!("cannot read the ledger {name}"))?,
        };
        let advice =
            "it was left as it is; to start afresh, which repeats open alerts, move it away";
        // A directory can be given to the wrong watchdog, whereas variables belong to their cluster.
        let is_ours = |ledger: Ledger| {
            ensure!(
                &*ledger.cluster == cluster,
                "is that of cluster {}, not {cluster}",
                ledger.cluster
            );
            Ok(Some(ledger))
        };
        format::decode(&bytes)
            .and_then(is_ours)
            .map_err(|error| anyhow!("the ledger {name} {error}; {advice}"))
    }

    /// Either the old ledger or the new one is in place afterwards, whatever goes wrong.
    pub fn save(&self, ledger: &Ledger) -> Result<()> {
        let draft = self.path.join("ledger.json.new");
        let replace = || {
            let mut file = create_private(&draft)?;
            file.write_all(&format::encode(ledger)?)?;
            file.sync_all()?;
            fs::rename(&draft, self.path.join("ledger.json"))?;
            File::open(&self.path)?.sync_all()
        };
        replace()
            .inspect_err(|_: &io::Error| _ = fs::remove_file(&draft))
            .with_context(|| format!("cannot save the ledger in {}", self.path.display()))
    }
}
