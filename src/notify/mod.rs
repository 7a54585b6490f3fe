//! Sends what the engine says is owed. Each receiver has its own worker, so none delays another.

mod alertmanager;
mod heartbeat;
mod pagerduty;
mod slack;
mod slack_message;
mod trim;
mod webhook;
mod worker;

pub use self::alertmanager::Alertmanager;
pub use self::heartbeat::Heartbeat;
pub use self::pagerduty::PagerDuty;
pub use self::slack::Slack;
pub use self::webhook::Webhook;
pub use self::worker::{Receiver, Worker};
