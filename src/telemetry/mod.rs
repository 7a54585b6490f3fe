//! What the watchdog tells machines about the cluster and itself: metrics, traces and logs.

mod catalog;
mod exposition;
pub mod logs;
pub mod metrics;
pub mod progress;
mod service_stats;
pub mod traces;

pub use self::service_stats::ServiceStats;
