//! Calls the API of a running watchdog.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Common, block_on};
use crate::config::NomadOptions;
use crate::http::{SecretUrl, client_for};
use crate::model::text::root_cause;

#[derive(clap::Args)]
pub struct Remote {
    #[command(flatten)]
    pub common: Common,
    /// The running watchdog; its token comes from the file or NOMAD_WATCHDOG_API_TOKEN [default: where the file says to listen]
    #[arg(long, global = true, env = "NOMAD_WATCHDOG_URL", hide_env_values = true)]
    url: Option<String>,
}

/// Where a watchdog is, and how to be let in.
pub struct Api {
    base: SecretUrl,
    token: Option<SecretString>,
}

impl Remote {
    pub fn api(&self) -> Result<Api> {
        let config = self.common.load(NomadOptions::default())?;
        let listen = config.listen();
        let local = if listen.ip().is_unspecified() {
            SocketAddr::new(Ipv4Addr::LOCALHOST.into(), listen.port())
        } else {
            listen
        };
        let base = self.url.clone().unwrap_or_else(|| format!("http://{local}"));
        let base = base.parse().map_err(|expected| anyhow!("--url: {expected}"))?;
        Ok(Api { base, token: config.access()?.token })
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
        let send = async |url: &str| {
            let url: SecretUrl =
                url.parse().map_err(|expected| anyhow!("the leader's address: {expected}"))?;
            let mut address = url.expose();
            let origin = address.origin().ascii_serialization();
            // A redirect repeats the query, which `complete` adds again.
            address.set_query(None);
            let mut request = complete(client_for(&url)?.request(method.clone(), address));
            if let Some(token) = &self.token {
                request = request.bearer_auth(token.expose_secret());
            }
            request.send().await.map_err(|error| {
                anyhow!("cannot reach a watchdog at {origin}: {}; is `run` running, or is --url needed?", root_cause(&error))
            })
        };
        let mut response = send(url.as_str()).await?;
        // A standby names the leader, which shares its token.
        if response.status() == StatusCode::TEMPORARY_REDIRECT
            && let Some(leader) = response
                .headers()
                .get(header::LOCATION)
                .and_then(|it| it.to_str().ok())
                .map(String::from)
        {
            response = send(&leader).await?;
        }
        let (status, origin) = (response.status(), response.url().origin().ascii_serialization());
        if !status.is_success() {
            let answer: Value = response.json().await.unwrap_or_default();
            bail!(
                "the watchdog at {origin} answered {status}: {}",
                answer["error"].as_str().unwrap_or("no reason given")
            );
        }
        Ok(response)
    }
}
