//! What every client has in common.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Client, ClientBuilder, Url, redirect};

use super::{SecretUrl, Tls};

pub const TIMEOUT: Duration = Duration::from_secs(15);

/// For requests to the host of `url`, in which a TLS server name takes that host's place.
pub fn builder(url: &mut Url, tls: &Tls) -> Result<ClientBuilder> {
    let builder = Client::builder()
        .user_agent(concat!("nomad-watchdog/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry a token to wherever it points.
        .redirect(redirect::Policy::none());
    match (is_loopback(url), url.scheme()) {
        (true, "https") => tls.configure(builder.no_proxy(), url),
        (true, _) => Ok(builder.no_proxy().tls_certs_only([])),
        (false, "https") => tls.configure(builder, url),
        // The proxy may speak TLS even so.
        (false, _) => Ok(super::tls::with_default_roots(builder)),
    }
}

/// A client with the default certificates and timeout.
pub fn client_for(url: &SecretUrl) -> Result<Client> {
    client_for_listener(&mut url.expose(), &Tls::default())
}

/// For a watchdog's own listener. Send to `url` as it is afterwards: it may carry a server name.
pub fn client_for_listener(url: &mut Url, trust: &Tls) -> Result<Client> {
    builder(url, trust)?.timeout(TIMEOUT).build().context("cannot set up an HTTP client")
}

/// Go, and so the Nomad CLI, never sends these through a proxy.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
