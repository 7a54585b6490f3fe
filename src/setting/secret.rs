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
            Self::File { file } => {
                let bytes = std::fs::read(file)
                    .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
                // This follows a byte-order mark, so it also reads the UTF-16 that PowerShell writes.
                let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
                if is_malformed {
                    return Err(format!("{} is not text; save it as UTF-8", file.display()));
                }
                text.into_owned()
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn read_file(bytes: &[u8]) -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let secret = Secret::File { file: file.path().into() }.read(&|_| None)?;
        Ok(secret.expose_secret().into())
    }

    #[test]
    fn a_file_reads_the_same_in_utf_8_and_utf_16() {
        let marked = "\u{feff}hünter2\r\n";
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        let forms: [Vec<u8>; 4] =
            ["hünter2".into(), marked.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
        for bytes in forms {
            assert_eq!(read_file(&bytes).as_deref(), Ok("hünter2"), "{bytes:?}");
        }
    }

    #[test]
    fn a_file_in_another_encoding_is_refused_unquoted() {
        let error = read_file(b"hunter2\xfc").unwrap_err();
        assert!(error.ends_with("save it as UTF-8") && !error.contains("hunter2"), "{error}");
    }
}
