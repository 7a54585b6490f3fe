//! Calls the API of a running watchdog.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Common, block_on};
use crate::config::NomadOptions;
use crate::http::{SecretUrl, Tls, client_for_listener};
use crate::model::text::root_cause;

#[derive(clap::Args)]
pub struct Remote {
    #[command(flatten)]
    pub common: Common,
    /// The running watchdog; its token comes from the file, NOMAD_WATCHDOG_API_TOKEN or NOMAD_WATCHDOG_READ_TOKEN [default: where the file says to listen]
    #[arg(long, global = true, env = "NOMAD_WATCHDOG_URL", hide_env_values = true)]
    url: Option<String>,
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
    token: Option<SecretString>,
    trust: Tls,
}

/// The watchdog does not let this caller in, and asking again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Denied(String);

impl Remote {
    pub fn api(&self) -> Result<Api> {
        let config = self.common.load(NomadOptions::default())?;
        let local = || format!("{}://{}", config.scheme(), config.listen().local());
        let base = self.url.clone().unwrap_or_else(local);
        let base = base.parse().map_err(|expected| anyhow!("--url: {expected}"))?;
        let mut trust = config.listener_trust();
        trust.ca_cert = self.ca_cert.clone().or(trust.ca_cert);
        trust.server_name = self.tls_server_name.clone().or(trust.server_name);
        Ok(Api { base, token: config.client_token()?, trust })
    }

    /// The old one stays if none can be read, as while its file is being written.
    pub fn renew_token(&self, api: &mut Api) {
        let renewed = self.api().ok().and_then(|renewed| renewed.token);
        api.token = renewed.or(api.token.take());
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
        let client = client_for_listener(&mut url, &self.trust)?;
        let mut request = complete(client.request(method, url));
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        let response = request.send().await.map_err(|error| {
            let cause = root_cause(&error);
            let hint = match cause.contains("certificate") {
                true => "is --ca-cert or --tls-server-name needed?",
                false => "is `run` running, or is --url needed?",
            };
            anyhow!("cannot reach a watchdog at {origin}: {cause}; {hint}")
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let answer: Value = response.json().await.unwrap_or_default();
        let why = match (status, &self.token) {
            (StatusCode::UNAUTHORIZED, None) => {
                "it needs a token: set NOMAD_WATCHDOG_API_TOKEN, or NOMAD_WATCHDOG_READ_TOKEN to read"
            }
            (StatusCode::UNAUTHORIZED, _) => "it does not take that token",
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
