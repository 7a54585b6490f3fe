//! The states of Consul's checks, for the whole datacenter. One blocking query tells of each change.

mod wire;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::HeaderValue;
use reqwest::{StatusCode, Url};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::http::{self, Tls};
use crate::model::text::root_cause;
use crate::model::{ConsulReport, CriticalCheck, Id, Observation, Source, Unread};
use crate::nomad::Address;

/// Short, since nothing else shows that a connection has died.
const WAIT: Duration = Duration::from_secs(20);
const TIMEOUT: Duration = Duration::from_secs(10);
/// A check's output can change on every run, and each change ends the wait.
const REST: Duration = Duration::from_secs(1);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// The list of the checks that pass is long, so it is read no more often than this for each MiB.
const PASSING_REST: Duration = Duration::from_secs(3);
const PASSING: &str = r#"Status != "critical" and ServiceID contains "_nomad-task-""#;
const SIZE_LIMIT: usize = 64 << 20;
pub const NEEDS: &str = r#"service_prefix "" and node_prefix "" with policy = "read""#;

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

struct Answer {
    index: u64,
    is_filtered: bool,
    body: Vec<u8>,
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

    async fn critical(&self, after: u64) -> Result<(u64, ConsulReport), Unread> {
        let answer = self.get("health/state/critical", &[], after).await?;
        let critical = self.decode(&answer)?;
        // What a token may not read is left out, before Consul 1.11 in silence. That looks like health.
        if critical.is_empty()
            && self.get("health/service/consul", &[], 0).await?.body.trim_ascii() == b"[]"
        {
            return Err(self.lacks_access());
        }
        let is_partial = answer.is_filtered;
        Ok((answer.index, ConsulReport { critical, is_partial, ..ConsulReport::default() }))
    }

    /// The allocations that have a check which is not critical, and when to ask again at the soonest.
    async fn passing(&self) -> Result<(BTreeSet<Id>, Instant), Unread> {
        let answer = self.get("health/state/any", &[("filter", PASSING)], 0).await?;
        let rest = PASSING_REST.mul_f64(answer.body.len() as f64 / f64::from(1 << 20));
        let passing = self.decode(&answer)?.into_iter().map(|it| it.allocation);
        Ok((passing.collect(), Instant::now() + rest))
    }

    fn decode(&self, answer: &Answer) -> Result<Vec<CriticalCheck>, Unread> {
        wire::decode(&answer.body).ok_or_else(|| self.failure("its answer is not Consul's"))
    }

    async fn get(&self, path: &str, query: &[(&str, &str)], after: u64) -> Result<Answer, Unread> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/v1/{path}", self.base.path().trim_end_matches('/')));
        let mut request = self.http.get(url).query(query).timeout(TIMEOUT);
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
        let is_filtered = response.headers().contains_key("X-Consul-Results-Filtered-By-ACLs");
        let body = http::read_up_to(&mut response, SIZE_LIMIT).await;
        match body.map_err(|error| self.failure(&root_cause(&error)))? {
            body if body.len() > SIZE_LIMIT => {
                Err(self.failure(&format!("its answer is over {} MiB", SIZE_LIMIT >> 20)))
            }
            body => Ok(Answer { index: index.unwrap_or_default(), is_filtered, body }),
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

/// A check that is not critical need not be passing: Nomad takes a task's checks out of Consul before
/// it kills the task, and an agent that leaves takes all of its own.
#[derive(Default)]
struct Reader {
    index: u64,
    passing: BTreeSet<Id>,
    /// The index up to which `passing` is known, and when it may be read again.
    passing_read: Option<(u64, Instant)>,
}

impl Reader {
    async fn next(&mut self, consul: &Consul) -> Result<ConsulReport, Unread> {
        let Self { index: before, mut passing, mut passing_read } = std::mem::take(self);
        let is_behind = passing_read.is_none_or(|(to, _)| to != before);
        let (index, report) = consul.critical(if is_behind { 0 } else { before }).await?;
        if passing_read.is_none_or(|(to, again_at)| to != index && again_at <= Instant::now()) {
            let again_at;
            (passing, again_at) = consul.passing().await?;
            passing_read = Some((index, again_at));
        } else if passing_read.is_some_and(|(to, _)| to != index) {
            // Whether these pass next, or vanish, is for the next reading to say.
            report.critical.iter().for_each(|it| _ = passing.remove(&it.allocation));
        }
        *self = Self { index, passing: passing.clone(), passing_read };
        Ok(ConsulReport { passing, ..report })
    }
}

pub async fn read(consul: Option<&Consul>) -> Observation {
    let Some(consul) = consul else { return observation(Err(Unread::Off)) };
    observation(Reader::default().next(consul).await)
}

/// Runs until dropped, and tells of each change.
pub async fn watch(consul: Option<Consul>, engine: mpsc::Sender<Vec<Observation>>) {
    let Some(consul) = consul else {
        _ = engine.send(vec![read(None).await]).await;
        return std::future::pending().await;
    };
    let (mut reader, mut told) = (Reader::default(), None);
    loop {
        let state = reader.next(&consul).await;
        let rest = if state.is_ok() { REST } else { REST_AFTER_FAILURE };
        if told.replace(state.clone()).as_ref() != Some(&state) {
            _ = engine.send(vec![observation(state)]).await;
        }
        sleep(rest).await;
    }
}

fn observation(state: Result<ConsulReport, Unread>) -> Observation {
    match state {
        Ok(report) => Observation::Consul(report),
        Err(why) => Observation::Unread { source: Source::Consul, why },
    }
}
