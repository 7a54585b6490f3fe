//! Calls the API of a running watchdog.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::discovery::{self, CONNECT_TIMEOUT, JobName, Tokens, WatchdogJob};
use super::{Common, block_on, output};
use crate::config::{Config, NomadOptions};
use crate::http::{SecretUrl, Tls, client_for_listener};
use crate::model::text::root_cause;

#[derive(clap::Args)]
pub struct Remote {
    #[command(flatten)]
    pub common: Common,
    /// The running watchdog; its token comes from the file, NOMAD_WATCHDOG_API_TOKEN or NOMAD_WATCHDOG_READ_TOKEN [default: the one on this machine, else the one that Nomad runs]
    #[arg(long, global = true, env = "NOMAD_WATCHDOG_URL", hide_env_values = true)]
    url: Option<String>,
    /// The watchdog's Nomad job, if there are several. It is found with NOMAD_ADDR, NOMAD_TOKEN and the like, whatever --url says
    #[arg(long, global = true, value_name = "[NAMESPACE/]JOB")]
    name: Option<JobName>,
    /// The CA that signed its certificate [env: NOMAD_WATCHDOG_CACERT] [default: api.tls_ca, else the system's]
    #[arg(long, global = true, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// The name to expect in its certificate [env: NOMAD_WATCHDOG_TLS_SERVER_NAME]
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
}

/// Where a watchdog is, and how to be let in.
pub struct Api {
    base: SecretUrl,
    tokens: Tokens,
    trust: Tls,
    /// If it was found through Nomad.
    job: Option<WatchdogJob>,
}

/// The watchdog does not let this caller in, and asking again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(String);

impl Remote {
    /// The one at `--url`, else one on this machine, else the one that runs as a Nomad job.
    pub fn api(&self) -> Result<Api> {
        let config = self.common.load(NomadOptions::default())?;
        block_on(async {
            if self.name.is_some() {
                return self.search(&config).await;
            }
            let api = self.direct(&config)?;
            if self.url.is_some() {
                return Ok(api);
            }
            let local = config.listen().local().to_string();
            if let Ok(Ok(_)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(&local)).await {
                return Ok(api);
            }
            self.search(&config).await.with_context(|| format!("no watchdog listens at {local}"))
        })
    }

    /// Reads the token again, and finds a live copy of the same job. What there is stays if that
    /// fails, as while a token's file is being written.
    pub async fn renew(&self, api: &mut Api) {
        let Ok(config) = self.common.load(NomadOptions::default()) else { return };
        if let Some(job) = &api.job {
            if let Ok(renewed) = self.in_job(&config, job.clone()).await {
                *api = renewed;
            }
        } else if let Ok(Some(token)) = config.client_token() {
            api.tokens = Tokens::own(Some(token));
        }
    }

    fn direct(&self, config: &Config) -> Result<Api> {
        let local = || format!("{}://{}", config.scheme(), config.listen().local());
        let base = self.url.clone().unwrap_or_else(local);
        let base = base.parse().map_err(|expected| anyhow!("--url: {expected}"))?;
        let tokens = Tokens::own(config.client_token()?);
        Ok(Api { base, tokens, trust: self.trust(config), job: None })
    }

    async fn search(&self, config: &Config) -> Result<Api> {
        let job = discovery::choose_job(config, self.name.as_ref()).await?;
        // A file may be that of another watchdog, which is down.
        if !job.is_meant || (self.name.is_none() && self.common.config.is_some()) {
            output::remark("note", format_args!("asking the Nomad job {job}"));
        }
        self.in_job(config, job).await
    }

    async fn in_job(&self, config: &Config, job: WatchdogJob) -> Result<Api> {
        let (base, tokens, trust) = discovery::reach(config, &job, self.trust(config)).await?;
        Ok(Api { base, tokens, trust, job: Some(job) })
    }

    fn trust(&self, config: &Config) -> Tls {
        let mut trust = config.listener_trust();
        trust.ca_cert = self.ca_cert.clone().or(trust.ca_cert);
        trust.server_name = self.tls_server_name.clone().or(trust.server_name);
        trust
    }

    /// `path` is what follows `/api/v1`, a segment at a time.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<T> {
        self.api()?.call(method, path, |request| match &body {
            Some(body) => request.json(body),
            None => request,
        })
    }
}

impl Api {
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        block_on(async {
            let response = self.open(method, path, complete).await?;
            let origin = response.url().origin().ascii_serialization();
            let answer: Value = response.json().await.unwrap_or_default();
            serde_json::from_value(answer)
                .with_context(|| format!("{origin} did not answer as a watchdog does"))
        })
    }

    /// Returns a successful answer with its body unread.
    pub async fn open(
        &self,
        method: Method,
        path: &[&str],
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let mut url = self.base.with_ending("", "/api/v1");
        url.path_segments_mut().map_err(|()| anyhow!("--url has no path"))?.extend(path);
        url.set_query(None);
        let origin = url.origin().ascii_serialization();
        let client = match self.job {
            Some(_) => discovery::client_for_copy(&mut url, &self.trust)?,
            None => client_for_listener(&mut url, &self.trust)?,
        };
        let token = if method.is_safe() { &self.tokens.read } else { &self.tokens.change };
        let mut request = complete(client.request(method, url));
        if let Some(token) = token {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request.send().await.map_err(|error| {
            let cause = root_cause(&error);
            let hint = match cause.contains("certificate") {
                true => "is --ca-cert or --tls-server-name needed?",
                false if self.job.is_some() => "it answered a moment ago",
                false => "is `run` running, or is --url needed?",
            };
            anyhow!("cannot reach a watchdog at {origin}: {cause}; {hint}")
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let answer: Value = response.json().await.unwrap_or_default();
        let why = match status {
            StatusCode::UNAUTHORIZED => &self.tokens.if_refused,
            _ => answer["error"].as_str().unwrap_or(match status.is_redirection() {
                true => "redirects are not followed; set --url to where it answers",
                false => "no reason given",
            }),
        };
        let message = format!("the watchdog at {origin} answered {status}: {why}");
        match status {
            StatusCode::UNAUTHORIZED => bail!(Denied(message)),
            _ => bail!(message),
        }
    }
}
