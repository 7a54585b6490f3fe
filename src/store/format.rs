//! The ledger's stored form: JSON with a version beside the records.

use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use super::version_1;
use crate::model::{Changes, Name};

pub const VERSION: u64 = 2;
const LARGEST_LEDGER: u64 = 512 << 20;

/// A whole ledger, or in variables one segment of it.
#[derive(Serialize, Deserialize)]
pub struct Stored<Records = Changes> {
    pub version: u64,
    /// Only in a file, since variables belong to their cluster.
    pub cluster: Option<Name>,
    /// Only in a file. The journal that continues it has the same.
    pub generation: Option<String>,
    pub records: Records,
}

/// The error completes "the ledger …".
pub fn decode(bytes: &[u8]) -> Result<Stored> {
    #[derive(Deserialize)]
    struct Header {
        version: u64,
    }
    let corrupt = |error| anyhow!("is corrupt ({error})");
    match serde_json::from_slice::<Header>(bytes).map_err(corrupt)?.version {
        1 => version_1::migrate(bytes).map_err(corrupt),
        VERSION => serde_json::from_slice(bytes).map_err(corrupt),
        other => bail!(
            "has version {other}, and this release reads up to version {VERSION}; run a newer release"
        ),
    }
}

/// The form that is kept in Nomad's variables.
pub fn pack(records: &Changes) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&serde_json::to_vec(&Stored {
        version: VERSION,
        cluster: None,
        generation: None,
        records,
    })?)?;
    Ok(BASE64.encode(gzip.finish()?))
}

/// gzip's checksum shows whether the parts of `text` belong together.
pub fn unpack(text: &str) -> Result<Changes> {
    let (gzip, mut json) = (BASE64.decode(text).context("is not base64")?, Vec::new());
    GzDecoder::new(&gzip[..])
        .take(LARGEST_LEDGER + 1)
        .read_to_end(&mut json)
        .map_err(|error| anyhow!("is corrupt ({error})"))?;
    ensure!(json.len() as u64 <= LARGEST_LEDGER, "unpacks to over {} MiB", LARGEST_LEDGER >> 20);
    Ok(decode(&json)?.records)
}
