//! Who has taken an incident on. The JSON form is stored, and is a public interface.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Finding, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acknowledgement {
    pub by: String,
    pub at: Time,
    pub comment: Option<String>,
}

impl fmt::Display for Acknowledgement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by {} at {}", self.by, self.at)?;
        self.comment.iter().try_for_each(|comment| write!(f, ": {comment}"))
    }
}

impl<Summary, Item, Attached> Finding<Summary, Item, Attached> {
    pub fn acknowledgement(&self) -> Option<Acknowledgement> {
        Some(Acknowledgement {
            by: self.acknowledged_by.clone()?,
            at: self.acknowledged_at?,
            comment: self.acknowledged_comment.clone(),
        })
    }

    pub fn set_acknowledgement(&mut self, acknowledgement: Option<&Acknowledgement>) {
        self.acknowledged_by = acknowledgement.map(|it| it.by.clone());
        self.acknowledged_at = acknowledgement.map(|it| it.at);
        self.acknowledged_comment = acknowledgement.and_then(|it| it.comment.clone());
    }
}
