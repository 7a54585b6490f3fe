//! Sends what the engine says is owed. Each receiver has its own worker, so none delays another.

mod alertmanager;
mod content;
mod discord;
mod email;
mod heartbeat;
mod kind;
mod mention;
mod ntfy;
mod pagerduty;
mod plain_text;
mod receiver;
mod samples;
mod slack;
mod slack_message;
mod spacing;
mod teams;
mod telegram;
mod template;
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
    Kind::of::<discord::Discord>(),
    Kind::of::<email::Email>(),
    Kind::of::<ntfy::Ntfy>(),
    Kind::of::<pagerduty::PagerDuty>(),
    Kind::of::<slack::Slack>(),
    Kind::of::<teams::Teams>(),
    Kind::of::<telegram::Telegram>(),
    Kind::of::<webhook::Webhook>(),
];
