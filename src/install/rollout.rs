//! Carries a plan out, and puts back what worked if it does not come to work.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::copies::runs;
use super::job::is_current;
use super::plan::{Plan, rehearse};
use super::waiting::{Installed, Wait};
use crate::config::item;
use crate::nomad::admin::Registered;
use crate::nomad::{Client, VariablePath};
use crate::store::HaSettings;

impl Plan {
    pub async fn carry_out(mut self, client: &Client, patience: Duration) -> Result<Installed> {
        let (key, mark) = (self.site.key.clone(), self.site.mark());
        for policy in &self.policies {
            let old = self.site.own_policies().find(|it| it.name == policy.name);
            // A write ends the leader's stream.
            if !old.is_some_and(|it| it.rules == policy.rules && it.is_attached_to(&key)) {
                client.put_policy(&policy.name, &mark, &policy.rules, &key).await?;
            }
        }
        let had_token = self.variable.get(item::NOMAD_TOKEN).is_some();
        if self.has_token {
            let stored = self.variable.get(item::NOMAD_TOKEN).map(str::trim);
            // Without the item, one that is there was left by an `install` that was cut short.
            let old =
                self.site.tokens.iter().find(|it| stored.is_none_or(|secret| it.secret == secret));
            let names = Vec::from_iter(self.policies.iter().map(|it| &*it.name));
            let secret = match old {
                Some(old) if old.policies == names => old.secret.clone(),
                _ => client.put_token(old.map(|it| &*it.accessor), &mark, &names).await?.secret,
            };
            self.variable.set(item::NOMAD_TOKEN, secret);
        }

        let site = &self.site;
        let is_running = site.job.is_some() && client.allocations(&key).await?.iter().any(runs);
        let old_ha = rehearse(&site.variable, site, None).ok().map(|it| it.ha_if_enabled());
        let old_ha = old_ha.filter(|_| is_running && (had_token || !self.has_token));
        let wait = Wait::new(client, &key, patience)?;
        let installed = match &old_ha {
            None => {
                self.write_variable(client).await?;
                let registered = self.submit(client).await?;
                let waited = wait.for_leader(&self.ha, &self.variable, &registered).await;
                waited.context("it is installed, but has not been seen to work; mend this and run `install` again, or run `uninstall`")?
            }
            Some(old_ha) => match self.upgrade(&wait, old_ha).await {
                Ok(installed) => installed,
                Err(error) => {
                    self.restore_policies(client, false)
                        .await
                        .with_context(|| format!("{error:#}"))?;
                    return Err(error);
                }
            },
        };
        for name in self.spare_policies() {
            client.delete_policy(name).await?;
        }
        Ok(Installed { url: self.page_url.unwrap_or(installed.url), ..installed })
    }

    /// The job goes first: an older copy may reject the new variable, and only a copy that runs on
    /// through a change of receivers can end the alerts at the old ones.
    async fn upgrade(&self, wait: &Wait<'_>, old_ha: &HaSettings) -> Result<Installed> {
        let (client, site) = (wait.client, &self.site);
        let registered = self.submit(client).await?;
        if self.changed_job.is_some()
            && let Err(error) = wait.for_leader(old_ha, &site.variable, &registered).await
        {
            let outcome = self.revert(wait, old_ha).await;
            return Err(error.context(format!("the new job has not been seen to work, {outcome}")));
        }
        let index = self.write_variable(client).await?;
        let error = match wait.for_leader(&self.ha, &self.variable, &registered).await {
            Ok(installed) => return Ok(installed),
            Err(error) => error,
        };
        let Some(index) = index else {
            return Err(error.context("the job has not been seen to work"));
        };
        Err(error.context(
            match VariablePath::from(&site.key).replace(client, index, &site.variable.0).await {
                Ok(Some(_)) => "the new configuration has not been seen to work, so the old one is put back",
                _ => "the new configuration has not been seen to work, and the old one cannot be put back",
            },
        ))
    }

    /// Returns how that went, as the end of a sentence.
    async fn revert(&self, wait: &Wait<'_>, ha: &HaSettings) -> String {
        let site = &self.site;
        let old = site.job.as_ref().unwrap_or(&Value::Null);
        // The first release wrote no proofs into the lock.
        let lock = ha.variable("lock").read(wait.client).await.ok().flatten();
        let has_led = wait.has_led.get() || lock.is_some_and(|it| it.items.contains_key("proofs"));
        if !is_current(old) && has_led {
            return "and stays, since the old one cannot read the ledger that it has written"
                .into();
        }
        let version = old["Version"].as_u64().unwrap_or_default();
        let reverted = format!("so it is reverted to version {version}");
        if let Err(why) = self.restore_policies(wait.client, true).await {
            return format!("and cannot be reverted ({why:#})");
        }
        match wait.client.revert(&site.key, version).await {
            Err(why) => format!("and cannot be reverted ({why})"),
            Ok(_) if !is_current(old) => format!("{reverted}; check that this runs again"),
            Ok(registered) => match wait.for_leader(ha, &site.variable, &registered).await {
                Ok(_) => format!("{reverted}, which works"),
                Err(why) => format!("{reverted}, but IT MAY BE THAT NOTHING IS WATCHING ({why:#})"),
            },
        }
    }

    /// Those that follow the configuration, and with `all` also those that follow the release.
    async fn restore_policies(&self, client: &Client, all: bool) -> Result<()> {
        let site = &self.site;
        for new in self.policies.iter().filter(|it| all || it.is_optional) {
            match site.policies.iter().find(|it| it.name == new.name) {
                Some(old) if old.rules == new.rules => {}
                Some(old) => {
                    client.put_policy(&old.name, &old.description, &old.rules, &site.key).await?
                }
                None if new.is_optional => client.delete_policy(&new.name).await?,
                None => {}
            }
        }
        for token in site.tokens.iter().filter(|_| self.has_token) {
            let names = Vec::from_iter(token.policies.iter().map(String::as_str));
            client.put_token(Some(&token.accessor), &token.name, &names).await?;
        }
        Ok(())
    }

    /// Returns its new index, if it had to change.
    async fn write_variable(&self, client: &Client) -> Result<Option<u64>> {
        if self.variable == self.site.variable {
            return Ok(None);
        }
        let path = VariablePath::from(&self.site.key);
        let index = path.replace(client, self.site.variable_index, &self.variable.0).await?;
        index
            .map(Some)
            .with_context(|| format!("{} was changed meanwhile; run `install` again", path.path))
    }

    async fn submit(&self, client: &Client) -> Result<Registered> {
        let Some(parsed) = &self.changed_job else {
            return Ok(client.evaluate(&self.site.key).await?);
        };
        let index = self.site.job.as_ref().and_then(|it| it["JobModifyIndex"].as_u64());
        let hcl = self.job.hcl();
        Ok(client.register(&self.site.key, parsed, &hcl, index.unwrap_or_default()).await?)
    }
}
