//! One look at the cluster, and one round of remediation on what it found.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc;

use super::fixes::Fixes;
use super::{BATCHES_QUEUED, now};
use crate::config::Config;
use crate::engine::{Engine, Ledger, Mode};
use crate::model::{Action, Decision, Observation};
use crate::nomad::{self, Client, Feed};
use crate::store::{StateDirectory, VariableStore};

pub struct Audit {
    pub engine: Engine,
    /// What had to be left out, and why.
    pub omissions: Vec<String>,
    client: Client,
    /// Without the ledgers, the guards that they hold cannot be kept.
    unread_ledger: Option<anyhow::Error>,
}

impl Audit {
    /// `on_page` is told how many objects have been listed so far.
    pub async fn new(config: &Config, on_page: impl Fn(usize)) -> Result<Self> {
        let client = Client::new(config.connection()?)?;
        let mut engine = Engine::live(config.engine(), now());
        let unread_ledger = adopt_guards(&mut engine, config, &client).await.err();

        let (sender, mut batches) = mpsc::channel(BATCHES_QUEUED);
        let feed = Feed::new(client.clone(), config.feed(), sender, Arc::default());
        let (omissions, ()) = tokio::join!(feed.list_once(), async {
            let mut listed = 0;
            while let Some(batch) = batches.recv().await {
                listed +=
                    batch.iter().filter(|it| matches!(it, Observation::Listed { .. })).count();
                on_page(listed);
                engine.handle_observations(now(), batch);
            }
        });
        let mut omissions = omissions?;
        omissions.extend(unread_ledger.iter().map(|error| format!("{error:#}")));
        Ok(Self { engine, omissions, client, unread_ledger })
    }

    /// Takes those of `actions` that the guards still allow, and returns what was decided.
    pub async fn fix(&mut self, config: &Config, actions: Vec<Action>) -> Result<Vec<Decision>> {
        self.unread_ledger.take().map_or(Ok(()), Err)?;
        let path = Fixes::of(config)
            .path
            .context("there is no directory in which to record fixes; set state_dir")?;
        let directory = StateDirectory::open(&path)?;
        let engine = &mut self.engine;
        while engine.poll_decision().is_some() {}
        // The question may have waited long for its answer, during which anything may have been halted.
        adopt_guards(engine, config, &self.client).await?;
        engine.confirm_only(actions);
        engine.handle_time(now());

        while let Some(object) = engine.poll_look() {
            let seen = nomad::look(&self.client, &object).await;
            engine.handle_look(now(), seen.map_err(|error| error.to_string()));
            if !engine.poll_intent() {
                continue;
            }
            directory.save(&engine.ledger())?;
            // The kill switch and silences also stop a round that is under way.
            adopt_guards(engine, config, &self.client).await?;
            if let Some(action) = engine.release_action(now(), true) {
                let result = nomad::perform(&self.client, &action).await;
                // The next action must not begin on a view from before this one.
                engine.handle_observations(
                    now(),
                    nomad::look(&self.client, &object).await.unwrap_or_default(),
                );
                engine.handle_write(now(), result);
            }
        }
        directory.save(&engine.ledger())?;
        Ok(std::iter::from_fn(|| engine.poll_decision()).collect())
    }
}

async fn adopt_guards(engine: &mut Engine, config: &Config, client: &Client) -> Result<()> {
    engine.adopt_guards(service_ledger(config, client).await?, Fixes::of(config).read()?);
    Ok(())
}

async fn service_ledger(config: &Config, client: &Client) -> Result<Option<Ledger>> {
    if let Some(ha) = config.ha() {
        let ledger = VariableStore::read(&ha, client).await?;
        ensure!(
            ledger.is_some(),
            "there is no ledger under {} in namespace {}, so silences and the kill switch are \
             unknown; set ha.namespace and ha.path to those of the running watchdog",
            ha.path,
            ha.namespace
        );
        return Ok(ledger);
    }
    let read = |path: PathBuf| StateDirectory::read(&path, &config.cluster());
    let in_file = config.state_dir().map_or(Ok(None), read)?;
    if config.engine().remediation.mode != Mode::Enforce {
        return Ok(in_file);
    }
    // The shipped jobs enable `ha` themselves, so their file may not say so.
    let in_variables = match VariableStore::read(&config.ha_if_enabled(), client).await {
        Err(error) if error.is::<nomad::Error>() => None,
        read => read?,
    };
    Ok(in_file.into_iter().chain(in_variables).max_by_key(Ledger::accounts_up_to))
}
