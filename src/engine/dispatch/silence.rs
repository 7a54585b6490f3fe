//! Keeping findings from notifying for a while. They still exist everywhere else.

use serde::{Deserialize, Serialize};

use super::matchers::Matchers;
use crate::engine::detect::Incident;
use crate::model::{Name, Time};

/// Its JSON form is part of the API's and the ledger's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Silence {
    pub id: Name,
    pub matchers: Matchers,
    pub comment: String,
    pub created_by: Option<String>,
    pub starts_at: Time,
    /// `None` only with `until_resolved`.
    pub ends_at: Option<Time>,
    /// It ends with the incident that it was made for.
    #[serde(default)]
    pub until_resolved: bool,
    /// For one on a single finding's ID.
    pub incident: Option<SilencedIncident>,
}

impl Silence {
    /// Completes "until …".
    pub fn end(&self) -> String {
        match (self.until_resolved, self.ends_at) {
            (false, Some(at)) => at.to_string(),
            (true, Some(at)) => format!("its incident ends, or {at}"),
            (_, None) => "its incident ends".into(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SilencedIncident {
    pub id: Name,
    pub summary: String,
    pub page_url: Option<String>,
}

impl SilencedIncident {
    pub fn of(incident: &Incident, now: Time) -> Self {
        let (id, lead) = (incident.occurrence.id.clone(), incident.lead());
        Self { id, summary: lead.summary_at(now), page_url: lead.page_url.clone() }
    }
}

/// The spans in its summary grow each second, which is not worth a new status.
impl PartialEq for SilencedIncident {
    fn eq(&self, other: &Self) -> bool {
        (&self.id, &self.page_url) == (&other.id, &other.page_url)
    }
}

/// A silence as the API shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SilenceStatus {
    #[serde(flatten)]
    pub silence: Silence,
    pub state: SilenceState,
    /// It is one window of a recurring maintenance.
    pub maintenance: bool,
    /// The open findings that it covers or will, whether or not another does too.
    pub findings_total: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SilenceState {
    #[default]
    Active,
    Pending,
}
