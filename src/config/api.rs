//! The `[api]` table.

use std::path::PathBuf;

use reqwest::Url;
use secrecy::SecretString;
use serde::Deserialize;

use crate::api::{Access, Reads};
use crate::http::{Tls, server_identity};
use crate::setting::{Mistake, Secret, Variables};

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ApiTable {
    pub(super) token: Option<Secret>,
    pub(super) read_token: Option<Secret>,
    protect_reads: Option<bool>,
    hosts: Vec<String>,
    url: Option<String>,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    tls_ca: Option<PathBuf>,
    tls_server_name: Option<String>,
    /// `run --protect-api`.
    #[serde(skip)]
    pub is_always_protected: bool,
}

impl ApiTable {
    pub fn validate(&self) -> Result<(), Mistake> {
        let is_name = |name: &String| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        if !self.hosts.iter().all(is_name) {
            return Err(Mistake::new("api.hosts", "expected host names, without a scheme or port"));
        }
        let is_plain = |it: Url| {
            matches!(it.scheme(), "http" | "https")
                && it.username().is_empty()
                && it.query().or(it.fragment()).is_none()
        };
        if self.url.as_ref().is_some_and(|it| !it.trim().parse().is_ok_and(is_plain)) {
            return Err(Mistake::new(
                "api.url",
                "expected an http:// or https:// URL, without a login or a query",
            ));
        }
        match (&self.tls_cert, &self.tls_key) {
            (Some(_), None) => Err(Mistake::new("api.tls_cert", "it needs api.tls_key")),
            (None, Some(_)) => Err(Mistake::new("api.tls_key", "it needs api.tls_cert")),
            _ => Ok(()),
        }
    }

    pub fn url(&self) -> Option<String> {
        Some(self.url.as_ref()?.trim().parse::<Url>().ok()?.as_str().trim_end_matches('/').into())
    }

    pub fn warning(&self) -> Option<Mistake> {
        let why = "this is ignored, since `run` was given --protect-api";
        (self.is_always_protected && self.protect_reads == Some(false))
            .then(|| Mistake::new("api.protect_reads", why))
    }

    pub fn scheme(&self) -> &'static str {
        if self.tls_cert.is_some() { "https" } else { "http" }
    }

    pub fn access(
        &self,
        listen_name: Option<&str>,
        advertised: Option<&str>,
        variables: Variables,
    ) -> Result<Access, Mistake> {
        let (token, read_token) = (self.token(variables)?, self.read_token(variables)?);
        let reads = match self.protect_reads {
            Some(true) if token.is_none() && read_token.is_none() => {
                let why = "it needs api.token or api.read_token, or the variable of either";
                return Err(Mistake::new("api.protect_reads", why));
            }
            Some(true) => Reads::ProtectedWithMetrics,
            _ if self.is_always_protected => Reads::Protected,
            Some(false) => Reads::Open,
            None => Reads::OpenOnLoopback,
        };
        let advertised = advertised.and_then(|url| Some(Url::parse(url).ok()?.domain()?.into()));
        let linked = self.url().and_then(|it| Some(it.parse::<Url>().ok()?.host_str()?.to_owned()));
        let hosts =
            self.hosts.iter().chain(&self.tls_server_name).cloned().chain(advertised).chain(linked);
        let tls = self.tls_cert.as_deref().zip(self.tls_key.as_deref());
        let tls = tls.map(|(certificate, key)| server_identity(certificate, key)).transpose();
        let access = Access {
            token,
            read_token,
            reads,
            listen_name: listen_name.map(Into::into),
            hosts: hosts.collect(),
            tls: tls.map_err(|error| Mistake::new("api.tls_cert", format!("{error:#}")))?,
            trust: self.trust(variables),
        };
        if access.has_tokens_alike() {
            let why = "it is the same as api.token, so it could make changes";
            return Err(Mistake::new("api.read_token", why));
        }
        Ok(access)
    }

    /// Someone who shares the service's file may be able to read only one of its secrets.
    pub fn client_token(&self, variables: Variables) -> Result<Option<SecretString>, Mistake> {
        match (self.token(variables), self.read_token(variables)) {
            (Ok(Some(token)), _) | (_, Ok(Some(token))) => Ok(Some(token)),
            (token, read_token) => token.and(read_token),
        }
    }

    pub fn trust(&self, variable: Variables) -> Tls {
        Tls {
            ca_cert: variable("NOMAD_WATCHDOG_CACERT").map(Into::into).or(self.tls_ca.clone()),
            server_name: variable("NOMAD_WATCHDOG_TLS_SERVER_NAME")
                .or(self.tls_server_name.clone()),
            ..Tls::default()
        }
    }

    fn token(&self, variables: Variables) -> Result<Option<SecretString>, Mistake> {
        read(&self.token, "NOMAD_WATCHDOG_API_TOKEN", variables).map_err(Mistake::at("api.token"))
    }

    fn read_token(&self, variables: Variables) -> Result<Option<SecretString>, Mistake> {
        read(&self.read_token, "NOMAD_WATCHDOG_READ_TOKEN", variables)
            .map_err(Mistake::at("api.read_token"))
    }
}

fn read(
    in_file: &Option<Secret>,
    name: &str,
    variable: Variables,
) -> Result<Option<SecretString>, String> {
    match in_file {
        Some(secret) => secret.read(variable).map(Some),
        None => Ok(variable(name).filter(|it| !it.trim().is_empty()).map(|it| it.trim().into())),
    }
}
