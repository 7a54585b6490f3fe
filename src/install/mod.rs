//! Puts the watchdog's job on a cluster, with its variable and its policies, and takes it off.

mod copies;
mod job;
mod plan;
mod policies;
mod removal;
mod rollout;
mod site;
mod waiting;

pub use self::job::JobOptions;
pub use self::plan::{Plan, Wishes};
pub use self::removal::Removal;
pub use self::site::Site;

/// The name of the job's one group, and of its one task.
const TASK: &str = "watchdog";
