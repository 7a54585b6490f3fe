//! Calls the API of a running watchdog.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, StatusCode, header};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Common, block_on};
use crate::config::NomadOptions;
use crate::model::text::root_cause;
use crate::notify::{SecretUrl, client_for};

#[derive(clap::Args)]
pub struct Remote {
    #[command(flatten)]
    pub common: Common,
    /// The running watchdog; its token comes from the file or NOMAD_WATCHDOG_API_TOKEN [default: where the file says to listen]
    #[arg(long, global = true, env = "NOMAD_WATCHDOG_URL", hide_env_values = true)]
    url: Option<String>,
}

impl Remote {
    /// `path` is what follows `/api/v1`, a segment at a time.
    pub fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        body: Option<Value>,
    ) -> Result<T> {
        let config = self.common.load(NomadOptions::default())?;
        let listen = config.listen();
        let local = if listen.ip().is_unspecified() {
            SocketAddr::new(Ipv4Addr::LOCALHOST.into(), listen.port())
        } else {
            listen
        };
        let base = self.url.clone().unwrap_or_else(|| format!("http://{local}"));
        let base: SecretUrl = base.parse().map_err(|expected| anyhow!("--url: {expected}"))?;
        let mut url = base.with_ending("", "/api/v1");
        url.path_segments_mut().map_err(|()| anyhow!("--url has no path"))?.extend(path);
        let token = config.access()?.token;
        let send = async |url: &str| {
            let url: SecretUrl =
                url.parse().map_err(|expected| anyhow!("the leader's address: {expected}"))?;
            let origin = url.expose().origin().ascii_serialization();
            let mut request = client_for(&url)?.request(method.clone(), url.expose());
            if let Some(token) = &token {
                request = request.bearer_auth(token.expose_secret());
            }
            if let Some(body) = &body {
                request = request.json(body);
            }
            let response = request.send().await.map_err(|error| {
                anyhow!("cannot reach a watchdog at {origin}: {}; is `run` running, or is --url needed?", root_cause(&error))
            })?;
            anyhow::Ok((origin, response))
        };
        block_on(async {
            let (mut origin, mut response) = send(url.as_str()).await?;
            // A standby names the leader, which shares its token.
            if response.status() == StatusCode::TEMPORARY_REDIRECT
                && let Some(leader) = response
                    .headers()
                    .get(header::LOCATION)
                    .and_then(|it| it.to_str().ok())
                    .map(String::from)
            {
                (origin, response) = send(&leader).await?;
            }
            let status = response.status();
            let answer: Value = response.json().await.unwrap_or_default();
            if !status.is_success() {
                bail!(
                    "the watchdog at {origin} answered {status}: {}",
                    answer["error"].as_str().unwrap_or("no reason given")
                );
            }
            serde_json::from_value(answer)
                .with_context(|| format!("{origin} did not answer as a watchdog does"))
        })
    }
}
