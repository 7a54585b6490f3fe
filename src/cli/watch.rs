//! `watch`.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use eventsource_stream::{Event, EventStreamError, Eventsource};
use futures_util::{StreamExt, stream};
use reqwest::{Method, Response};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::remote::{Api, Denied, Remote};
use super::{block_on, output};
use crate::api::{Blind, Findings, KEEP_ALIVE};
use crate::engine::Matchers;
use crate::model::text::root_cause;
use crate::model::{Finding, FindingId, FindingState, Time, any_case};

const RETRY: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = KEEP_ALIVE.saturating_mul(3);

/// Print a running watchdog's open findings, then follow them live
#[derive(clap::Args)]
#[command(after_help = "It reconnects by itself, and then prints what it missed.

Examples:
  nomad-watchdog watch
  nomad-watchdog watch --namespace 'prod-*' --severity critical --json | jq -r .summary")]
pub struct Watch {
    /// Only findings in namespaces that match, with * and ? as wildcards
    #[arg(long, value_name = "PATTERN")]
    namespace: Option<String>,
    /// Only findings about jobs that match
    #[arg(long, value_name = "PATTERN")]
    job: Option<String>,
    /// Only findings of rules that match
    #[arg(long, value_name = "PATTERN")]
    rule: Option<String>,
    /// Only findings of this severity or worse
    #[arg(long, value_parser = ["info", "warning", "critical"], default_value = "info", ignore_case = true)]
    severity: String,
    #[command(flatten)]
    remote: Remote,
}

impl Watch {
    pub fn execute(self) -> Result<ExitCode> {
        let mut api = self.remote.api()?;
        let [namespace, job, rule] =
            [&self.namespace, &self.job, &self.rule].map(|it| it.as_deref().map(Into::into));
        let matchers = Matchers { namespace, job, rule, ..Matchers::default() };
        if let Some(mistake) = matchers.mistake() {
            bail!("nothing can match: {mistake}");
        }
        let selection = matchers.selection();
        let least = any_case(serde_json::Value::from(&*self.severity))?;
        let mut screen = Screen {
            is_wanted: |finding: &Finding| finding.severity >= least && selection.matches(finding),
            as_json: self.remote.common.json,
            shown: BTreeMap::new(),
            unconfirmed: Vec::new(),
            is_blind: false,
            connections: 0,
        };
        block_on(async {
            let mut warned_after = 0;
            loop {
                let Err(error) = follow(&api, &mut screen).await;
                if screen.connections == 0 || error.is::<io::Error>() || error.is::<Denied>() {
                    return Err(error);
                }
                if std::mem::replace(&mut warned_after, screen.connections) < screen.connections {
                    output::remark("warning", format_args!("{error:#}; reconnecting"));
                }
                sleep(RETRY).await;
                // The stream may have ended because its token or its copy was replaced.
                self.remote.renew(&mut api).await;
            }
        })
    }
}

async fn follow(
    api: &Api,
    screen: &mut Screen<impl Fn(&Finding) -> bool>,
) -> Result<std::convert::Infallible> {
    let silent = || anyhow!("the watchdog has gone silent");
    let opening = api.open(Method::GET, &["events"], |request| request.timeout(Duration::MAX));
    let response = timeout(LONGEST_SILENCE, opening).await.map_err(|_| silent())??;
    let chunks = stream::try_unfold(response, async |mut response: Response| {
        let chunk = timeout(LONGEST_SILENCE, response.chunk()).await.map_err(|_| silent())?;
        let chunk = chunk.map_err(|error| anyhow!("lost the watchdog: {}", root_cause(&error)))?;
        Ok(chunk.map(|chunk| (chunk, response)))
    });
    let mut events = pin!(chunks.eventsource());
    while let Some(event) = events.next().await {
        screen.take(event.map_err(|error| match error {
            EventStreamError::Transport(error) => error,
            _ => anyhow!("the answer is not a watchdog's events"),
        })?)?;
    }
    match screen.connections {
        0 => bail!("the answer is not a watchdog's events"),
        _ => bail!("the watchdog ended the stream"),
    }
}

/// What has been printed, so that a new connection adds only what differs.
struct Screen<F> {
    is_wanted: F,
    as_json: bool,
    shown: BTreeMap<FindingId, Finding>,
    /// Missing from a snapshot. A watchdog that has just started may yet find them again.
    unconfirmed: Vec<FindingId>,
    is_blind: bool,
    connections: u64,
}

#[derive(Deserialize)]
struct Status {
    now: Time,
    blind: Option<Blind>,
}

/// The lead speaks for its incident, whose findings all have the one acknowledgement.
fn has_changed_hands(shown: &Finding, finding: &Finding) -> bool {
    finding.folded_into.is_none() && shown.acknowledgement() != finding.acknowledgement()
}

impl<F: Fn(&Finding) -> bool> Screen<F> {
    fn take(&mut self, Event { event, data, .. }: Event) -> Result<()> {
        let unreadable = || format!("cannot read the watchdog's {event} event");
        match &*event {
            "findings" => self.catch_up(serde_json::from_str(&data).with_context(unreadable)?)?,
            "finding" => self.show(serde_json::from_str(&data).with_context(unreadable)?)?,
            "update" => self.update(serde_json::from_str(&data).with_context(unreadable)?)?,
            "status" => self.heed(serde_json::from_str(&data).with_context(unreadable)?)?,
            _ => {}
        }
        Ok(())
    }

    fn catch_up(&mut self, Findings { findings, .. }: Findings) -> io::Result<()> {
        self.connections += 1;
        match self.connections {
            1 if !findings.iter().any(&self.is_wanted) => {
                output::remark("watching", "none is open")
            }
            1 => {}
            _ => output::remark("watching", "connected again"),
        }
        let open: std::collections::BTreeSet<_> = findings.iter().map(|it| &it.id).collect();
        self.unconfirmed = self.shown.keys().filter(|id| !open.contains(id)).cloned().collect();
        findings.into_iter().try_for_each(|finding| self.show(finding))
    }

    fn show(&mut self, finding: Finding) -> io::Result<()> {
        self.unconfirmed.retain(|id| *id != finding.id);
        // One that was shown is followed to its end, even if it no longer passes the filter.
        let is_news = match self.shown.get(&finding.id) {
            Some(shown) => shown.differs_from(&finding) || has_changed_hands(shown, &finding),
            None => finding.is_firing() && (self.is_wanted)(&finding),
        };
        if is_news {
            output::print_finding(&finding, self.as_json)?;
            match finding.is_firing() {
                true => self.shown.insert(finding.id.clone(), finding),
                false => self.shown.remove(&finding.id),
            };
        }
        Ok(())
    }

    fn update(&mut self, finding: Finding) -> io::Result<()> {
        match self.shown.get(&finding.id) {
            Some(shown) if has_changed_hands(shown, &finding) => self.show(finding),
            _ => Ok(()),
        }
    }

    fn heed(&mut self, Status { now, blind }: Status) -> io::Result<()> {
        match (&blind, std::mem::replace(&mut self.is_blind, blind.is_some())) {
            (Some(blind), false) => {
                output::remark("warning", format_args!("findings may be missed: {}", blind.detail))
            }
            (None, true) => output::remark("watching", "the watchdog sees Nomad"),
            _ => {}
        }
        if blind.is_none() {
            for id in std::mem::take(&mut self.unconfirmed) {
                let Some(finding) = self.shown.get(&id).cloned() else { continue };
                let state = FindingState::Resolved;
                self.show(Finding { state, resolved_at: Some(now), ..finding })?;
            }
        }
        Ok(())
    }
}
