//! A period in figures. The JSON form is a public interface.

use serde::{Deserialize, Serialize};

use super::{Name, Time};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub since: Time,
    pub until: Time,
    pub clusters: Vec<Name>,
    pub total: Figures,
    /// Of the incidents that recovered.
    pub time_to_recover: Option<Spread>,
    /// The commonest first.
    pub causes: Vec<CauseFigures>,
    /// Every job of which there is anything to count, those with the most incidents first.
    pub jobs: Vec<JobFigures>,
    /// The ten jobs with the most crashes.
    pub flakiest: Vec<JobFigures>,
    /// By UTC, without the days on which nothing happened.
    pub days: Vec<DayFigures>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    /// Those that began in the period, and were not merged into another.
    pub incidents: u64,
    pub critical_incidents: u64,
    pub open_incidents: u64,
    /// Failures of tasks, whether Nomad restarted them or not.
    pub crashes: u64,
    /// For any cause but an operator.
    pub restarts: u64,
    /// Those that succeeded or failed.
    pub deployments: u64,
    pub failed_deployments: u64,
    /// From 0 to 1.
    pub deployment_failure_rate: Option<f64>,
    pub mean_deployment_seconds: Option<f64>,
    /// Those that a person did not stop.
    pub runs: u64,
    pub failed_runs: u64,
    pub mean_run_seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Spread {
    pub incidents: u64,
    pub median_seconds: f64,
    pub p90_seconds: f64,
    pub longest_seconds: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CauseFigures {
    pub rule: Name,
    pub reason: Name,
    pub incidents: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobFigures {
    pub cluster: Name,
    pub namespace: Name,
    pub job: Name,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DayFigures {
    pub starts_at: Time,
    #[serde(flatten)]
    pub figures: Figures,
}
