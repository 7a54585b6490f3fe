//! Certificates and server names, with the meaning that the Nomad CLI gives them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Certificate, ClientBuilder, Identity, Url};
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

#[derive(Clone, Debug, Default)]
pub struct Tls {
    pub ca_cert: Option<PathBuf>,
    pub ca_path: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    pub client_key: Option<PathBuf>,
    pub server_name: Option<String>,
    pub skip_verify: bool,
}

/// The system's roots plus bundled ones. Without any, as in a scratch container, reqwest fails
/// to build a client even for plain HTTP.
pub(super) fn with_default_roots(builder: ClientBuilder) -> ClientBuilder {
    let bundled = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter();
    builder.tls_certs_merge(bundled.filter_map(|root| Certificate::from_der(root).ok()))
}

impl Tls {
    /// With a server name, `url` is changed to carry it, while connections still go to its host.
    pub(super) fn configure(&self, builder: ClientBuilder, url: &mut Url) -> Result<ClientBuilder> {
        let mut builder = match self.authorities()? {
            Some(authorities) => builder.tls_certs_only(authorities),
            None => with_default_roots(builder),
        };
        match (&self.client_cert, &self.client_key) {
            (Some(certificate), Some(key)) => {
                let pem = [read(certificate)?, read(key)?].join(&b'\n');
                builder = builder.identity(Identity::from_pem(&pem).with_context(|| {
                    format!(
                        "{} and {} are not a PEM certificate and its key",
                        certificate.display(),
                        key.display()
                    )
                })?);
            }
            (None, None) => {}
            _ => bail!(
                "a client certificate needs both NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY, or their flags or keys"
            ),
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        if let Some(name) = self.server_name.as_deref().filter(|name| *name != host) {
            // An IP address would bypass the resolver, and be connected to.
            ensure!(
                url.set_host(Some(name)).is_ok() && url.domain().is_some(),
                "the TLS server name {name:?} must be a DNS name, such as server.global.nomad"
            );
            builder = builder.dns_resolver(Always(host)).no_proxy();
        }
        Ok(builder.tls_danger_accept_invalid_certs(self.skip_verify))
    }

    /// What the files hold now. They are replaced in place when certificates are renewed.
    pub fn file_contents(&self) -> Vec<Vec<u8>> {
        let in_directory = self
            .ca_path
            .iter()
            .flat_map(|path| path.read_dir())
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let named =
            [&self.ca_cert, &self.client_cert, &self.client_key].into_iter().flatten().cloned();
        named.chain(in_directory).filter_map(|path| read(&path).ok()).collect()
    }

    fn authorities(&self) -> Result<Option<Vec<Certificate>>> {
        let (origin, files) = match (&self.ca_cert, &self.ca_path) {
            (Some(file), _) => (file, vec![file.clone()]),
            (None, Some(directory)) => {
                let entries = directory
                    .read_dir()
                    .with_context(|| format!("cannot read {}", directory.display()))?;
                (
                    directory,
                    entries
                        .flatten()
                        .map(|entry| entry.path())
                        .filter(|path| path.is_file())
                        .collect(),
                )
            }
            (None, None) => return Ok(None),
        };
        let mut authorities = Vec::new();
        for file in files {
            let bundle = Certificate::from_pem_bundle(&read(&file)?);
            authorities
                .extend(bundle.with_context(|| format!("{} is not valid PEM", file.display()))?);
        }
        ensure!(!authorities.is_empty(), "{} holds no PEM certificate", origin.display());
        Ok(Some(authorities))
    }
}

/// What a listener presents. The parser's errors are left out, since they can quote the key.
pub fn server_identity(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>> {
    let chain = certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_slice(&read(key)?).ok();
    let secret =
        secret.with_context(|| format!("{} holds no unencrypted PEM key", key.display()))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, secret);
    config.map(Arc::new).with_context(|| {
        format!("{} and {} are not a certificate and its key", certificate.display(), key.display())
    })
}

/// At least one.
pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(path)?).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.with_context(|| format!("{} holds no PEM certificate", path.display()))
}

/// Follows a byte-order mark, behind which a PEM parser would miss the first block.
fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes())
}

/// Resolves every name as if it were this host.
struct Always(String);

impl Resolve for Always {
    fn resolve(&self, _: Name) -> Resolving {
        let host = self.0.clone();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}
