//! The calls with which `install` and `uninstall` manage the watchdog's own job and its ACLs.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::Request;
use super::retry::Patience;
use super::{Client, Error};
use crate::model::{Id, JobKey};

const NEEDS: &str = "management rights";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Node {
    #[serde(rename = "ID")]
    pub id: String,
    pub address: String,
    pub node_pool: String,
    pub version: String,
    pub status: String,
    pub scheduling_eligibility: String,
    pub drivers: BTreeMap<String, Driver>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Driver {
    pub healthy: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(rename = "ID")]
    pub id: Id,
    #[serde(rename = "NodeID")]
    pub node: String,
    pub node_name: String,
    pub job_version: u64,
    pub desired_status: String,
    pub client_status: String,
    pub create_index: u64,
    #[serde(default)]
    pub task_states: BTreeMap<String, TaskState>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskState {
    pub state: String,
    pub restarts: u64,
    pub events: Vec<TaskEvent>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct TaskEvent {
    pub r#type: String,
    pub display_message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Evaluation {
    pub status: String,
    #[serde(rename = "FailedTGAllocs")]
    pub failures: BTreeMap<String, PlacementFailure>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct PlacementFailure {
    pub constraint_filtered: BTreeMap<String, u64>,
    pub dimension_exhausted: BTreeMap<String, u64>,
    /// How many more there were like it.
    pub coalesced_failures: usize,
}

/// What Nomad would do with a job.
pub struct Forecast {
    pub changes: bool,
    pub failures: Vec<PlacementFailure>,
    /// The job of each allocation that it would evict.
    pub evicted: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Registered {
    #[serde(rename = "EvalID")]
    pub evaluation: String,
    pub eval_create_index: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Policy {
    pub name: String,
    pub description: String,
    pub rules: String,
    #[serde(rename = "JobACL")]
    job: BTreeMap<String, String>,
}

/// No `Debug`, since it can hold the secret.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct AclToken {
    #[serde(rename = "AccessorID")]
    pub accessor: String,
    #[serde(rename = "SecretID")]
    pub secret: String,
    pub name: String,
    pub policies: Vec<String>,
    r#type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Named {
    name: String,
}

impl Node {
    pub fn takes_work(&self) -> bool {
        (&*self.status, &*self.scheduling_eligibility) == ("ready", "eligible")
    }
}

impl Policy {
    pub fn is_attached_to(&self, job: &JobKey) -> bool {
        let is = |key: &str, value: &str| self.job.get(key).is_some_and(|it| it == value);
        is("Namespace", &job.namespace) && is("JobID", &job.id)
    }
}

impl Client {
    async fn fetch<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        decode(&request, &self.get_retrying(&request, Patience::Brief).await?.body)
    }

    async fn find<T: DeserializeOwned>(&self, request: Request) -> Result<Option<T>, Error> {
        match self.fetch(request).await {
            Err(Error::Refused { status: 404, .. }) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn put<T: DeserializeOwned>(&self, request: Request, body: Value) -> Result<T, Error> {
        decode(&request, &self.write(Method::PUT, &request, &body).await?.body)
    }

    async fn delete(&self, request: Request) -> Result<(), Error> {
        match self.write(Method::DELETE, &request, &Value::Null).await {
            Err(Error::Refused { status: 404, .. }) => Ok(()),
            deleted => deleted.map(drop),
        }
    }

    /// Whether ACLs are on. If so, the token must be a management token.
    pub async fn has_acls(&self) -> Result<bool, Error> {
        // Not retried, since an old Nomad answers 500 when they are off.
        match self.get(&request(&["acl", "policies"])).await {
            Err(Error::Refused { text, .. }) if text.contains("ACL support disabled") => {
                return Ok(false);
            }
            answer => answer?,
        };
        if !self.has_token() {
            return Err(self.lacks(NEEDS));
        }
        let own: AclToken = self.fetch(request(&["acl", "token", "self"])).await?;
        if own.r#type == "management" { Ok(true) } else { Err(self.lacks(NEEDS)) }
    }

    /// The region that it talks to, and the versions of its servers.
    pub async fn region_and_versions(&self) -> Result<(String, Vec<String>), Error> {
        let answer: Value = self.fetch(request(&["agent", "members"])).await?;
        // This request is not passed on to the region that was asked for.
        let region = self.region().or(answer["ServerRegion"].as_str()).unwrap_or("global");
        let members = answer["Members"].as_array().into_iter().flatten();
        let own = members.filter(|it| it["Status"] == "alive" && it["Tags"]["region"] == region);
        let versions = own.filter_map(|it| Some(it["Tags"]["build"].as_str()?.into()));
        Ok((region.into(), versions.collect()))
    }

    pub async fn nodes(&self) -> Result<Vec<Node>, Error> {
        self.fetch(request(&["nodes"])).await
    }

    pub async fn has_namespace(&self, name: &str) -> Result<bool, Error> {
        Ok(self.find::<Value>(request(&["namespace", name])).await?.is_some())
    }

    pub async fn job(&self, job: &JobKey) -> Result<Option<Value>, Error> {
        self.find(of_job(job, &[])).await
    }

    pub async fn allocations(&self, job: &JobKey) -> Result<Vec<Allocation>, Error> {
        self.fetch(of_job(job, &["allocations"])).await
    }

    pub async fn evaluation(&self, job: &JobKey, id: &str) -> Result<Evaluation, Error> {
        let request = request(&["evaluation", id]).with("namespace", &job.namespace);
        Ok(self.find(request).await?.unwrap_or_default())
    }

    pub async fn parse_job(&self, job: &JobKey, hcl: &str) -> Result<Value, Error> {
        let request = request(&["jobs", "parse"]).with("namespace", &job.namespace);
        self.put(request, json!({ "JobHCL": hcl })).await
    }

    pub async fn forecast(&self, job: &JobKey, parsed: &Value) -> Result<Forecast, Error> {
        let body = json!({ "Job": parsed, "Diff": true });
        let plan: Value = self.put(of_job(job, &["plan"]), body).await?;
        let failures = plan["FailedTGAllocs"].as_object().into_iter().flat_map(|it| it.values());
        let evicted = plan["Annotations"]["PreemptedAllocs"].as_array().into_iter().flatten();
        Ok(Forecast {
            changes: plan["Diff"]["Type"] != "None",
            failures: failures.filter_map(|it| PlacementFailure::deserialize(it).ok()).collect(),
            evicted: evicted.filter_map(|it| Some(it["JobID"].as_str()?.into())).collect(),
        })
    }

    /// Only if the job is still at `index`, which is 0 for one that does not exist.
    pub async fn register(
        &self,
        job: &JobKey,
        parsed: &Value,
        hcl: &str,
        index: u64,
    ) -> Result<Registered, Error> {
        let body = json!({
            "Job": parsed,
            "Submission": { "Source": hcl, "Format": "hcl2" },
            "EnforceIndex": true,
            "JobModifyIndex": index,
        });
        self.put(of_job(job, &[]), body).await
    }

    /// Has Nomad replace the allocations that have failed.
    pub async fn evaluate(&self, job: &JobKey) -> Result<Registered, Error> {
        let body = json!({ "JobID": job.id, "EvalOptions": { "ForceReschedule": true } });
        self.put(of_job(job, &["evaluate"]), body).await
    }

    pub async fn revert(&self, job: &JobKey, version: u64) -> Result<Registered, Error> {
        self.put(of_job(job, &["revert"]), json!({ "JobID": job.id, "JobVersion": version })).await
    }

    pub async fn stop_allocation(&self, job: &JobKey, allocation: &Id) -> Result<(), Error> {
        let request = request(&["allocation", &allocation.to_string(), "stop"]);
        self.post(&request.with("namespace", &job.namespace), &json!({})).await
    }

    pub async fn stop_job(&self, job: &JobKey, purges: bool) -> Result<(), Error> {
        self.delete(of_job(job, &[]).with("purge", purges)).await
    }

    /// A small JSON file in the directory that an allocation's tasks share.
    pub async fn shared_file<T: DeserializeOwned>(
        &self,
        job: &JobKey,
        allocation: &Id,
        name: &str,
    ) -> Result<T, Error> {
        let request = request(&["client", "fs", "cat", &allocation.to_string()])
            .with("namespace", &job.namespace)
            .with("path", format!("alloc/{name}"))
            .within(std::time::Duration::from_secs(10))
            .up_to(1 << 20);
        decode(&request, &self.get(&request).await?.body)
    }

    pub async fn variable_paths(
        &self,
        namespace: &str,
        prefix: &str,
    ) -> Result<Vec<String>, Error> {
        let request = request(&["vars"]).with("namespace", namespace).with("prefix", prefix);
        let all: Vec<Value> = self.fetch(request).await?;
        Ok(all.iter().filter_map(|it| Some(it["Path"].as_str()?.into())).collect())
    }

    /// Those whose names start so.
    pub async fn policies(&self, prefix: &str) -> Result<Vec<Policy>, Error> {
        let names: Vec<Named> =
            self.fetch(request(&["acl", "policies"]).with("prefix", prefix)).await?;
        let mut all = Vec::new();
        for Named { name } in names {
            all.extend(self.find(request(&["acl", "policy", &name])).await?);
        }
        Ok(all)
    }

    pub async fn put_policy(
        &self,
        name: &str,
        description: &str,
        rules: &str,
        job: &JobKey,
    ) -> Result<(), Error> {
        let body = json!({
            "Name": name,
            "Description": description,
            "Rules": rules,
            "JobACL": { "Namespace": job.namespace, "JobID": job.id },
        });
        self.post(&request(&["acl", "policy", name]), &body).await
    }

    pub async fn delete_policy(&self, name: &str) -> Result<(), Error> {
        self.delete(request(&["acl", "policy", name])).await
    }

    /// With their secrets.
    pub async fn tokens_named(&self, name: &str) -> Result<Vec<AclToken>, Error> {
        let listed: Vec<AclToken> = self.fetch(request(&["acl", "tokens"])).await?;
        let mut all = Vec::new();
        for token in listed.iter().filter(|it| it.name == name) {
            all.extend(self.find(request(&["acl", "token", &token.accessor])).await?);
        }
        Ok(all)
    }

    /// Changes the one with this `accessor`, or makes one.
    pub async fn put_token(
        &self,
        accessor: Option<&str>,
        name: &str,
        policies: &[&str],
    ) -> Result<AclToken, Error> {
        let body =
            json!({ "AccessorID": accessor, "Name": name, "Type": "client", "Policies": policies });
        self.put(request(&[&["acl", "token"], accessor.as_slice()].concat()), body).await
    }

    pub async fn delete_token(&self, accessor: &str) -> Result<(), Error> {
        self.delete(request(&["acl", "token", accessor])).await
    }
}

fn request(path: &[&str]) -> Request {
    Request::new(path, NEEDS)
}

fn of_job(job: &JobKey, below: &[&str]) -> Request {
    request(&[&["job", &job.id], below].concat()).with("namespace", &job.namespace)
}

fn decode<T: DeserializeOwned>(request: &Request, body: &[u8]) -> Result<T, Error> {
    let mut answer = serde_json::from_slice(body).map_err(|_| request.unreadable("not JSON"))?;
    drop_nulls(&mut answer);
    // The error could quote a secret.
    serde_json::from_value(answer).map_err(|_| request.unreadable("a field is missing or odd"))
}

/// Go writes `null` for what is empty.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(all) => all.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
