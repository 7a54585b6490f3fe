//! A secret in the file: the text itself, `{ file = "…" }` or `{ env = "…" }`.

use std::path::PathBuf;
use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::Variables;

#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = r#"expected text, { file = "PATH" } or { env = "NAME" }"#
)]
pub enum Secret {
    Text(SecretString),
    File { file: PathBuf },
    Variable { env: String },
}

impl Secret {
    pub fn read(&self, variable: Variables) -> Result<SecretString, String> {
        let text = match self {
            Self::Text(text) => text.expose_secret().to_owned(),
            Self::File { file } => std::fs::read_to_string(file)
                .map_err(|error| format!("cannot read {}: {error}", file.display()))?,
            // Its name is left out, in case the secret itself was put there.
            Self::Variable { env } => variable(env).ok_or("the variable is not set")?,
        };
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err("it is empty".into()),
            text if text.contains(char::is_control) => Err("expected one line of text".into()),
            text => Ok(text.into()),
        }
    }

    pub fn parse<T: FromStr<Err = &'static str>>(&self, variable: Variables) -> Result<T, String> {
        Ok(self.read(variable)?.expose_secret().parse()?)
    }
}
