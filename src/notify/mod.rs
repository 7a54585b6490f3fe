//! Sends what the engine says is owed. Each receiver has its own worker, so none delays another.

mod alertmanager;
mod heartbeat;
mod kind;
mod pagerduty;
mod receiver;
mod slack;
mod slack_message;
mod trim;
mod webhook;
mod worker;

pub use self::heartbeat::Heartbeat;
pub use self::kind::{Instance, Kind, KindConfig};
pub use self::receiver::{Context, RouteDefaults};
pub use self::worker::Worker;

/// Every kind of receiver.
pub const KINDS: &[Kind] = &[
    Kind::of::<alertmanager::Alertmanager>(),
    Kind::of::<pagerduty::PagerDuty>(),
    Kind::of::<slack::Slack>(),
    Kind::of::<webhook::Webhook>(),
];
