//! A leader's URL, with proof that a holder of the API's tokens gave it.
//!
//! Whoever may write the lock variable can put any URL there, and must not be sent a token.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Advertisement {
    pub url: String,
    /// An HMAC of the URL under each token, with spaces between.
    pub proofs: String,
}

impl Advertisement {
    pub fn new<'a>(url: &str, tokens: impl IntoIterator<Item = &'a SecretString>) -> Self {
        let sign = |token| URL_SAFE_NO_PAD.encode(hmac::sign(&key(token), message(url).as_bytes()));
        let proofs: Vec<_> = tokens.into_iter().map(sign).collect();
        Self { url: url.into(), proofs: proofs.join(" ") }
    }

    /// Whether a holder of `token` advertised this URL.
    pub fn is_proved_by(&self, token: &SecretString) -> bool {
        let (key, message) = (key(token), message(&self.url));
        self.proofs.split(' ').any(|proof| {
            let tag = URL_SAFE_NO_PAD.decode(proof);
            tag.is_ok_and(|tag| hmac::verify(&key, message.as_bytes(), &tag).is_ok())
        })
    }
}

fn key(token: &SecretString) -> hmac::Key {
    hmac::Key::new(hmac::HMAC_SHA256, token.expose_secret().as_bytes())
}

fn message(url: &str) -> String {
    format!("nomad-watchdog leads at {}", url.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_holds_for_one_url_and_one_token() {
        let [first, second, other] = ["first", "second", "other"].map(SecretString::from);
        let true_one = Advertisement::new("http://a/watchdog/", [&first, &second]);
        let at = |url: &str| Advertisement { url: url.into(), ..true_one.clone() };
        assert!(at("http://a/watchdog").is_proved_by(&first));
        assert!(true_one.is_proved_by(&second));
        assert!(!true_one.is_proved_by(&other));
        for url in ["http://b/watchdog", "http://a/other", "http://a"] {
            assert!(!at(url).is_proved_by(&first), "{url}");
        }
    }
}
