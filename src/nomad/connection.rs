//! Where Nomad is and how to authenticate to it.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use super::Error;
use crate::http::Tls;

#[derive(Clone, Debug)]
pub struct Connection {
    pub address: Address,
    pub region: Option<String>,
    pub token: Option<Token>,
    /// `user[:password]`.
    pub http_auth: Option<SecretString>,
    pub tls: Tls,
}

impl Connection {
    pub(super) fn fingerprint(&self) -> u64 {
        let token = if let Some(Token::Fixed(token)) = &self.token { Some(token) } else { None };
        let login =
            if let Address::Http { login, .. } = &self.address { login.as_ref() } else { None };
        let secrets = [token, login, self.http_auth.as_ref()]
            .map(|secret| secret.map(ExposeSecret::expose_secret));
        xxhash_rust::xxh3::xxh3_64(
            format!("{self:?} {secrets:?} {:?}", self.tls.file_contents()).as_bytes(),
        )
    }
}

#[derive(Clone, Debug)]
pub enum Address {
    /// A login in the address is kept apart, so that the URL is safe to print.
    Http {
        url: Url,
        login: Option<SecretString>,
    },
    Socket(PathBuf),
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected http://HOST:PORT, https://HOST:PORT or unix:///PATH";
        let text = text.trim();
        if let Some(path) = text.strip_prefix("unix://") {
            return if path.is_empty() { Err(EXPECTED) } else { Ok(Self::Socket(path.into())) };
        }
        let mut url = Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or(EXPECTED)?;
        let login = (!url.username().is_empty()).then(|| {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            percent_decode_str(&login).decode_utf8_lossy().into_owned().into()
        });
        url.set_username("").and_then(|()| url.set_password(None)).map_err(|()| EXPECTED)?;
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self::Http { url, login })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http { url, .. } => f.write_str(url.as_str().trim_end_matches('/')),
            Self::Socket(path) => write!(f, "unix://{}", path.display()),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Token {
    Fixed(SecretString),
    /// Read for every request, because workload identities rotate.
    File(PathBuf),
}

impl Token {
    pub(super) async fn header(&self) -> Result<HeaderValue, Error> {
        let (token, origin) = match self {
            Self::Fixed(token) => (token.clone(), "the token".to_owned()),
            Self::File(path) => {
                let origin = format!("the token file {}", path.display());
                let bytes = tokio::fs::read(path)
                    .await
                    .map_err(|error| Error::Forbidden(format!("cannot read {origin}: {error}")))?;
                let (token, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
                if is_malformed {
                    let encoding = encoding.name();
                    return Err(Error::Forbidden(format!("{origin} is not {encoding} text")));
                }
                (token.into_owned().into(), origin)
            }
        };
        let token = token.expose_secret().trim();
        let header = HeaderValue::from_str(token).ok().filter(|header| !header.is_empty());
        let mut header = header.ok_or_else(|| {
            Error::Forbidden(format!("{origin} is empty or not one line of text"))
        })?;
        header.set_sensitive(true);
        Ok(header)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_in_the_address_is_never_printed() {
        let address: Address =
            "https://me:hunter%32@nomad.example:4646/prefix/?x=hunter2".parse().unwrap();
        assert_eq!(address.to_string(), "https://nomad.example:4646/prefix");
        assert!(!format!("{address:?}").contains("hunter"));
        let Address::Http { login: Some(login), .. } = address else { panic!("no login") };
        assert_eq!(login.expose_secret(), "me:hunter2");
    }

    #[test]
    fn an_address_needs_a_known_scheme() {
        for bad in ["localhost:4646", "127.0.0.1:4646", "ftp://host", "unix://", ""] {
            assert!(bad.parse::<Address>().is_err(), "{bad}");
        }
    }
}
