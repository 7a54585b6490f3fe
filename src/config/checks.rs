//! Where the results of health checks come from: the `[checks]` and `[consul]` tables, and the
//! variables of Consul's CLI.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::consul::Connection;
use crate::http::Tls;
use crate::nomad::Address;
use crate::setting::{Mistake, Secret, Variables};

const MOST_REQUESTS_PER_SECOND: u32 = 1_000;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChecksTable {
    pub requests_per_second: u32,
}

impl Default for ChecksTable {
    fn default() -> Self {
        Self { requests_per_second: 20 }
    }
}

impl ChecksTable {
    pub fn validate(&self) -> Result<(), Mistake> {
        if self.requests_per_second > MOST_REQUESTS_PER_SECOND {
            let message = format!("expected 0 to {MOST_REQUESTS_PER_SECOND}");
            return Err(Mistake::new("checks.requests_per_second", message));
        }
        Ok(())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConsulTable {
    address: Option<SecretString>,
    token: Option<Secret>,
    http_auth: Option<Secret>,
    namespace: Option<String>,
    ca_cert: Option<PathBuf>,
    ca_path: Option<PathBuf>,
    client_cert: Option<PathBuf>,
    client_key: Option<PathBuf>,
    tls_server_name: Option<String>,
    tls_skip_verify: Option<bool>,
}

/// `None` unless there is a table or an address. A mistake in a variable has its name as the key.
pub fn consul(
    table: Option<&ConsulTable>,
    variable: Variables,
) -> Result<Option<Connection>, Mistake> {
    let (none, from_variable) = (ConsulTable::default(), variable("CONSUL_HTTP_ADDR"));
    let Some(table) = table.or(from_variable.as_ref().map(|_| &none)) else { return Ok(None) };
    let switch = |name: &str| match variable(name).map(|it| it.trim().to_lowercase()).as_deref() {
        None => Ok(None),
        Some("1" | "t" | "true") => Ok(Some(true)),
        Some("0" | "f" | "false") => Ok(Some(false)),
        Some(_) => Err(Mistake::new(name, "expected true or false")),
    };
    let (key, address) = match &table.address {
        Some(address) => ("consul.address", address.expose_secret()),
        None => ("CONSUL_HTTP_ADDR", from_variable.as_deref().unwrap_or("127.0.0.1:8500")),
    };
    // Unlike Nomad's, Consul's address is usually written without a scheme.
    let scheme = match switch("CONSUL_HTTP_SSL")? {
        _ if address.contains("://") => "",
        Some(true) => "https://",
        _ => "http://",
    };
    let address: Address = format!("{scheme}{}", address.trim())
        .parse()
        .map_err(|why: &str| Mistake::new(key, why))?;

    let secret = |candidates: &[(&str, Option<Secret>)]| {
        let given = candidates.iter().find_map(|(key, it)| Some((*key, it.as_ref()?)));
        given.map(|(key, it)| it.read(variable).map_err(|why| Mistake::new(key, why))).transpose()
    };
    let text = |name| (name, variable(name).map(|it| Secret::Text(it.into())));
    let file = |name| (name, variable(name).map(|it| Secret::File { file: it.into() }));
    let path = |given: &Option<PathBuf>, name| given.clone().or(variable(name).map(Into::into));
    let has_ca = table.ca_cert.is_some() || table.ca_path.is_some();
    let ca = |given: &Option<PathBuf>, name| if has_ca { given.clone() } else { path(given, name) };
    let verifies = switch("CONSUL_HTTP_SSL_VERIFY")?;
    Ok(Some(Connection {
        address,
        token: secret(&[
            ("consul.token", table.token.clone()),
            file("CONSUL_HTTP_TOKEN_FILE"),
            text("CONSUL_HTTP_TOKEN"),
            // Nomad gives a task this one.
            text("CONSUL_TOKEN"),
        ])?,
        http_auth: secret(&[
            ("consul.http_auth", table.http_auth.clone()),
            text("CONSUL_HTTP_AUTH"),
        ])?,
        namespace: table.namespace.clone().or(variable("CONSUL_NAMESPACE")),
        tls: Tls {
            ca_cert: ca(&table.ca_cert, "CONSUL_CACERT"),
            ca_path: ca(&table.ca_path, "CONSUL_CAPATH"),
            client_cert: path(&table.client_cert, "CONSUL_CLIENT_CERT"),
            client_key: path(&table.client_key, "CONSUL_CLIENT_KEY"),
            server_name: table.tls_server_name.clone().or(variable("CONSUL_TLS_SERVER_NAME")),
            skip_verify: table.tls_skip_verify.unwrap_or(verifies == Some(false)),
        },
    }))
}
