//! How Nomad's objects are named.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Time;

/// A name that is cheap to share: a namespace, job, group, task or node name.
pub type Name = Arc<str>;

pub type Meta = BTreeMap<Name, Name>;

/// The ID of an allocation, deployment, evaluation or node.
///
/// Nomad makes UUIDs, which are kept without a heap allocation. Other text is accepted so that
/// an anonymised capture still replays.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Id {
    Uuid(Uuid),
    Other(Name),
}

impl Id {
    /// A third of its size, for telling it from another.
    pub fn fingerprint(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(match self {
            Self::Uuid(uuid) => uuid.as_bytes(),
            Self::Other(text) => text.as_bytes(),
        })
    }

    /// The first eight characters, as the Nomad CLI prints them.
    pub fn short(&self) -> String {
        match self {
            Self::Uuid(uuid) => {
                uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer())[..8].into()
            }
            Self::Other(text) => text.chars().take(8).collect(),
        }
    }
}

impl From<&str> for Id {
    fn from(text: &str) -> Self {
        Uuid::try_parse(text).map_or_else(|_| Self::Other(text.into()), Self::Uuid)
    }
}

impl From<String> for Id {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(uuid) => uuid.fmt(f),
            Self::Other(text) => text.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct JobKey {
    pub namespace: Name,
    pub id: Name,
}

/// By namespace, then ID. Equal names are mostly shared, which saves reading them.
impl Ord for JobKey {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let order = |a: &Name, b: &Name| if Arc::ptr_eq(a, b) { Ordering::Equal } else { a.cmp(b) };
        order(&self.namespace, &other.namespace).then_with(|| order(&self.id, &other.id))
    }
}

impl PartialOrd for JobKey {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl JobKey {
    pub fn new(namespace: &str, id: &str) -> Self {
        Self { namespace: namespace.into(), id: id.into() }
    }

    /// The periodic or parameterized job that launched this one, else the job itself.
    ///
    /// Read from the ID, not from `ParentID`, because allocations carry only the ID and can
    /// arrive before their job.
    pub fn family(&self) -> Self {
        match self.parent_id() {
            Some(parent) => Self { namespace: self.namespace.clone(), id: parent.into() },
            None => self.clone(),
        }
    }

    pub fn is_child(&self) -> bool {
        self.parent_id().is_some()
    }

    pub fn is_child_of(&self, parent: &Self) -> bool {
        self.namespace == parent.namespace && self.parent_id() == Some(&parent.id)
    }

    pub fn is_dispatched(&self) -> bool {
        self.parent_id().is_some_and(|parent| self.id[parent.len()..].starts_with("/dispatch-"))
    }

    /// When a periodic job launched this child.
    pub fn launched_at(&self) -> Option<Time> {
        Time::from_unix_seconds(self.id.rsplit_once("/periodic-")?.1.parse::<u32>().ok()?.into())
    }

    fn parent_id(&self) -> Option<&str> {
        self.id.match_indices('/').find_map(|(slash, _)| {
            let (parent, rest) = self.id.split_at(slash);
            let launch = rest.strip_prefix("/periodic-").or(rest.strip_prefix("/dispatch-"))?;
            // Both kinds of ID hold the launch time in Unix seconds.
            let is_time = |part: &str| part.len() >= 9 && part.bytes().all(|b| b.is_ascii_digit());
            launch.split(['-', '/']).any(is_time).then_some(parent)
        })
    }
}

/// A job as a person types it: its ID in any namespace, or `NAMESPACE/ID`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobName(pub String);

impl JobName {
    /// A parent and its children go together, since findings about runs are the parent's.
    pub fn matches(&self, job: &JobKey) -> bool {
        let in_namespace = self.0.strip_prefix(&*job.namespace).and_then(|it| it.strip_prefix('/'));
        let mut ids = [&*self.0].into_iter().chain(in_namespace);
        ids.any(|id| JobKey::new(&job.namespace, id).family() == job.family())
    }

    /// No names select all.
    pub fn select(names: &[Self], job: &JobKey) -> bool {
        names.is_empty() || names.iter().any(|name| name.matches(job))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_belong_to_the_job_that_launched_them() {
        for (id, family) in [
            ("report/periodic-1798167000", "report"),
            ("team/mail/dispatch-1798167000-3f2a9c1b", "team/mail"),
            ("mail/dispatch-prefix-1798167000-3f2a9c1b", "mail"),
            ("both/dispatch-1798167000-3f2a9c1b/periodic-1798167060", "both"),
            ("team/dispatch-api", "team/dispatch-api"),
        ] {
            assert_eq!(&*JobKey::new("default", id).family().id, family);
        }
    }
}
