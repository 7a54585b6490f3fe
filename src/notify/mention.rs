//! Whom a receiver calls on when something is critical.

use std::collections::BTreeSet;
use std::str::FromStr;

use serde::Deserialize;

use super::content::is_loud;
use crate::model::{Notification, Severity};

const MOST: usize = 10;
const LONGEST: usize = 100;

/// The key `mention`. Each kind has its own `T`, which reads one name as its service writes it.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Words", bound = "T: FromStr<Err = &'static str>")]
pub struct Mentions<T>(Vec<T>);

/// A list, or text with commas or spaces between its items.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, or a list of it")]
enum Words {
    Text(String),
    List(Vec<String>),
}

impl<T> Default for Mentions<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: FromStr<Err = &'static str>> TryFrom<Words> for Mentions<T> {
    type Error = String;

    fn try_from(words: Words) -> Result<Self, String> {
        let text = match words {
            Words::Text(text) => text,
            Words::List(list) => list.join(" "),
        };
        let text = text.replace(',', " ");
        // Discord refuses a message that mentions someone twice.
        let mut seen = BTreeSet::new();
        let names = Vec::from_iter(
            text.split_whitespace().filter(|it| seen.insert(it.replace("<@!", "<@"))),
        );
        if names.len() > MOST || names.iter().any(|name| name.len() > LONGEST) {
            return Err(format!("expected up to {MOST} names of up to {LONGEST} bytes"));
        }
        Ok(Self(names.into_iter().map(str::parse).collect::<Result<_, _>>()?))
    }
}

impl<T> Mentions<T> {
    /// Nobody, unless it is critical, wants attention, and has not been taken on.
    pub fn due(&self, notification: &Notification) -> &[T] {
        let is_due = is_loud(notification) && notification.finding.severity == Severity::Critical;
        if is_due { &self.0 } else { &[] }
    }
}
