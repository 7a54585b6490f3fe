//! An email receiver's keys. Each can also be part of its URL, so that one variable is enough.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::client::{Certificate, CertificateStore, Tls, TlsParameters};
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, Tokio1Executor};
use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::ExposeSecret;
use serde::Deserialize;

use crate::http;
use crate::setting::{Mistake, Secret, Variables};

const MOST_RECIPIENTS: usize = 20;
const PARAMETERS: [&str; 4] = ["from", "to", "starttls", "ca_cert"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    url: Secret,
    from: Option<String>,
    to: Option<Recipients>,
    username: Option<Secret>,
    password: Option<Secret>,
    starttls: Option<bool>,
    ca_cert: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected an address, or a list of them")]
enum Recipients {
    Text(String),
    List(Vec<String>),
}

pub struct Settings {
    /// Only the scheme, host and port.
    pub server: Url,
    pub transport: AsyncSmtpTransport<Tokio1Executor>,
    pub from: Mailbox,
    pub to: Mailboxes,
}

/// What the URL says.
struct Address {
    server: Url,
    username: Option<String>,
    password: Option<String>,
    parameters: BTreeMap<String, String>,
}

impl Config {
    /// What is written out is checked along with the file.
    pub fn validate(&self) -> Result<(), Mistake> {
        if let Secret::Text(url) = &self.url {
            let address = Address::parse(url.expose_secret())?;
            self.sender(&address)?;
            self.recipients(&address)?;
        }
        Ok(())
    }

    pub fn read(&self, variables: Variables) -> Result<Settings, Mistake> {
        let url = self.url.read(variables).map_err(Mistake::at("url"))?;
        let address = Address::parse(url.expose_secret())?;
        let (from, to) = (self.sender(&address)?, self.recipients(&address)?);
        let secret = |key, secret: &Option<Secret>| {
            let read = secret.as_ref().map(|it| it.read(variables)).transpose();
            Ok(read.map_err(Mistake::at(key))?.map(|it| it.expose_secret().to_owned()))
        };
        let username = secret("username", &self.username)?.or(address.username.clone());
        let password = secret("password", &self.password)?.or(address.password.clone());
        let login = match (username, password) {
            (Some(username), Some(password)) => Some(Credentials::new(username, password)),
            (None, None) => None,
            (None, _) => return Err(Mistake::new("username", "a password needs a username")),
            (_, None) => return Err(Mistake::new("password", "a username needs a password")),
        };
        let tls = self.tls(&address, login.is_some())?;
        let usual_port = match tls {
            Tls::Wrapper(_) => 465,
            Tls::Required(_) => 587,
            _ => 25,
        };
        let mut transport = AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(address.host())
            .port(address.server.port().unwrap_or(usual_port))
            .tls(tls)
            // Servers turn away the default, which is a loopback address.
            .hello_name(ClientId::Domain(from.email.domain().into()));
        if let Some(login) = login {
            transport = transport.credentials(login);
        }
        Ok(Settings { server: address.server, transport: transport.build(), from, to })
    }

    fn sender(&self, address: &Address) -> Result<Mailbox, Mistake> {
        let login = address.username.as_ref().filter(|it| it.contains('@'));
        let from = self.from.as_ref().or(address.parameters.get("from")).or(login);
        let mailbox = from.and_then(|it| it.trim().parse().ok());
        mailbox.ok_or_else(|| Mistake::new("from", "give the sender, as in from=nomad@example.com"))
    }

    fn recipients(&self, address: &Address) -> Result<Mailboxes, Mistake> {
        let text = match &self.to {
            Some(Recipients::Text(text)) => text.clone(),
            Some(Recipients::List(list)) => list.join(","),
            None => address.parameters.get("to").cloned().unwrap_or_default(),
        };
        let listed = text.replace(';', ",").trim_matches([',', ' ']).parse::<Mailboxes>();
        let mut distinct = Mailboxes::new();
        for mailbox in listed.into_iter().flatten() {
            if distinct.iter().all(|it| it.email != mailbox.email) {
                distinct.push(mailbox);
            }
        }
        if !(1..=MOST_RECIPIENTS).contains(&distinct.iter().count()) {
            let example = "as in to=ops@example.com,dev@example.com";
            return Err(Mistake::new(
                "to",
                format!("give 1 to {MOST_RECIPIENTS} recipients, {example}"),
            ));
        }
        Ok(distinct)
    }

    /// Never opportunistic, since whoever is on the way could then turn it off.
    fn tls(&self, address: &Address, has_login: bool) -> Result<Tls, Mistake> {
        let in_url = address.parameters.get("starttls").map(|it| it.to_lowercase().parse());
        let in_url =
            in_url.transpose().map_err(|_| Mistake::new("url", "starttls is true or false"))?;
        let ca_cert = self.ca_cert.clone().or(address.parameters.get("ca_cert").map(Into::into));
        let (is_local, is_implicit) =
            (http::is_loopback(&address.server), address.server.scheme() == "smtps");
        if !is_implicit && !self.starttls.or(in_url).unwrap_or(!is_local || ca_cert.is_some()) {
            return match has_login && !is_local {
                true => Err(Mistake::new(
                    "starttls",
                    "a login needs TLS; leave starttls on, or use smtps",
                )),
                false => Ok(Tls::None),
            };
        }
        let mut parameters = TlsParameters::builder(address.host().into());
        let roots = match &ca_cert {
            Some(path) => {
                parameters = parameters.certificate_store(CertificateStore::None);
                http::certificates(path)
                    .map_err(|error| Mistake::new("ca_cert", format!("{error:#}")))?
            }
            // Beside the system's, which a container may lack.
            None => webpki_root_certs::TLS_SERVER_ROOT_CERTS.to_vec(),
        };
        let unusable = |error| Mistake::new("ca_cert", format!("cannot set up TLS: {error}"));
        for root in roots {
            parameters = parameters
                .add_root_certificate(Certificate::from_der(root.to_vec()).map_err(unusable)?);
        }
        let parameters = parameters.build_rustls().map_err(unusable)?;
        Ok(if is_implicit { Tls::Wrapper(parameters) } else { Tls::Required(parameters) })
    }
}

impl Address {
    fn parse(text: &str) -> Result<Self, Mistake> {
        let mistake = |message| Mistake::new("url", message);
        let url = Url::parse(text.trim()).ok().filter(|url| {
            matches!(url.scheme(), "smtp" | "smtps")
                && url.has_host()
                && matches!((url.path(), url.fragment()), ("" | "/", None))
        });
        let url = url.ok_or_else(|| {
            mistake("expected smtp://HOST or smtps://HOST, with any / ? # or % in a login percent-encoded")
        })?;
        // Not as a form, in which the plus of `ops+nomad@example.com` would be a space.
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut parameters = BTreeMap::<String, String>::new();
        for pair in url.query().unwrap_or_default().split('&').filter(|it| !it.is_empty()) {
            let pair = pair.split_once('=').filter(|(name, _)| PARAMETERS.contains(name));
            let (name, value) = pair
                .ok_or_else(|| mistake("its parameters can be from, to, starttls and ca_cert"))?;
            let values = parameters.remove(name).into_iter().chain([decoded(value)]);
            parameters.insert(name.into(), Vec::from_iter(values).join(","));
        }
        let mut server = url.clone();
        _ = (server.set_username(""), server.set_password(None));
        server.set_query(None);
        Ok(Self {
            server,
            username: Some(decoded(url.username())).filter(|it| !it.is_empty()),
            password: url.password().map(decoded),
            parameters,
        })
    }

    fn host(&self) -> &str {
        self.server.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }
}
