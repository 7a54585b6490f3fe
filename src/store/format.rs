//! The ledger's stored form: JSON with a version beside the engine's own fields.

use std::io::{Read, Write};

use anyhow::{Context, Result, anyhow, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::engine::Ledger;

const VERSION: u64 = 1;
const LARGEST_LEDGER: u64 = 512 << 20;

#[derive(Serialize, Deserialize)]
struct Stored<L> {
    version: u64,
    ledger: L,
}

pub fn encode(ledger: &Ledger) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(&Stored { version: VERSION, ledger })
}

/// The error completes "the ledger …".
pub fn decode(bytes: &[u8]) -> Result<Ledger> {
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
    Ok(ledger)
}

/// The form that is kept in Nomad's variables.
pub fn pack(ledger: &Ledger) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(&encode(ledger)?)?;
    Ok(BASE64.encode(gzip.finish()?))
}

/// gzip's checksum shows whether the parts of `text` belong together.
pub fn unpack(text: &str) -> Result<Ledger> {
    let (gzip, mut json) = (BASE64.decode(text).context("is not base64")?, Vec::new());
    GzDecoder::new(&gzip[..])
        .take(LARGEST_LEDGER + 1)
        .read_to_end(&mut json)
        .map_err(|error| anyhow!("is corrupt ({error})"))?;
    ensure!(json.len() as u64 <= LARGEST_LEDGER, "unpacks to over {} MiB", LARGEST_LEDGER >> 20);
    decode(&json)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    // Users have these on disk and in Nomad. Never regenerate them: add one for each new version.
    const FILE_1: &str = include_str!("../../tests/ledgers/version-1.json");
    const VARIABLE_1: &str = include_str!("../../tests/ledgers/version-1.base64");

    /// Later releases may add fields, and must keep every one that was stored.
    fn assert_kept(stored: &Value, kept: &Value, path: &str) {
        match stored {
            Value::Object(fields) => fields.iter().for_each(|(name, value)| {
                assert_kept(value, &kept[name], &format!("{path}.{name}"));
            }),
            Value::Array(items) => items.iter().enumerate().for_each(|(index, value)| {
                assert_kept(value, &kept[index], &format!("{path}[{index}]"));
            }),
            _ => assert_eq!(stored, kept, "{path}"),
        }
    }

    #[test]
    fn a_ledger_of_version_1_opens_whole_from_a_file_and_from_variables() {
        let stored: Value = serde_json::from_str(FILE_1).unwrap();
        for ledger in [decode(FILE_1.as_bytes()), unpack(VARIABLE_1.trim())] {
            let kept = serde_json::to_value(ledger.unwrap()).unwrap();
            assert_kept(&stored["ledger"], &kept, "ledger");
        }
    }
}
