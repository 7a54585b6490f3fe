//! The ledger's stored form: JSON with a version beside the engine's own fields.

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use crate::engine::Ledger;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<L> {
    version: u64,
    ledger: L,
}

pub fn encode(ledger: &Ledger) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Stored { version: VERSION, ledger })
}

/// The error completes "the ledger …".
pub fn decode(bytes: &[u8], cluster: &str) -> Result<Ledger> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let corrupt = |error| anyhow!("is corrupt ({error})");
    let Header { version } = serde_json::from_slice(bytes).map_err(corrupt)?;
    ensure!(
        version == VERSION,
        "has version {version}, and this release reads version {VERSION}; run a newer release"
    );
    let Stored::<Ledger> { ledger, .. } = serde_json::from_slice(bytes).map_err(corrupt)?;
    ensure!(&*ledger.cluster == cluster, "is that of cluster {}, not {cluster}", ledger.cluster);
    Ok(ledger)
}
