//! What every part of the feed needs: the way to Nomad, and the way to the engine.

use std::collections::HashSet;
use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, sleep};

use super::marks::Marks;
use super::{CONCURRENCY, FeedSettings, FeedStats};
use crate::model::{Blindness, JobKey, Observation, Sight};
use crate::nomad::client::{Answer, Request};
use crate::nomad::retry::{Patience, retry};
use crate::nomad::{Client, Error};

const QUEUED_BEFORE_PAGE: usize = 32;
const LONGEST_YIELD: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Link {
    pub client: Client,
    pub settings: Arc<FeedSettings>,
    pub stats: Arc<FeedStats>,
    pub marks: Arc<Marks>,
    streamed_jobs: Arc<Mutex<HashSet<JobKey>>>,
    turns: Arc<Semaphore>,
    engine: mpsc::Sender<Vec<Observation>>,
}

impl Link {
    pub fn new(
        client: Client,
        settings: FeedSettings,
        engine: mpsc::Sender<Vec<Observation>>,
        stats: Arc<FeedStats>,
    ) -> Self {
        let (marks, streamed_jobs) = Default::default();
        let turns = Semaphore::new(CONCURRENCY).into();
        Self { client, settings: settings.into(), stats, marks, streamed_jobs, turns, engine }
    }

    pub async fn get(&self, request: &Request, patience: Patience) -> Result<Answer, Error> {
        self.get_into(request, patience, Vec::new()).await
    }

    /// The answer's body takes over the memory of `spare`.
    pub async fn get_into(
        &self,
        request: &Request,
        patience: Patience,
        mut spare: Vec<u8>,
    ) -> Result<Answer, Error> {
        let attempt = || {
            let spare = take(&mut spare);
            async move {
                let _turn = self.turns.acquire().await;
                self.client.get_into(request, spare).await
            }
        };
        retry(patience, attempt).await
    }

    /// The jobs that a stream has delivered since the last listing began.
    pub fn streamed_jobs(&self) -> MutexGuard<'_, HashSet<JobKey>> {
        self.streamed_jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// While it is, streams are not read.
    pub fn is_engine_full(&self) -> bool {
        self.engine.capacity() == 0
    }

    pub async fn tell(&self, observations: Vec<Observation>) {
        // The engine stops listening only at shutdown, which ends the feed too.
        let _ = self.engine.send(observations).await;
    }

    /// A page can wait and the stream cannot, so pages leave the queue to frames.
    pub async fn tell_page(&self, observations: Vec<Observation>) {
        let queued = || self.engine.max_capacity() - self.engine.capacity();
        // Not for ever: a listing must end even if frames keep the engine busy.
        let deadline = Instant::now() + LONGEST_YIELD;
        while queued() > QUEUED_BEFORE_PAGE && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        self.tell(observations).await;
    }

    pub async fn tell_blind(&self, reason: Blindness, detail: impl ToString) {
        self.tell(vec![Observation::Sight(Sight::Blind { reason, detail: detail.to_string() })])
            .await;
    }
}
