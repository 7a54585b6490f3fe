//! The services that people read, each seen through one interface: real ntfy and Mailpit, and strict
//! fakes of those that cannot run on loopback.

mod discord;
mod fake;
mod mailpit;
mod ntfy;
mod teams;
mod telegram;

pub use self::{
    fake::Fake,
    mailpit::{MAIL_PASSWORD, Mailpit, Security},
    ntfy::Ntfy,
};
use super::wait_for;

/// The part of each fake's URL that is its credential.
pub const URL_SECRET: &str = "hunter2-in-the-url";

pub trait Inbox {
    fn kind(&self) -> &'static str;

    /// All that it takes to set a receiver up.
    fn receiver_url(&self) -> String;

    /// Each post and edit, oldest first. Fails the test if one broke the service's contract.
    fn shown(&self) -> Vec<Shown>;

    fn variable(&self) -> String {
        format!("NOMAD_WATCHDOG_{}_URL", self.kind().to_uppercase())
    }

    fn receiver_config(&self) -> String {
        let (kind, url) = (self.kind(), self.receiver_url());
        format!("[[receivers]]\nname = '{kind}'\nkind = '{kind}'\nurl = '{url}'\ngroup_wait = '0s'")
    }

    /// Returns the first message that has the text.
    #[track_caller]
    fn wait_to_show(&self, text: &str) -> Shown {
        let has_it = |it: &Shown| it.text.contains(text);
        let what = format!("{text:?} at {}", self.kind());
        let all = wait_for(&what, || self.shown(), |all| all.iter().any(has_it));
        all.into_iter().find(has_it).unwrap()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Shown {
    /// All that a reader gets, links included.
    pub text: String,
    /// The parts of it in which the service looks for markup, links or mentions.
    pub parsed: String,
    /// Those whom the service calls on.
    pub mentions: Vec<String>,
    /// The same for a message, its edits and the replies to it.
    pub thread: String,
    pub is_silent: bool,
}

/// What an app makes links of in plain text.
fn urls_in(text: &str) -> String {
    let words = text.split_whitespace().filter(|it| it.contains("://") || it.contains("www."));
    Vec::from_iter(words).join(" ")
}
