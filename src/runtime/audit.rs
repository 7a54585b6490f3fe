//! One look at the cluster, and one round of remediation on what it found.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::executor::{Connections, Executor, Observer};
use super::peer::{Peer, fixes_directory};
use super::storage::Store;
use super::{BATCHES_QUEUED, now};
use crate::config::Config;
use crate::consul;
use crate::engine::{Command, Engine, Event, Input, Start, View};
use crate::model::{Action, Changes, Decision, Elapsed, JobName, Observation, Time};
use crate::nomad::{self, Client, Feed, FeedSettings};
use crate::store::StateDirectory;

/// For all the logs, however many clients do not answer.
const LONGEST_READING: Duration = Duration::from_secs(5);
const LONGEST_POLLING: Duration = Duration::from_secs(30);

pub struct Audit {
    executor: Executor<Notes>,
    results: mpsc::UnboundedReceiver<Input>,
    /// Without the ledgers, the guards that they hold cannot be kept.
    unread_ledger: Option<anyhow::Error>,
}

#[derive(Default)]
struct Notes {
    warnings: Vec<String>,
    decisions: Vec<Decision>,
}

impl Observer for Notes {
    fn observe(&mut self, event: &Event, _: Time) -> io::Result<()> {
        match event {
            Event::Warning(warning) => self.warnings.push(warning.clone()),
            Event::Decision(decision) => self.decisions.push(decision.clone()),
            _ => {}
        }
        Ok(())
    }
}

impl Audit {
    /// `on_page` is told how many objects have been listed so far. With `jobs`, it knows of no others.
    pub async fn new(config: &Config, jobs: Vec<JobName>, on_page: impl Fn(usize)) -> Result<Self> {
        let client = Client::new(config.connection()?)?;
        let engine =
            Engine::new(config.engine(), Start { is_by_hand: true, ..Start::default() }, now());
        let (mut connections, results) = Connections::new(client.clone(), Peer::service(config));
        connections.looks_after_writing = true;
        let mut executor = Executor::new(engine, Notes::default(), Some(connections));
        let mut unread_ledger = None;
        for peer in [Peer::service(config), Peer::fixes(config)] {
            match peer.read(&client).await {
                Ok(ledger) => executor.take_in(now(), ledger),
                Err(error) => unread_ledger = unread_ledger.or(Some(error)),
            }
        }

        let consul = config.consul()?;
        let (sender, mut batches) = mpsc::channel(BATCHES_QUEUED);
        let feed = Feed::new(
            client.clone(),
            FeedSettings { jobs, ..config.feed() },
            sender,
            Arc::default(),
        );
        let (omissions, judged) = tokio::join!(feed.list_once(), async {
            let mut listed = 0;
            while let Some(batch) = batches.recv().await {
                listed +=
                    batch.iter().filter(|it| matches!(it, Observation::Listed { .. })).count();
                on_page(listed);
                executor.handle(now(), Input::Observations(batch))?;
            }
            io::Result::Ok(())
        });
        judged?;
        let unread = unread_ledger.iter().map(|error| format!("{error:#}"));
        executor.observer.warnings.splice(..0, omissions?.into_iter().chain(unread));
        let (servers, critical) =
            tokio::join!(nomad::read_servers(&client), consul::read(consul.as_ref()));
        executor.handle(now(), Input::Observations(vec![servers, critical]))?;
        let mut audit = Self { executor, results, unread_ledger };
        audit.ask_about_checks().await?;
        timeout(LONGEST_READING, audit.settle()).await.unwrap_or(Ok(()))?;
        Ok(audit)
    }

    async fn ask_about_checks(&mut self) -> io::Result<()> {
        let ask = async {
            while self.view().is_polling() {
                let due =
                    self.executor.next_deadline().map_or(LONGEST_POLLING, |at| at.since(now()));
                let result = timeout(due, self.results.recv()).await;
                self.executor.handle(now(), result.ok().flatten().unwrap_or(Input::Time))?;
            }
            io::Result::Ok(())
        };
        match timeout(LONGEST_POLLING, ask).await {
            Ok(asked) => asked?,
            Err(_) => self.executor.observer.warnings.push(format!(
                "not every allocation's checks were asked about within {}; raise checks.requests_per_second",
                Elapsed(LONGEST_POLLING)
            )),
        }
        Ok(())
    }

    pub fn view(&self) -> View<'_> {
        self.executor.view()
    }

    /// What had to be left out or ignored, and why.
    pub fn warnings(&self) -> &[String] {
        &self.executor.observer.warnings
    }

    /// Takes those of `actions` that the guards still allow, and returns what was decided.
    pub async fn fix(&mut self, config: &Config, actions: Vec<Action>) -> Result<Vec<Decision>> {
        self.unread_ledger.take().map_or(Ok(()), Err)?;
        let path = fixes_directory(config)
            .context("there is no directory in which to record fixes; set state_dir")?;
        let mut directory = StateDirectory::open(&path, config.cluster())?;
        let earlier = directory.load()?;
        directory.save(&Changes::default())?;
        if let Some(connections) = &mut self.executor.connections {
            connections.saver =
                Some(Store::from(directory).spawn(connections.results.clone(), Arc::default()));
            // The question may have waited long for its answer, during which anything may have been halted.
            let service = connections.peer.read(&connections.client).await?;
            self.executor.take_in(now(), service);
        }
        self.executor.observer.decisions.clear();
        self.executor.command(now(), Command::Fix(actions, earlier), oneshot::channel().0)?;
        self.settle().await?;
        self.executor.handle(now(), Input::Stop)?;
        self.settle().await?;
        Ok(std::mem::take(&mut self.executor.observer.decisions))
    }

    async fn settle(&mut self) -> io::Result<()> {
        while self.view().has_requests()
            && let Some(result) = self.results.recv().await
        {
            self.executor.handle(now(), result)?;
        }
        Ok(())
    }
}
