//! What a copy in the Nomad job says of itself, in a file of its allocation.
//!
//! `install` and `uninstall` read it through Nomad, since they may run where no copy's port can
//! be reached.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::sleep;
use tracing::warn;

use crate::api::EngineHandle;
use crate::config::process_variables;
use crate::model::Sight;

pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
const INTERVAL: Duration = Duration::from_secs(1);

/// Other releases read it: add fields, and rename none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CopyState {
    pub release: String,
    /// The fingerprint of the job's variable as it last read it.
    pub variable: String,
    /// Why that is not in force.
    pub rejection: Option<String>,
    pub is_uninstalling: bool,
    /// It leads, and sees the cluster.
    pub sees: bool,
    /// Each receiver that has not taken its last message, and why.
    pub failing_receivers: Vec<String>,
}

impl CopyState {
    /// In the directory that Nomad calls `alloc`.
    pub const FILE: &str = "watchdog.json";

    /// An earlier process of this allocation may have left one.
    pub fn withdraw() {
        _ = path().map(fs::remove_file);
    }
}

fn path() -> Option<PathBuf> {
    Some(PathBuf::from(process_variables("NOMAD_ALLOC_DIR")?).join(CopyState::FILE))
}

pub async fn publish(seen: watch::Receiver<CopyState>, engine: EngineHandle) {
    let Some(path) = path() else { return };
    let (mut published, mut has_warned) = (None, false);
    loop {
        // Before the engine is asked, so that its answer is no older than this.
        let mut state = CopyState { release: RELEASE.into(), ..seen.borrow().clone() };
        let answer = engine.read(|view| {
            let failing = view.receivers().into_iter().filter(|it| it.is_failing);
            let failing = failing.map(|it| {
                let name = it.name.split('#').next().unwrap_or_default();
                format!("{name}: {}", it.last_error.unwrap_or_default())
            });
            (view.has_seen() && *view.sight() == Sight::Clear, failing.collect())
        });
        (state.sees, state.failing_receivers) = answer.await.unwrap_or_default();
        if published.as_ref() != Some(&state) {
            // A reader that finds half of it asks again.
            match tokio::fs::write(&path, serde_json::to_vec(&state).unwrap_or_default()).await {
                Ok(()) => published = Some(state),
                Err(error) if !std::mem::replace(&mut has_warned, true) => {
                    warn!("cannot write {}, which `install` waits for: {error}", path.display());
                }
                Err(_) => {}
            }
        }
        sleep(INTERVAL).await;
    }
}
