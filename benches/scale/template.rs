//! A real payload with holes in it, which is far quicker to fill than JSON is to encode.

use std::{fmt::Display, io::Write};

use serde_json::Value;

/// What goes into the holes, by name.
pub type Values<'a> = [(&'static str, &'a dyn Display)];

/// Pieces of text, each with the name of the hole that follows it.
pub struct Template(Vec<(String, String)>);

impl Template {
    /// `«name»` is a hole in a string, and the string `‹name›` is a hole for a number.
    pub fn new(object: &Value) -> Self {
        let text = object.to_string().replace("\"‹", "«").replace("›\"", "»");
        let piece = |piece: &str| {
            let (text, hole) = piece.split_once('«').unwrap_or((piece, ""));
            (text.to_owned(), hole.to_owned())
        };
        Self(text.split('»').map(piece).collect())
    }

    pub fn fill(&self, values: &Values<'_>, out: &mut Vec<u8>) {
        for (text, hole) in &self.0 {
            out.extend_from_slice(text.as_bytes());
            match values.iter().find(|(name, _)| name == hole) {
                Some((_, value)) => write!(out, "{value}").unwrap(),
                None => assert!(hole.is_empty(), "nothing was given for {hole}"),
            }
        }
    }
}
