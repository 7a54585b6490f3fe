//! Certificates made by `nomad tls`, as an operator would make them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use reqwest::{Certificate, Identity, blocking::ClientBuilder};

use crate::support::{process::isolated, run};

pub struct Certificates {
    pub ca: PathBuf,
    pub cli_cert: PathBuf,
    pub cli_key: PathBuf,
    directory: PathBuf,
}

impl Certificates {
    pub(super) fn create(nomad: &Path, directory: &Path) -> Self {
        for arguments in
            ["ca create", "cert create -server", "cert create -client", "cert create -cli"]
        {
            run(isolated(nomad).current_dir(directory).arg("tls").args(arguments.split(' ')))
                .expect_code(0);
        }
        Self {
            ca: directory.join("nomad-agent-ca.pem"),
            cli_cert: directory.join("global-cli-nomad.pem"),
            cli_key: directory.join("global-cli-nomad-key.pem"),
            directory: directory.to_owned(),
        }
    }

    /// Makes an agent, whose `role` is `server` or `client`, demand a certificate of everyone.
    pub(super) fn agent_config(&self, role: &str) -> String {
        let ca = &self.ca;
        let cert = self.directory.join(format!("global-{role}-nomad.pem"));
        let key = self.directory.join(format!("global-{role}-nomad-key.pem"));
        format!(
            "tls {{
               http = true
               rpc  = true
               ca_file   = {ca:?}
               cert_file = {cert:?}
               key_file  = {key:?}
               verify_server_hostname = true
               verify_https_client    = true
             }}"
        )
    }

    pub(super) fn present_with(&self, client: ClientBuilder) -> ClientBuilder {
        let read = |path| fs::read(path).unwrap();
        let identity = [read(&self.cli_cert), read(&self.cli_key)].concat();
        client
            .tls_certs_only([Certificate::from_pem(&read(&self.ca)).unwrap()])
            .identity(Identity::from_pem(&identity).unwrap())
    }
}
