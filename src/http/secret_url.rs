//! A URL that is never printed.

use std::fmt;
use std::str::FromStr;

use reqwest::Url;

/// For Slack the URL is the credential.
#[derive(Clone)]
pub struct SecretUrl(Url);

impl FromStr for SecretUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected an http:// or https:// URL")
    }
}

impl From<Url> for SecretUrl {
    fn from(url: Url) -> Self {
        Self(url)
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[redacted]")
    }
}

impl SecretUrl {
    pub fn expose(&self) -> Url {
        self.0.clone()
    }

    /// With `added` in place of the path's `removed` ending, which it need not have.
    pub fn with_ending(&self, removed: &str, added: &str) -> Url {
        let mut url = self.expose();
        let path = self.0.path().trim_end_matches('/');
        url.set_path(&format!("{}{added}", path.strip_suffix(removed).unwrap_or(path)));
        url
    }
}
