//! Finds the ledger that was kept for the same cluster under another address.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::StateDirectory;
use crate::engine::{Identity, accounted_to};
use crate::model::{Ledger, Name, Table};
use crate::nomad::{self, Client};

/// `own` is a default directory, whose name follows from the address. `None` if it, or no
/// other that `is_wanted` has anything to carry on.
pub async fn find_elsewhere(
    own: &Path,
    cluster: &str,
    namespaces: &[Name],
    client: &Client,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Option<PathBuf>> {
    let base = own.parent().filter(|it| it.ends_with("nomad-watchdog"));
    let (Some(base), Ok(known)) = (base, StateDirectory::read(own, cluster)) else {
        return Ok(None);
    };
    if known.as_ref().is_some_and(matters) || !is_wanted(own) {
        return Ok(None);
    }
    let paths = base.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let ledgers =
        paths.filter_map(|path| Some((StateDirectory::read(&path, cluster).ok()??, path)));
    let mut ledgers =
        Vec::from_iter(ledgers.filter(|(ledger, path)| matters(ledger) && is_wanted(path)));
    ledgers.sort_by_key(|(ledger, _)| std::cmp::Reverse(accounted_to(ledger)));
    for (ledger, path) in ledgers {
        match is_same(Identity::of(&ledger), namespaces, client).await {
            Ok(true) => return Ok(Some(path)),
            Ok(false) => {}
            // With a ledger of its own, it must be able to start while Nomad is down.
            Err(_) if known.is_some() => {}
            Err(why) => bail!(
                "the ledger in {0} has open alerts, silences or a halt of a cluster that is also named {cluster}, \
                 and whether that is this one cannot be told: {why}; if it is, pass --state-dir {0}; \
                 if not, give this one its own `cluster` name or --state-dir",
                path.display()
            ),
        }
    }
    Ok(None)
}

fn matters(ledger: &Ledger) -> bool {
    let has = |table| !ledger.reader().all::<serde::de::IgnoredAny>(table).is_empty();
    [Table::Alert, Table::Silence, Table::Halt].into_iter().any(has)
}

async fn is_same(
    identity: Option<Identity>,
    namespaces: &[Name],
    client: &Client,
) -> Result<bool, String> {
    let identity = identity.filter(|it| !it.nodes.is_empty()).ok_or("it names no node")?;
    // Another shard's.
    if identity
        .namespaces
        .is_some_and(|its| !namespaces.is_empty() && !namespaces.iter().any(|it| its.contains(it)))
    {
        return Ok(false);
    }
    for node in &identity.nodes {
        if nomad::has_node(client, node).await.map_err(|error| error.to_string())? {
            return Ok(true);
        }
    }
    Ok(false)
}
