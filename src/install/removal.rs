//! `uninstall`: no page may stay open that nothing will ever resolve.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::copies::{self, is_live, is_wanted, runs};
use super::job::is_current;
use super::site::Site;
use super::waiting::POLL_INTERVAL;
use crate::config::item;
use crate::model::text::{counted, listed};
use crate::model::{Elapsed, Table};
use crate::nomad::{Client, Items, VariablePath};
use crate::runtime::now;
use crate::store::{HaSettings, VariableStore};
use crate::telemetry::progress::Progress;

/// For the copies to stop once their alerts are resolved.
const STOP_TIME: Duration = Duration::from_mins(2);
const WAY_OUT: &str = "or give --force and resolve them by hand";

pub struct Removal {
    site: Site,
    /// `None` if the ledger cannot be found, or is another job's too.
    ha: Option<HaSettings>,
    open: OpenAlerts,
    /// Whether a copy runs that can be asked to resolve its alerts.
    can_resolve: bool,
    purges: bool,
    is_forced: bool,
}

#[derive(Default)]
struct OpenAlerts {
    count: usize,
    /// Of those, the ones whose end is on its way in any case.
    ending: usize,
    receivers: BTreeSet<String>,
}

impl Removal {
    /// `None` if there is nothing to do.
    pub async fn plan(
        client: &Client,
        site: Site,
        purges: bool,
        is_forced: bool,
    ) -> Result<Option<Self>> {
        let has_variable = site.variable.get(item::API_TOKEN).is_some();
        let has_acls = site.own_policies().next().is_some() || !site.tokens.is_empty();
        if site.job.is_none() && !has_acls && !(purges && has_variable) {
            return Ok(None);
        }
        let ha = site.variable.ha(&site.key.namespace);
        ensure!(
            ha.is_some() || (is_forced && !purges),
            "the item config cannot be read, so neither can the ledger; mend it with `install --config`, or give --force without --purge"
        );
        let ha =
            ha.filter(|it| (has_variable || site.job.is_some()) && site.sharer_of(it).is_none());
        let open = match (&ha, is_forced) {
            (Some(ha), false) => open_alerts(client, ha).await?,
            (Some(ha), true) => open_alerts(client, ha).await.unwrap_or_default(),
            (None, _) => OpenAlerts::default(),
        };
        let can_resolve = ha.is_some()
            && site.job.as_ref().is_some_and(is_current)
            && client.allocations(&site.key).await?.iter().any(runs);
        ensure!(
            open.count == 0 || can_resolve || is_forced,
            "{open}, and no copy runs that can resolve them; run `install` first, {WAY_OUT}"
        );
        if let Some(ha) = ha.as_ref().filter(|_| open.count > 0 && !is_forced) {
            // Else the others' alerts would be resolved, and ring again when it gave up.
            let allocations = client.allocations(&site.key).await?;
            let leader = copies::leader(client, &site.key, ha, &allocations).await?;
            let mut failing = leader.into_iter().flat_map(|it| it.state.failing_receivers);
            let has_alerts =
                |it: &String| open.receivers.iter().any(|name| it.starts_with(&format!("{name}:")));
            if let Some(why) = failing.find(has_alerts) {
                bail!("{open}, and a receiver is failing ({why}); mend that, {WAY_OUT}");
            }
        }
        // Any other variable of that name is not a watchdog's.
        let purges = purges && (has_variable || site.job.is_some());
        Ok(Some(Self { site, ha, open, can_resolve, purges, is_forced }))
    }

    pub fn steps(&self) -> Vec<String> {
        let Self { site, open, .. } = self;
        let mut steps = Vec::new();
        if let count @ 1.. = open.count - if self.can_resolve { open.ending } else { 0 } {
            let verb = if self.can_resolve { "resolve" } else { "leave" };
            steps.push(format!(
                "{verb} {} at {}",
                counted(count, "open alert"),
                listed(&open.receivers, 5)
            ));
        }
        if site.job.is_some() {
            steps.push(format!(
                "stop and purge job {} in namespace {}",
                site.key.id, site.key.namespace
            ));
        }
        if site.job.is_some() && site.variable.has_heartbeat() {
            steps.push("stop the heartbeat: pause its monitor first, or that will alert".into());
        }
        steps.extend(site.own_policies().map(|it| format!("delete policy {}", it.name)));
        steps.extend(site.tokens.iter().map(|_| "delete the job's Nomad token".into()));
        let verb = if self.purges { "delete" } else { "keep" };
        steps.push(format!(
            "{verb} the configuration, secrets and API tokens in {}",
            VariablePath::from(&site.key).path
        ));
        steps.extend(
            self.ha
                .iter()
                .map(|ha| format!("{verb} the ledger, silences and history under {}/", ha.path)),
        );
        steps
    }

    /// Returns what is left for a person to do.
    pub async fn carry_out(self, client: &Client, patience: Duration) -> Result<Vec<String>> {
        let (key, mut warnings) = (&self.site.key, Vec::new());
        let stopped = async {
            if let Some(ha) = self.ha.as_ref().filter(|_| self.can_resolve) {
                let end = now() + patience + STOP_TIME;
                self.edit(client, |items| {
                    _ = items.insert(item::UNINSTALLING.into(), end.to_string())
                })
                .await?;
                match self.resolve(client, ha, patience).await {
                    Err(error) if self.is_forced => warnings.push(format!("{error:#}")),
                    resolved => resolved.with_context(|| format!("nothing was removed, since alerts would stay open, and any that were resolved will be sent again; try again, {WAY_OUT}"))?,
                }
            } else if self.open.count > 0 {
                warnings.push(format!("{}; resolve them by hand", self.open));
            }
            warnings.extend(self.stop(client).await?);
            anyhow::Ok(())
        };
        let stopped = tokio::select! {
            stopped = stopped => stopped,
            _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted; run `uninstall` again to finish")),
        };
        let resumed = self.edit(client, |items| _ = items.remove(item::UNINSTALLING)).await;
        stopped.and(resumed)?;

        let is_own = |secret: &String| self.site.tokens.iter().any(|it| it.secret == secret.trim());
        self.edit(client, |items| {
            items.retain(|name, it| name != item::NOMAD_TOKEN || !is_own(it))
        })
        .await?;
        for token in &self.site.tokens {
            client.delete_token(&token.accessor).await?;
        }
        for policy in self.site.own_policies() {
            client.delete_policy(&policy.name).await?;
        }
        if self.site.has_acls {
            let all = client.policies("").await?;
            let attached =
                Vec::from_iter(all.iter().filter(|it| it.is_attached_to(key)).map(|it| &it.name));
            warnings.extend((!attached.is_empty()).then(|| {
                format!(
                    "`install` did not write these policies of the job, so they stay: {}",
                    listed(attached, 10)
                )
            }));
        }
        if self.purges {
            if let Some(ha) = &self.ha {
                purge(client, ha).await?;
            }
            // Last, since it says where the others are.
            delete(client, &VariablePath::from(key)).await?;
        }
        Ok(warnings)
    }

    async fn edit(&self, client: &Client, change: impl Fn(&mut Items)) -> Result<()> {
        let path = VariablePath::from(&self.site.key);
        let Some(old) = path.read(client).await? else { return Ok(()) };
        let mut items = old.items.clone();
        change(&mut items);
        if items != old.items {
            let index = path.replace(client, old.modify_index, &items).await?;
            index.with_context(|| {
                format!("{} was changed meanwhile; run `uninstall` again", path.path)
            })?;
        }
        Ok(())
    }

    async fn resolve(&self, client: &Client, ha: &HaSettings, patience: Duration) -> Result<()> {
        let _progress = Progress::start("resolving open alerts", None);
        let (key, deadline) = (&self.site.key, Instant::now() + patience);
        loop {
            let allocations = client.allocations(key).await?;
            let leader = copies::leader(client, key, ha, &allocations).await?;
            // A ledger that is being saved can be unreadable for a moment.
            let open = open_alerts(client, ha).await;
            let may_send = leader.as_ref().is_some_and(|it| !it.state.is_uninstalling);
            let is_late = Instant::now() > deadline;
            match open {
                Ok(open) if open.count == 0 && (!may_send || is_late) => return Ok(()),
                Ok(open) if !allocations.iter().any(is_wanted) => {
                    bail!("{open}, and no copy runs that can resolve them")
                }
                Ok(open) if is_late => {
                    let why = leader
                        .map_or("no copy leads".into(), |it| it.state.failing_receivers.join("; "));
                    let why = if why.is_empty() { why } else { format!(" ({why})") };
                    bail!("{open} after {}{why}", Elapsed(patience));
                }
                Err(error) if is_late => return Err(error),
                _ => sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// The leader needs its policies until it has saved the ledger and released the lock.
    async fn stop(&self, client: &Client) -> Result<Option<String>> {
        if self.site.job.is_none() {
            return Ok(None);
        }
        let _progress = Progress::start("stopping the copies", None);
        let (key, deadline) = (&self.site.key, Instant::now() + STOP_TIME);
        client.stop_job(key, false).await?;
        let left = loop {
            let mut left = client.allocations(key).await?;
            left.retain(is_live);
            if left.is_empty() || Instant::now() > deadline {
                break left;
            }
            sleep(POLL_INTERVAL).await;
        };
        let mut lost = client.allocations(key).await?;
        let is_ready =
            |node: &str| self.site.nodes.iter().any(|it| it.id == node && it.status == "ready");
        lost.retain(|it| matches!(&*it.client_status, "lost" | "unknown") && !is_ready(&it.node));
        client.stop_job(key, true).await?;
        let nodes = BTreeSet::from_iter(left.iter().chain(&lost).map(|it| &it.node_name));
        Ok((!nodes.is_empty()).then(|| {
            let nodes = listed(nodes, 5);
            format!("a copy may still run on {nodes}, and say that it is blind until Nomad's agent there is back")
        }))
    }
}

impl std::fmt::Display for OpenAlerts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "alerts are open at {} ({} in all)", listed(&self.receivers, 5), self.count)
    }
}

/// Those that a receiver has, or may have. The ledger drops one when its end is delivered.
async fn open_alerts(client: &Client, ha: &HaSettings) -> Result<OpenAlerts> {
    let ledger = VariableStore::read(ha, client).await?.unwrap_or_default();
    let mut open = OpenAlerts::default();
    for (name, record) in ledger.reader().all::<Value>(Table::Alert) {
        if !record["told"].is_null() || record["was_offered"] == true {
            let receiver = name.rsplit_once('/').unwrap_or_default().0;
            open.receivers.insert(receiver.split('#').next().unwrap_or_default().into());
            open.count += 1;
            open.ending += usize::from(!record["ended_at"].is_null());
        }
    }
    Ok(open)
}

/// Not those further down, which are of a watchdog with a longer `ha.path`.
async fn variables_under(client: &Client, ha: &HaSettings) -> Result<Vec<VariablePath>> {
    let prefix = format!("{}/", ha.path);
    let paths = client.variable_paths(&ha.namespace, &prefix).await?;
    let names = paths.iter().filter_map(|it| it.strip_prefix(&prefix));
    let is_own = |name: &&str| {
        !name.contains('/') && ["lock", "ledger", "history"].iter().any(|it| name.starts_with(it))
    };
    Ok(names.filter(is_own).map(|name| ha.variable(name)).collect())
}

async fn purge(client: &Client, ha: &HaSettings) -> Result<()> {
    // The lock of a leader that was killed cannot be deleted until it expires.
    let deadline = Instant::now() + (ha.lock_ttl * 3).min(STOP_TIME);
    let lock = ha.variable("lock");
    while delete(client, &lock).await.is_err() || lock.read(client).await?.is_some() {
        ensure!(
            Instant::now() < deadline,
            "a watchdog still holds {}, so its data is kept",
            lock.path
        );
        sleep(POLL_INTERVAL).await;
    }
    for variable in variables_under(client, ha).await? {
        delete(client, &variable).await?;
    }
    Ok(())
}

async fn delete(client: &Client, path: &VariablePath) -> Result<()> {
    if let Some(variable) = path.read(client).await? {
        path.delete(client, variable.modify_index).await?;
    }
    Ok(())
}
