//! The configuration file's text, and mistakes in it by line and key.
//!
//! A message never quotes the file: the line at fault may hold a secret.

use std::path::Path;

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::setting::Mistake;

#[derive(Clone, Default)]
pub struct Document {
    pub name: String,
    pub text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed, "{name} is not {} text; save it as UTF-8", encoding.name());
        Ok(Self { name, text: text.into_owned() })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let offset = |error: &toml::de::Error| error.span().map_or(0, |span| span.start);
        let deserializer = toml::Deserializer::parse(&self.text).map_err(|error| {
            self.error(offset(&error), self.key_on_line(offset(&error)), error.message())
        })?;
        serde_path_to_error::deserialize(deserializer).map_err(|error| {
            self.error(offset(error.inner()), &error.path().to_string(), error.inner().message())
        })
    }

    pub fn locate(&self, mistake: Mistake) -> Error {
        let mut span = 0..0;
        if let Ok(root) = DeTable::parse(&self.text) {
            let root = DeValue::Table(root.into_inner());
            let mut value = &root;
            for part in mistake.key.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
                let Some(inner) =
                    part.parse::<usize>().map_or(value.get(part), |position| value.get(position))
                else {
                    break;
                };
                (span, value) = (inner.span(), inner.get_ref());
            }
        }
        let written = self.text.get(span.clone()).unwrap_or_default();
        // TOML leaves out the line's end that follows the quotes of a long string.
        let starts_below = ["'''", r#"""""#].iter().any(|quotes| {
            written.strip_prefix(quotes).is_some_and(|rest| rest.starts_with(['\r', '\n']))
        });
        let line_starts = written.match_indices('\n').map(|(at, _)| at + 1);
        let within = line_starts.take(mistake.line_in_value + usize::from(starts_below)).last();
        self.error(span.start + within.unwrap_or_default(), &mistake.key, &mistake.message)
    }

    fn error(&self, offset: usize, key: &str, message: &str) -> Error {
        let key = if key.is_empty() { String::new() } else { format!(", key {key}") };
        let message = without_value(message);
        anyhow!("{}, line {}{key}: {message}", self.name, self.line_at(offset))
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    /// For a line that is not even TOML.
    fn key_on_line(&self, offset: usize) -> &str {
        let line = self.text.lines().nth(self.line_at(offset) - 1).unwrap_or_default();
        let key = line.split_once('=').map(|(key, _)| key.trim());
        key.filter(|key| key.bytes().all(|byte| byte.is_ascii_lowercase() || b"_.".contains(&byte)))
            .unwrap_or_default()
    }
}

/// serde quotes a wrong value, as in `invalid type: string "…", expected a table`.
fn without_value(message: &str) -> String {
    let has_value = ["invalid type", "invalid value", "unknown variant"]
        .iter()
        .any(|it| message.starts_with(it));
    match message.rsplit_once(", expected ").filter(|_| has_value) {
        Some((found, expected)) => {
            let found = found.split(['"', '`']).next().unwrap_or_default().trim_end();
            format!("{found}, expected {expected}")
        }
        None => message.into(),
    }
}
