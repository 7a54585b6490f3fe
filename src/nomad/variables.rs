//! Nomad's variables and their locks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Request;
use super::retry::{Patience, retry};
use super::{Client, Error, clock};
use crate::model::{JobKey, Name, Time};

/// Long enough for Nomad to say that it has no leader, which takes it 5 s.
const TIMEOUT: Duration = Duration::from_secs(7);
/// How long an expired lock stays closed. Zero would mean Nomad's default of 15 s.
const LOCK_DELAY: &str = "1s";
/// A variable holds 64 KiB, which escapes can make six times as long.
const SIZE_LIMIT: usize = 1 << 20;

pub type Items = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct VariablePath {
    pub namespace: Name,
    pub path: String,
}

impl From<&JobKey> for VariablePath {
    /// The one that the job's tasks may read with no policy.
    fn from(job: &JobKey) -> Self {
        Self { namespace: job.namespace.clone(), path: format!("nomad/jobs/{}", job.id) }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Variable {
    pub items: Items,
    pub modify_index: u64,
    modify_time: i64,
    /// Shown only to its holder.
    lock: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockStatus {
    Ours,
    /// Another holds it, or it has expired and its delay is running.
    Taken,
    Free,
    /// Nomad before 1.7 ignores the request to lock, and answers 200 to every contender.
    Unsupported,
}

impl VariablePath {
    pub fn with_suffix(&self, suffix: &str) -> Self {
        Self { namespace: self.namespace.clone(), path: format!("{}{suffix}", self.path) }
    }

    fn request(&self) -> Request {
        self.request_needing("read and write")
    }

    fn request_needing(&self, capabilities: &str) -> Request {
        let segments: Vec<&str> = ["var"].into_iter().chain(self.path.split('/')).collect();
        let needs =
            format!("{capabilities} on the variable {} in namespace {}", self.path, self.namespace);
        Request::new(&segments, needs)
            .with("namespace", &self.namespace)
            .within(TIMEOUT)
            .up_to(SIZE_LIMIT)
    }

    pub async fn read(&self, client: &Client) -> Result<Option<Variable>, Error> {
        let request = self.request();
        retry(Patience::Brief, || fetch(client, &request)).await
    }

    /// Returns once the variable is past `index`, or after `wait`. Any server can answer, and
    /// renewing a lock wakes nobody.
    pub async fn watch(
        &self,
        client: &Client,
        index: u64,
        wait: Duration,
    ) -> Result<Option<Variable>, Error> {
        let request = self
            .request()
            .with("stale", "true")
            .with("index", index)
            .with("wait", format!("{}s", wait.as_secs()));
        // Nomad adds up to a sixteenth.
        fetch(client, &request.within(wait + wait / 16 + TIMEOUT)).await
    }

    /// Writes if the variable is still at `index`, which is 0 for one that does not exist. Returns
    /// its new index, or `None` if it was not.
    pub async fn replace(
        &self,
        client: &Client,
        index: u64,
        items: &Items,
    ) -> Result<Option<u64>, Error> {
        match store(client, self.request().with("cas", index), json!({ "Items": items })).await {
            Err(Error::Refused { status: 409, .. }) => Ok(None),
            written => Ok(Some(written?.modify_index)),
        }
    }

    /// Deletes it if it is still at `index`.
    pub async fn delete(&self, client: &Client, index: u64) -> Result<(), Error> {
        let request = self.request_needing("destroy").with("cas", index);
        match client.write(Method::DELETE, &request, &Value::Null).await {
            Err(Error::Refused { status: 409, .. }) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    /// Costs a Raft write even when it is refused.
    pub async fn acquire(
        &self,
        client: &Client,
        id: &str,
        ttl: Duration,
        items: &Items,
    ) -> Result<LockStatus, Error> {
        let lock =
            json!({ "ID": id, "TTL": format!("{}ms", ttl.as_millis()), "LockDelay": LOCK_DELAY });
        match store(
            client,
            self.request().with("lock-acquire", ""),
            json!({ "Items": items, "Lock": lock }),
        )
        .await
        {
            Err(Error::Refused { status: 409, .. }) => Ok(LockStatus::Taken),
            written => Ok(if written?.lock.is_some_and(|lock| lock["ID"] == id) {
                LockStatus::Ours
            } else {
                LockStatus::Unsupported
            }),
        }
    }

    /// Costs no Raft write. Since reads hide the lock, it is also how a standby learns that it is free.
    pub async fn renew(&self, client: &Client, id: &str) -> Result<LockStatus, Error> {
        match put(client, self.request().with("lock-renew", ""), json!({ "Lock": { "ID": id } }))
            .await
        {
            Ok(_) => Ok(LockStatus::Ours),
            Err(Error::Refused { text, .. }) if text.contains("locked variable") => {
                Ok(LockStatus::Taken)
            }
            // A Nomad without locks takes this for a write with no items.
            Err(Error::Refused { status: 400 | 404 | 409, .. }) => Ok(LockStatus::Free),
            Err(Error::Refused { text, .. }) if text.contains("required Items") => {
                Ok(LockStatus::Free)
            }
            Err(error) => Err(error),
        }
    }

    pub async fn release(&self, client: &Client, id: &str) -> Result<(), Error> {
        put(client, self.request().with("lock-release", ""), json!({ "Lock": { "ID": id } }))
            .await
            .map(drop)
    }
}

async fn fetch(client: &Client, request: &Request) -> Result<Option<Variable>, Error> {
    match client.get(request).await {
        Err(Error::Refused { status: 404, .. }) => Ok(None),
        answer => decode(request, &answer?.body).map(Some),
    }
}

/// A write of items, which the leader stamps with its time. A renewal or a release keeps the old one.
async fn store(client: &Client, request: Request, body: Value) -> Result<Variable, Error> {
    let sent = Instant::now();
    let variable = put(client, request, body).await?;
    if let Some(time) = Time::from_unix_nanos(variable.modify_time) {
        clock::note_stamp(time, sent);
    }
    Ok(variable)
}

async fn put(client: &Client, request: Request, body: Value) -> Result<Variable, Error> {
    decode(&request, &client.write(Method::PUT, &request, &body).await?.body)
}

fn decode(request: &Request, body: &[u8]) -> Result<Variable, Error> {
    // Some answers have null for their items.
    let mut answer: Value =
        serde_json::from_slice(body).map_err(|_| request.unreadable("not JSON"))?;
    answer
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|_, value| !value.is_null()));
    serde_json::from_value(answer).map_err(|_| request.unreadable("not a variable"))
}
