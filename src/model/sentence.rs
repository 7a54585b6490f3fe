//! What a finding says, kept as data until it is shown, so that no span of time in it goes stale.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::{Elapsed, Id, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sentence(Vec<Phrase>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
enum Phrase {
    Words(String),
    Span { since: Time },
}

/// Reads as how long ago that was.
#[derive(Clone, Copy)]
pub struct Since(pub Time);

/// Joins words, spans and other sentences: `sentence!["down for ", Since(at)]`.
macro_rules! sentence {
    ($($part:expr),+ $(,)?) => {{
        let mut sentence = $crate::model::Sentence::default();
        $(sentence += $part;)+
        sentence
    }};
}
pub(crate) use sentence;

impl Sentence {
    pub fn has_span(&self) -> bool {
        self.0.iter().any(|phrase| matches!(phrase, Phrase::Span { .. }))
    }

    pub fn at(&self, now: Time) -> String {
        let mut text = String::new();
        for phrase in &self.0 {
            match phrase {
                Phrase::Words(words) => text += words,
                Phrase::Span { since } => text += &Elapsed(now.since(*since)).to_string(),
            }
        }
        text
    }
}

impl From<String> for Sentence {
    fn from(words: String) -> Self {
        Self(vec![Phrase::Words(words)])
    }
}

impl From<&str> for Sentence {
    fn from(words: &str) -> Self {
        words.to_owned().into()
    }
}

impl From<Since> for Sentence {
    fn from(Since(since): Since) -> Self {
        Self(vec![Phrase::Span { since }])
    }
}

impl Extend<Self> for Sentence {
    fn extend<T: IntoIterator<Item = Self>>(&mut self, more: T) {
        self.0.extend(more.into_iter().flat_map(|sentence| sentence.0));
    }
}

impl<T: Into<Sentence>> AddAssign<T> for Sentence {
    fn add_assign(&mut self, more: T) {
        self.0.extend(more.into().0);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// How an allocation stands, or what happened to it `at` some time.
    Allocation {
        id: Id,
        is_canary: bool,
        at: Option<Time>,
        what: String,
    },
    /// Why the scheduler could not place a group.
    Placement {
        evaluation: Id,
        why: String,
    },
    Note(Sentence),
}

impl Evidence {
    pub fn note(sentence: impl Into<Sentence>) -> Self {
        Self::Note(sentence.into())
    }

    /// `what` follows the allocation's ID.
    pub fn event(at: Time, id: &Id, what: String) -> Self {
        Self::Allocation { id: id.clone(), is_canary: false, at: Some(at), what }
    }

    pub fn allocation(&self) -> Option<&Id> {
        if let Self::Allocation { id, .. } = self { Some(id) } else { None }
    }

    pub fn at(&self, now: Time) -> String {
        match self {
            Self::Allocation { id, is_canary, at, what } => {
                let when = at.map(|at| format!("{at}: ")).unwrap_or_default();
                let noun = if *is_canary { "canary" } else { "allocation" };
                format!("{when}{noun} {} {what}", id.short())
            }
            Self::Placement { why, .. } => format!("the scheduler says: {why}"),
            Self::Note(sentence) => sentence.at(now),
        }
    }
}
