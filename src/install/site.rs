//! The cluster as it is found, with whatever is installed on it.

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{TASK, policies};
use crate::config::JobVariable;
use crate::model::JobKey;
use crate::nomad::admin::{AclToken, Node, Policy};
use crate::nomad::{Client, SERVICE, VariablePath, registrations};
use crate::store::HaSettings;

pub type Version = [u32; 3];

pub struct Site {
    pub key: JobKey,
    pub region: String,
    pub has_acls: bool,
    /// The servers' versions.
    pub versions: Vec<Version>,
    pub nodes: Vec<Node>,
    pub job: Option<Value>,
    pub variable: JobVariable,
    /// 0 if there is none.
    pub variable_index: u64,
    /// Those with a name that `install` could give, whoever wrote them.
    pub policies: Vec<Policy>,
    /// Those that `install` made for this job.
    pub tokens: Vec<AclToken>,
    pub neighbours: Vec<Neighbour>,
}

/// Another job that runs watchdogs.
pub struct Neighbour {
    pub key: JobKey,
    pub ports: Vec<u16>,
    pub ha: Option<HaSettings>,
}

impl Site {
    /// A current Nomad with ACLs, on which nothing is installed.
    pub fn assumed(key: JobKey) -> Self {
        Self {
            key,
            region: "global".into(),
            has_acls: true,
            versions: Vec::new(),
            nodes: Vec::new(),
            job: None,
            variable: JobVariable::default(),
            variable_index: 0,
            policies: Vec::new(),
            tokens: Vec::new(),
            neighbours: Vec::new(),
        }
    }

    pub async fn survey(client: &Client, key: JobKey) -> Result<Self> {
        let has_acls = client.has_acls().await?;
        let (region, versions) = client.region_and_versions().await?;
        let versions = versions.iter().map(|it| version(it)).collect();
        let mut site = Self { region, has_acls, versions, ..Self::assumed(key.clone()) };
        ensure!(
            !site.is_older_than([1, 7, 0]),
            "the job needs Nomad 1.7 or later, which has locks; on this cluster, start a single `nomad-watchdog run`"
        );
        ensure!(
            client.has_namespace(&key.namespace).await?,
            "there is no namespace {}",
            key.namespace
        );
        site.nodes = client.nodes().await?;
        site.nodes.retain(|it| it.status != "down");
        site.job = client.job(&key).await?;
        ensure!(
            site.job.as_ref().is_none_or(is_watchdog),
            "the job {} in namespace {} is not a watchdog's, so it is left alone; give another --name",
            key.id,
            key.namespace
        );
        let variable = VariablePath::from(&key).read(client).await?.unwrap_or_default();
        (site.variable, site.variable_index) = (JobVariable(variable.items), variable.modify_index);
        if has_acls {
            site.policies = client.policies(&policies::prefix(&site)).await?;
            site.tokens = client.tokens_named(&site.mark()).await?;
        }
        for service in registrations(client, None).await? {
            let other = JobKey::new(&service.namespace, &service.job);
            if let Some(known) = site.neighbours.iter_mut().find(|it| it.key == other) {
                known.ports.push(service.port);
            } else if other != key {
                let items = VariablePath::from(&other).read(client).await.ok().flatten();
                let ha = items.and_then(|it| JobVariable(it.items).ha(&other.namespace));
                site.neighbours.push(Neighbour { key: other, ports: vec![service.port], ha });
            }
        }
        Ok(site)
    }

    pub fn is_older_than(&self, version: Version) -> bool {
        self.versions.iter().any(|it| *it < version)
    }

    /// The description of the policies, and the name of the token, that `install` makes.
    pub fn mark(&self) -> String {
        let JobKey { namespace, id } = &self.key;
        format!("Managed by nomad-watchdog install, for {namespace}/{id} in {}", self.region)
    }

    pub fn own_policies(&self) -> impl Iterator<Item = &Policy> {
        self.policies.iter().filter(|it| it.description == self.mark())
    }

    /// The other job that takes its lock and ledger from the same variables.
    pub fn sharer_of(&self, ha: &HaSettings) -> Option<&JobKey> {
        let is_same = |it: &HaSettings| (&it.namespace, &it.path) == (&ha.namespace, &ha.path);
        self.neighbours.iter().find(|it| it.ha.as_ref().is_some_and(is_same)).map(|it| &it.key)
    }
}

/// From text such as `1.11.3+ent` or `2.0.0-rc.1`.
pub fn version(text: &str) -> Version {
    let numbers = text.trim_start_matches('v').split(|it: char| !it.is_ascii_digit());
    let mut numbers = numbers.map(|it| it.parse().unwrap_or_default());
    std::array::from_fn(|_| numbers.next().unwrap_or_default())
}

fn is_watchdog(job: &Value) -> bool {
    let group = &job["TaskGroups"][0];
    let mut services = group["Services"].as_array().into_iter().flatten();
    group["Tasks"][0]["Name"] == TASK && services.any(|it| it["Name"] == SERVICE)
}
