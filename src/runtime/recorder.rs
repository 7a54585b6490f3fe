//! All that a watchdog would observe, for `record`. An engine runs only to choose which checks to
//! ask about.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::executor::{Connections, Executor, Observer};
use super::peer::Peer;
use super::{FRAMES_QUEUED, now, sources};
use crate::config::Config;
use crate::consul::Consul;
use crate::engine::{Engine, Event, EvidencePolicy, Input, Policy, Response, Settings, Start};
use crate::model::{Observation, Time};
use crate::nomad::{Client, Feed};

const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub struct Recorder {
    executor: Executor<Deaf>,
    batches: mpsc::Receiver<Vec<Observation>>,
    results: mpsc::UnboundedReceiver<Input>,
    tasks: JoinSet<()>,
    /// They wait until the feed has shown that Nomad answers.
    sources: Option<(Client, Option<Consul>, mpsc::Sender<Vec<Observation>>)>,
}

struct Deaf;

impl Observer for Deaf {
    fn observe(&mut self, _: &Event, _: Time) -> io::Result<()> {
        Ok(())
    }
}

impl Recorder {
    pub fn start(config: &Config) -> Result<Self> {
        let client = Client::new(config.connection()?)?;
        let settings = Settings {
            remediation: Policy::default(),
            evidence: EvidencePolicy::default(),
            ..config.engine()
        };
        let engine = Engine::new(settings, Start::default(), now());
        let (connections, results) = Connections::new(client.clone(), Peer::service(config));
        let (sender, batches) = mpsc::channel(FRAMES_QUEUED);
        let sources = Some((client.clone(), config.consul()?, sender.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(Feed::new(client, config.feed(), sender, Arc::default()).run());
        let executor = Executor::new(engine, Deaf, Some(connections));
        Ok(Self { executor, batches, results, tasks, sources })
    }

    /// `None` if the feed has failed. Dropping it loses nothing.
    pub async fn next(&mut self) -> Option<Vec<Observation>> {
        loop {
            let rest = self.executor.next_deadline().map_or(LONGEST_SLEEP, |at| at.since(now()));
            let (input, news) = tokio::select! {
                Some(batch) = self.batches.recv() => (Input::Observations(batch.clone()), Some(batch)),
                Some(result) = self.results.recv() => {
                    let news = match &result {
                        Input::Done(_, Response::Checks(_, it)) if !self.executor.view().is_known(it) => Some(vec![Observation::clone(it)]),
                        _ => None,
                    };
                    (result, news)
                }
                Some(_) = self.tasks.join_next() => return None,
                () = sleep(rest.min(LONGEST_SLEEP)) => (Input::Time, None),
            };
            self.executor.handle(now(), input).ok()?;
            let has_seen = self.executor.view().has_seen();
            if let Some((client, consul, sender)) = self.sources.take_if(|_| has_seen) {
                self.tasks.spawn(sources::watch(client, consul, sender));
            }
            if news.is_some() {
                return news;
            }
        }
    }
}
