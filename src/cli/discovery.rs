//! Finds a watchdog that runs as a Nomad job, and the token that it takes.
//!
//! Anyone who can submit a job can register the watchdog's service. So the token in a job's
//! variable goes only to that job's copies, and the caller's own only to a job that they meant.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::{StreamExt, stream};
use reqwest::{StatusCode, Url};
use secrecy::SecretString;

use crate::api::{CopyStatus, Standing};
use crate::config::{Config, item};
use crate::http::{self, SecretUrl, Tls};
use crate::model::JobKey;
use crate::model::text::{counted, listed, root_cause};
use crate::nomad::{Client, Error, Items, Registration, SERVICE, VariablePath, registrations};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_JOB: &str = "nomad-watchdog";
const DEFAULT_NAMESPACE: &str = "default";
/// A system job has a copy on every client, and any one of them passes requests to the leader.
const MOST_COPIES_TRIED: usize = 32;
const COPIES_AT_ONCE: usize = 8;
const SET_A_TOKEN: &str = "set NOMAD_WATCHDOG_API_TOKEN, or NOMAD_WATCHDOG_READ_TOKEN to read";

/// `--name`.
#[derive(Clone)]
pub struct JobName {
    namespace: Option<String>,
    id: String,
}

#[derive(Clone)]
pub struct WatchdogJob {
    namespace: String,
    id: String,
    /// Whether the caller named it, or it is where a watchdog is by default.
    pub is_meant: bool,
}

/// What to send with a read, and with a change.
pub struct Tokens {
    pub read: Option<SecretString>,
    pub change: Option<SecretString>,
    /// What to tell a caller who is not let in.
    pub if_refused: String,
}

impl FromStr for JobName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (namespace, id) = match text.trim().split_once('/') {
            Some((namespace, id)) => (Some(namespace), id),
            None => (None, text.trim()),
        };
        match id.is_empty() || matches!(namespace, Some("" | "*")) {
            true => Err("expected a job's ID, or NAMESPACE/ID"),
            false => Ok(Self { namespace: namespace.map(Into::into), id: id.into() }),
        }
    }
}

impl WatchdogJob {
    fn variable(&self) -> VariablePath {
        VariablePath::from(&JobKey::new(&self.namespace, &self.id))
    }
}

impl fmt::Display for WatchdogJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.id)
    }
}

impl Tokens {
    pub fn own(token: Option<SecretString>) -> Self {
        let if_refused = match token {
            Some(_) => "it does not take that token".into(),
            None => format!("it needs a token: {SET_A_TOKEN}"),
        };
        Self { read: token.clone(), change: token, if_refused }
    }

    fn none(why: impl fmt::Display, advice: &str) -> Self {
        let if_refused = format!("it needs a token, and {why}; {advice}");
        Self { read: None, change: None, if_refused }
    }
}

/// The only job that registers the service, or the only one of that name.
pub async fn choose_job(config: &Config, name: Option<&JobName>) -> Result<WatchdogJob> {
    let client = Client::new(config.connection()?)?;
    let namespace = name.and_then(|it| it.namespace.as_deref());
    let all = registrations(&client, namespace).await;
    let all = all.context("cannot find a watchdog through Nomad, so give --url")?;
    let jobs: BTreeSet<_> = all.iter().map(|it| (&*it.namespace, &*it.job)).collect();
    let matching: Vec<_> = jobs.iter().filter(|it| name.is_none_or(|n| n.id == it.1)).collect();
    let names = |jobs: Vec<&(&str, &str)>| {
        listed(jobs.iter().map(|(namespace, id)| format!("{namespace}/{id}")), 10)
    };
    match matching[..] {
        [&(found_in, id)] => Ok(WatchdogJob {
            namespace: found_in.into(),
            id: id.into(),
            is_meant: found_in == namespace.unwrap_or(DEFAULT_NAMESPACE)
                && id == name.map_or(DEFAULT_JOB, |it| &it.id),
        }),
        [] if jobs.is_empty() => bail!(
            "Nomad at {} shows no service {SERVICE}: the watchdog's job is not running, or \
             NOMAD_TOKEN lacks read-job in its namespace; give --url for one that runs elsewhere",
            client.address()
        ),
        [] => bail!(
            "no job of that name has the service {SERVICE}; Nomad shows it for {}",
            names(jobs.iter().collect())
        ),
        // One shard would answer that nothing is wrong with the jobs of another.
        _ => bail!(
            "{} have the service {SERVICE}: {}; choose one with --name",
            counted(matching.len(), "job"),
            names(matching)
        ),
    }
}

/// The address of a live copy, and how to call it.
pub async fn reach(
    config: &Config,
    job: &WatchdogJob,
    mut trust: Tls,
) -> Result<(SecretUrl, Tokens, Tls)> {
    let client = Client::new(config.connection()?)?;
    let items = read_variable(&client, job).await;
    let api_setting = |key: &str| {
        let file: toml::Table = items.as_ref().ok()?.get(item::CONFIG)?.parse().ok()?;
        Some(file.get("api")?.get(key)?.as_str()?.to_owned())
    };
    // Whoever can answer in a copy's place must not be able to turn TLS off.
    let needs_tls = trust.ca_cert.is_some() || api_setting("tls_cert").is_some();
    trust.server_name = trust.server_name.or_else(|| api_setting("tls_server_name"));
    let base = live_copy(&client, job, needs_tls, &trust).await?;

    let own = if job.is_meant { config.client_token()? } else { None };
    let advice = match job.is_meant {
        true => SET_A_TOKEN.to_owned(),
        false => format!("if you trust that job, give --name {job} and {SET_A_TOKEN}"),
    };
    let tokens = match (own, items) {
        (Some(own), _) => Tokens::own(Some(own)),
        (None, Ok(items)) => tokens_in(&items, job, &advice),
        (None, Err(why)) => Tokens::none(why, &advice),
    };
    Ok((base, tokens, trust))
}

/// A proxy is for the world outside, and must not see a token.
pub fn client_for_copy(url: &mut Url, trust: &Tls) -> Result<reqwest::Client> {
    let builder = http::builder(url, trust)?.no_proxy().connect_timeout(CONNECT_TIMEOUT);
    builder.timeout(http::TIMEOUT).build().context("cannot set up an HTTP client")
}

async fn read_variable(client: &Client, job: &WatchdogJob) -> Result<Items> {
    // In a URL, the path of a job called `x/../nomad-watchdog` would be that of another job.
    let is_segment = job.id.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_~".contains(&it));
    ensure!(is_segment, "a job called {} has no variable of its own", job.id);
    let variable = job.variable();
    let VariablePath { namespace, path } = &variable;
    // Unlike a plain read, this one needs no leader.
    match variable.watch(client, 0, Duration::ZERO).await {
        Ok(Some(variable)) => Ok(variable.items),
        Ok(None) => bail!("there is no variable {path} in namespace {namespace}"),
        Err(Error::Forbidden(_)) => {
            bail!("your Nomad token may not read the variable {path} in namespace {namespace}")
        }
        Err(error) => bail!("the variable {path} cannot be read: {error}"),
    }
}

fn tokens_in(items: &Items, job: &WatchdogJob, advice: &str) -> Tokens {
    let text = |name| items.get(name).map(|it| it.trim()).filter(|it| !it.is_empty());
    let [full, read] =
        [item::API_TOKEN, item::READ_TOKEN].map(|name| text(name).map(SecretString::from));
    let variable = format!("the variable {}", job.variable().path);
    if full.is_none() && read.is_none() {
        return Tokens::none(format!("{variable} has no api_token or read_token"), advice);
    }
    Tokens {
        read: read.clone().or(full.clone()),
        change: full.or(read),
        if_refused: format!(
            "it does not take the token in {variable}; if that has just changed, try again"
        ),
    }
}

async fn live_copy(
    client: &Client,
    job: &WatchdogJob,
    needs_tls: bool,
    trust: &Tls,
) -> Result<SecretUrl> {
    let mut copies = registrations(client, Some(&job.namespace)).await?;
    copies.retain(|it| it.job == job.id && it.namespace == job.namespace);
    fastrand::shuffle(&mut copies);
    let probes = copies.iter().take(MOST_COPIES_TRIED).map(async |copy| {
        let answer = probe(client, copy, needs_tls, trust).await;
        answer.with_context(|| copy.authority())
    });
    let mut answers = stream::iter(probes).buffer_unordered(COPIES_AT_ONCE);
    let (mut cut_off, mut failures) = (None, Vec::new());
    while let Some(answer) = answers.next().await {
        match answer {
            Ok((base, Standing::CutOff)) => cut_off = Some(base),
            Ok((base, _)) => return Ok(base),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    // One that knows of no leader can at least say so.
    cut_off.with_context(|| match failures.is_empty() {
        true => format!("the job {job} has no copy running"),
        false => format!(
            "no copy of the job {job} answers ({}); see `nomad job status -namespace {} {}`, or \
             give --url if this machine cannot reach the clients",
            listed(&failures, 3),
            job.namespace,
            job.id
        ),
    })
}

/// Sends no token.
async fn probe(
    client: &Client,
    copy: &Registration,
    needs_tls: bool,
    trust: &Tls,
) -> Result<(SecretUrl, Standing)> {
    let ask = async |scheme: &str| {
        let base: SecretUrl =
            format!("{scheme}://{}", copy.authority()).parse().map_err(anyhow::Error::msg)?;
        let mut url = base.with_ending("", "/api/v1/copies");
        let answer = client_for_copy(&mut url, trust)?.get(url).send().await.map_err(|error| {
            let cause = root_cause(&error);
            match cause.contains("certificate") {
                true => anyhow!("{cause}; is --ca-cert or --tls-server-name needed?"),
                false => anyhow!(cause),
            }
        })?;
        anyhow::Ok((base, answer))
    };
    let (mut base, mut answer) = ask(if needs_tls { "https" } else { "http" }).await?;
    // That is how a listener with TLS answers plain HTTP.
    if !needs_tls && answer.status() == StatusCode::BAD_REQUEST {
        (base, answer) = ask("https").await?;
    }
    let status = http::read_json::<CopyStatus>(answer).await;
    let status = status.map_err(|_| anyhow!("it does not answer as a watchdog does"))?;
    ensure!(copy.is_running(client).await?, "its allocation has ended");
    Ok((base, status.standing))
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;

    use super::*;

    #[test]
    fn a_read_takes_the_read_token_and_either_token_stands_in_for_the_other() {
        let job = WatchdogJob { namespace: "ops".into(), id: "dog".into(), is_meant: true };
        let sent = |items: &[(&str, &str)]| {
            let items = items.iter().map(|&(name, value)| (name.into(), value.into())).collect();
            let Tokens { read, change, .. } = tokens_in(&items, &job, "");
            [read, change].map(|it| it.map_or("none".into(), |it| it.expose_secret().to_owned()))
        };
        assert_eq!(sent(&[("api_token", "full\r\n"), ("read_token", " read")]), ["read", "full"]);
        assert_eq!(sent(&[("api_token", "full"), ("read_token", "\n")]), ["full", "full"]);
        assert_eq!(sent(&[("read_token", "read")]), ["read", "read"]);
        assert_eq!(sent(&[("nomad_token", "other")]), ["none", "none"]);
    }
}
