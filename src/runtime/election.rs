//! Life under `ha`: standing by, taking over, and leading until that is lost.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::control::Control;
use super::cut_off::Obstacle;
use super::driver;
use super::storage::Store;
use super::term::{Announcer, End, Term};
use crate::api::{Access, Role};
use crate::engine::Leadership;
use crate::model::{Finding, Ledger, Sight};
use crate::nomad::{self, FeedStats};
use crate::store::{Election, Fenced, Lease, VariableStore};

const CLAIM_RETRY: Duration = Duration::from_secs(1);

pub struct Candidate<'a> {
    pub election: Election,
    pub role: &'a watch::Sender<Role>,
    pub cut_off: watch::Sender<Option<Obstacle>>,
}

impl Candidate<'_> {
    /// Until it is told to stop.
    pub async fn run(
        &self,
        control: &mut Control<'_>,
        feed: &Arc<FeedStats>,
        announcer: &mut Announcer<impl FnMut(Finding)>,
    ) -> Result<()> {
        while let Some((lease, store, ledger)) = self.take_over(control).await? {
            let advertising = self.keep_advertising(lease.id().into(), control.access.subscribe());
            let term =
                Term { ledger: Some((Store::Variables(store.into()), ledger)), lease: Some(lease) };
            let end = tokio::select! {
                end = term.serve(control, self.role, feed, announcer) => end?,
                never = advertising => match never {},
            };
            if end == End::Stopped {
                break;
            }
        }
        Ok(())
    }

    fn note_cut_off(&self, error: &nomad::Error, holds_lock: bool) {
        let detail = format!("no copy can take the lead: {error}");
        let sight = Sight::Blind { reason: error.blindness(), detail };
        self.role.send_replace(Role::Undecided);
        self.cut_off.send_replace(Some(Obstacle { sight, holds_lock }));
    }

    /// Standbys pass requests on only while the lock has proofs for the tokens in force.
    async fn keep_advertising(
        &self,
        id: String,
        mut access: watch::Receiver<Access>,
    ) -> Infallible {
        loop {
            // The lease says so if the lock cannot be reached.
            while self.election.advertise(&id).await.is_err() {
                sleep(CLAIM_RETRY).await;
            }
            if access.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Stands by until this process has both the lock and the ledger, or is told to stop.
    async fn take_over(
        &self,
        control: &mut Control<'_>,
    ) -> Result<Option<(Lease, VariableStore, Ledger)>> {
        loop {
            let on_standby = |leader| {
                self.role.send_replace(Role::Standby { leader });
                self.cut_off.send_replace(None);
            };
            let lease = tokio::select! {
                lease = self.election.win(on_standby, |error| self.note_cut_off(error, false)) => lease?,
                () = control.until_stop() => return Ok(None),
            };
            self.role.send_replace(Role::Standby { leader: None });
            let end = tokio::select! {
                claimed = self.claim_ledger(&lease) => match claimed {
                    Ok(Some((store, ledger))) => return Ok(Some((lease, store, ledger))),
                    Ok(None) => continue,
                    Err(error) => Err(error),
                },
                () = control.until_stop() => Ok(None),
            };
            _ = timeout(driver::SHUTDOWN_GRACE, lease.release()).await;
            return end;
        }
    }

    /// `None` if the lease runs out first.
    async fn claim_ledger(&self, lease: &Lease) -> Result<Option<(VariableStore, Ledger)>> {
        let mut has_warned = false;
        while lease.leadership() == Leadership::Leading {
            match VariableStore::claim(&self.election.settings, self.election.client.clone(), lease)
                .await
            {
                Ok(claimed) => {
                    self.cut_off.send_replace(None);
                    return Ok(Some(claimed));
                }
                Err(error) if error.is::<Fenced>() => {}
                Err(error) => {
                    let error = error.downcast::<nomad::Error>()?;
                    self.note_cut_off(&error, true);
                    if !std::mem::replace(&mut has_warned, true) {
                        warn!("cannot take the ledger over: {error}; retrying");
                    }
                }
            }
            sleep(CLAIM_RETRY).await;
        }
        Ok(None)
    }
}
