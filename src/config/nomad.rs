//! The connection to Nomad: one set of options, given as flags or as the `[nomad]` table.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use secrecy::SecretString;
use serde::Deserialize;

use crate::http::Tls;
use crate::model::{Name, WrittenDuration};
use crate::nomad::{Address, Connection, FeedSettings, Token};
use crate::setting::{Mistake, Variables};

const DEFAULT_ADDRESS: &str = "http://127.0.0.1:4646";

#[derive(Clone, Debug, Default, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Connection to Nomad")]
pub struct NomadOptions {
    /// http://, https:// or unix:// [env: NOMAD_ADDR] [default: a task's API socket, else http://127.0.0.1:4646]
    #[arg(long, value_name = "URL")]
    address: Option<SecretString>,
    /// The region to watch [env: NOMAD_REGION]
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// Watch only this namespace; can be repeated [default: all that the token may read]
    #[arg(long = "namespace", value_name = "NAME")]
    namespaces: Vec<Name>,
    /// An ACL token. Other users can see flags: prefer the variable or a file [env: NOMAD_TOKEN]
    #[arg(long, conflicts_with = "token_file")]
    token: Option<SecretString>,
    /// A file that holds the token, read again for every request
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Basic authentication, for a proxy in front of Nomad [env: NOMAD_HTTP_AUTH]
    #[arg(long, value_name = "USER[:PASSWORD]")]
    http_auth: Option<SecretString>,
    /// The CA that signed Nomad's certificate [env: NOMAD_CACERT]
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// A directory of CA certificates [env: NOMAD_CAPATH]
    #[arg(long, value_name = "DIR")]
    ca_path: Option<PathBuf>,
    /// The certificate for mutual TLS [env: NOMAD_CLIENT_CERT]
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// Its key [env: NOMAD_CLIENT_KEY]
    #[arg(long, value_name = "FILE")]
    client_key: Option<PathBuf>,
    /// The name to expect in Nomad's certificate [env: NOMAD_TLS_SERVER_NAME]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// Accept any certificate from Nomad [env: NOMAD_SKIP_VERIFY]
    #[arg(long, num_args = 0, default_missing_value = "true")]
    tls_skip_verify: Option<bool>,
    #[arg(skip)]
    ui_url: Option<String>,
    #[arg(skip)]
    relist_interval: Option<WrittenDuration>,
    #[arg(skip)]
    page_size: Option<NonZeroU32>,
}

impl NomadOptions {
    pub fn namespaces(&self) -> &[Name] {
        &self.namespaces
    }

    pub(super) fn validate(&self) -> Result<(), Mistake> {
        if let Some(Err(expected)) = self.address.as_ref().map(parse_address) {
            return Err(Mistake::new("nomad.address", expected));
        }
        if self.ui_url.as_ref().is_some_and(|url| !matches!(url.parse(), Ok(Address::Http { .. })))
        {
            return Err(Mistake::new("nomad.ui_url", "expected an http:// or https:// URL"));
        }
        if self.token.is_some() && self.token_file.is_some() {
            return Err(Mistake::new("nomad.token_file", "give token or token_file, not both"));
        }
        if self.relist_interval.is_some_and(|interval| interval.0 < Duration::from_secs(1)) {
            return Err(Mistake::new("nomad.relist_interval", "expected at least 1s"));
        }
        Ok(())
    }

    pub(super) fn or(self, weaker: Self) -> Self {
        let has_token = self.token.is_some() || self.token_file.is_some();
        let has_ca = self.ca_cert.is_some() || self.ca_path.is_some();
        Self {
            address: self.address.or(weaker.address),
            region: self.region.or(weaker.region),
            namespaces: if self.namespaces.is_empty() {
                weaker.namespaces
            } else {
                self.namespaces
            },
            token: if has_token { self.token } else { weaker.token },
            token_file: if has_token { self.token_file } else { weaker.token_file },
            http_auth: self.http_auth.or(weaker.http_auth),
            ca_cert: if has_ca { self.ca_cert } else { weaker.ca_cert },
            ca_path: if has_ca { self.ca_path } else { weaker.ca_path },
            client_cert: self.client_cert.or(weaker.client_cert),
            client_key: self.client_key.or(weaker.client_key),
            tls_server_name: self.tls_server_name.or(weaker.tls_server_name),
            tls_skip_verify: self.tls_skip_verify.or(weaker.tls_skip_verify),
            ui_url: self.ui_url.or(weaker.ui_url),
            relist_interval: self.relist_interval.or(weaker.relist_interval),
            page_size: self.page_size.or(weaker.page_size),
        }
    }

    /// `NOMAD_NAMESPACE` is left out: every task inherits it, so it says nothing about what to watch.
    fn from_variables(variable: Variables) -> Result<Self> {
        let tls_skip_verify =
            match variable("NOMAD_SKIP_VERIFY").map(|value| value.to_lowercase()).as_deref() {
                None => None,
                Some("1" | "t" | "true") => Some(true),
                Some("0" | "f" | "false") => Some(false),
                Some(_) => bail!("NOMAD_SKIP_VERIFY: expected true or false"),
            };
        Ok(Self {
            address: variable("NOMAD_ADDR").map(Into::into),
            region: variable("NOMAD_REGION"),
            token: variable("NOMAD_TOKEN").map(Into::into),
            http_auth: variable("NOMAD_HTTP_AUTH").map(Into::into),
            ca_cert: variable("NOMAD_CACERT").map(Into::into),
            ca_path: variable("NOMAD_CAPATH").map(Into::into),
            client_cert: variable("NOMAD_CLIENT_CERT").map(Into::into),
            client_key: variable("NOMAD_CLIENT_KEY").map(Into::into),
            tls_server_name: variable("NOMAD_TLS_SERVER_NAME"),
            tls_skip_verify,
            ..Self::default()
        })
    }

    pub(super) fn connection(&self, variable: Variables) -> Result<Connection> {
        let options = self.clone().or(Self::from_variables(variable)?);
        let secrets = variable("NOMAD_SECRETS_DIR").map(PathBuf::from);
        // Whether the socket exists is not asked: it vanishes while the client agent restarts.
        let address = match (&options.address, &secrets) {
            (Some(address), _) => parse_address(address),
            (None, Some(secrets)) => Ok(Address::Socket(secrets.join("api.sock"))),
            (None, None) => DEFAULT_ADDRESS.parse(),
        };
        let address = address
            .map_err(|expected| anyhow!("Nomad's address (--address or NOMAD_ADDR): {expected}"))?;
        let mut token = options.token.map(Token::Fixed).or(options.token_file.map(Token::File));
        if let (None, Address::Socket(_), Some(secrets)) = (&token, &address, secrets) {
            let identity = secrets.join("nomad_token");
            ensure!(
                identity.exists(),
                "the Task API needs a token, and {} does not exist: give the task `identity {{ file = true }}`",
                identity.display()
            );
            token = Some(Token::File(identity));
        }
        let tls = Tls {
            ca_cert: options.ca_cert,
            ca_path: options.ca_path,
            client_cert: options.client_cert,
            client_key: options.client_key,
            server_name: options.tls_server_name,
            skip_verify: options.tls_skip_verify.unwrap_or_default(),
        };
        Ok(Connection { address, region: options.region, token, http_auth: options.http_auth, tls })
    }

    pub(super) fn feed(&self) -> FeedSettings {
        let is_all = self.namespaces.iter().any(|namespace| &**namespace == "*");
        FeedSettings {
            jobs: Vec::new(),
            namespaces: if is_all { Vec::new() } else { self.namespaces.clone() },
            relist_interval: self
                .relist_interval
                .map_or(Duration::from_mins(5), |interval| interval.0),
            page_size: self.page_size.map_or(1000, NonZeroU32::get),
        }
    }

    /// A task has its own way to Nomad, whatever the file says of another machine's.
    pub(super) fn in_task(&mut self, token: Option<Token>, ui_url: Option<&str>) {
        (self.token, self.token_file) = match token {
            Some(Token::Fixed(token)) => (Some(token), None),
            Some(Token::File(path)) => (None, Some(path)),
            None => (None, None),
        };
        self.http_auth = None;
        self.ui_url = self.ui_url.take().or(ui_url.map(Into::into));
    }

    pub(super) fn has_ui_url(&self) -> bool {
        self.ui_url.is_some()
    }

    pub(super) fn ui_url(&self, variable: Variables) -> String {
        let given = self.ui_url.clone().map(Into::into).or(self.address.clone());
        match given.or(variable("NOMAD_ADDR").map(Into::into)).as_ref().map(parse_address) {
            Some(Ok(address @ Address::Http { .. })) => {
                address.to_string().trim_end_matches("/ui").into()
            }
            _ => DEFAULT_ADDRESS.into(),
        }
    }
}

/// An address is held as a secret until parsed, because it can carry a login.
fn parse_address(address: &SecretString) -> Result<Address, &'static str> {
    secrecy::ExposeSecret::expose_secret(address).parse()
}
