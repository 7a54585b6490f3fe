//! The states of Consul's checks, from one blocking query for the whole datacenter.

mod wire;

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::HeaderValue;
use reqwest::{StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::http::{self, Tls};
use crate::model::text::root_cause;
use crate::model::{CriticalCheck, Observation, Source, Unread};
use crate::nomad::Address;

/// Short, since nothing else shows that a connection has died.
const WAIT: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A check's output can change on every run, and each change ends the wait.
const REST: Duration = Duration::from_secs(1);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(3);
const SIZE_LIMIT: usize = 64 << 20;
const NEEDS: &str = r#"service_prefix "" and node_prefix "" with policy = "read""#;

pub struct Connection {
    pub address: Address,
    pub token: Option<SecretString>,
    /// `user[:password]`.
    pub http_auth: Option<SecretString>,
    pub namespace: Option<String>,
    pub tls: Tls,
}

#[derive(Clone)]
pub struct Consul {
    http: reqwest::Client,
    base: Url,
    address: String,
    token: Option<HeaderValue>,
    login: Option<SecretString>,
    namespace: Option<String>,
}

impl Consul {
    pub fn new(
        Connection { address, token, http_auth, namespace, tls }: Connection,
    ) -> Result<Self> {
        let (mut base, login) = match &address {
            Address::Socket(_) => ("http://localhost".parse()?, None),
            Address::Http { url, login } => (url.clone(), login.clone()),
        };
        let mut builder = http::builder(&mut base, &tls)?.connect_timeout(TIMEOUT);
        if let Address::Socket(path) = &address {
            builder = builder.unix_socket(path.clone());
        }
        let token = token.map(|it| HeaderValue::from_str(it.expose_secret())).transpose();
        let mut token = token.context("Consul's token is not one line of text")?;
        token.iter_mut().for_each(|it| it.set_sensitive(true));
        let http = builder.build().context("cannot set up TLS for Consul")?;
        Ok(Self {
            http,
            base,
            address: address.to_string(),
            token,
            login: http_auth.or(login),
            namespace,
        })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    async fn critical(
        &self,
        after: u64,
        was_empty: bool,
    ) -> Result<(u64, Vec<CriticalCheck>), Unread> {
        let (index, body) = self.get("health/state/critical", after).await?;
        let critical =
            wire::decode(&body).ok_or_else(|| self.failure("its answer is not Consul's"))?;
        // What a token may not read is left out in silence, which would look like health.
        if critical.is_empty()
            && !was_empty
            && self
                .get("health/service/consul", 0)
                .await
                .is_ok_and(|(_, it)| it.trim_ascii() == b"[]")
        {
            return Err(self.lacks_access());
        }
        Ok((index, critical))
    }

    async fn get(&self, path: &str, after: u64) -> Result<(u64, Vec<u8>), Unread> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/v1/{path}", self.base.path().trim_end_matches('/')));
        let mut request = self.http.get(url).timeout(TIMEOUT);
        if after > 0 {
            let query = [("index", after.to_string()), ("wait", format!("{}s", WAIT.as_secs()))];
            request = request.query(&query).timeout(WAIT + TIMEOUT);
        }
        if let Some(namespace) = &self.namespace {
            request = request.query(&[("ns", namespace)]);
        }
        if let Some(token) = &self.token {
            request = request.header("X-Consul-Token", token);
        }
        if let Some(login) = self.login.as_ref().map(ExposeSecret::expose_secret) {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            request = request.basic_auth(user, Some(password));
        }
        let mut response =
            http::send(request, &[]).await.map_err(|failure| match failure.status {
                Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => self.lacks_access(),
                _ => self.failure(&failure.cause),
            })?;
        let index =
            response.headers().get("X-Consul-Index").and_then(|it| it.to_str().ok()?.parse().ok());
        let body = http::read_up_to(&mut response, SIZE_LIMIT).await;
        match body.map_err(|error| self.failure(&root_cause(&error)))? {
            body if body.len() > SIZE_LIMIT => {
                Err(self.failure(&format!("its answer is over {} MiB", SIZE_LIMIT >> 20)))
            }
            body => Ok((index.unwrap_or_default(), body)),
        }
    }

    fn failure(&self, cause: &str) -> Unread {
        Unread::Failed(format!("cannot read Consul at {}: {cause}", self.address).into())
    }

    fn lacks_access(&self) -> Unread {
        Unread::Forbidden(match self.token {
            Some(_) => format!("Consul does not accept the token, or it lacks {NEEDS}").into(),
            None => format!("Consul needs a token; set CONSUL_HTTP_TOKEN to one that has {NEEDS}")
                .into(),
        })
    }
}

pub async fn read(consul: Option<&Consul>) -> Observation {
    let Some(consul) = consul else { return observation(Err(Unread::Off)) };
    observation(consul.critical(0, false).await.map(|(_, critical)| critical))
}

/// Runs until dropped, and tells of each change.
pub async fn watch(consul: Option<Consul>, engine: mpsc::Sender<Vec<Observation>>) {
    let Some(consul) = consul else {
        _ = engine.send(vec![read(None).await]).await;
        return std::future::pending().await;
    };
    let (mut index, mut told) = (0, None);
    loop {
        let was_empty = told == Some(Ok(Vec::new()));
        let answer = consul.critical(index, was_empty).await;
        // An index that falls, as after a restore, starts the wait afresh.
        index = answer.as_ref().map_or(0, |&(next, _)| if next < index { 0 } else { next });
        let state = answer.map(|(_, critical)| critical);
        let rest = if state.is_ok() { REST } else { REST_AFTER_FAILURE };
        if told.replace(state.clone()).as_ref() != Some(&state) {
            _ = engine.send(vec![observation(state)]).await;
        }
        sleep(rest).await;
    }
}

fn observation(state: Result<Vec<CriticalCheck>, Unread>) -> Observation {
    match state {
        Ok(critical) => Observation::Consul { critical },
        Err(why) => Observation::Unread { source: Source::Consul, why },
    }
}
