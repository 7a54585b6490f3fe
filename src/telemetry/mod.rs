//! What the watchdog tells machines about the cluster and itself: metrics and logs.

mod catalog;
mod exposition;
pub mod logs;
pub mod metrics;
mod service_stats;

pub use self::service_stats::ServiceStats;
