//! HTTP clients and servers for tests that are not async.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use axum::Router;
use reqwest::blocking::{Client, ClientBuilder};
use tokio::{
    net::TcpListener,
    runtime::{self, Runtime},
};

/// A client that uses neither the machine's proxy nor its certificates.
pub fn client() -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .timeout(Duration::from_secs(30))
        // The watchdog closes idle connections, and a request on one could cross that.
        .pool_idle_timeout(Duration::from_secs(2))
}

/// Runs tasks in the background until dropped.
pub fn background_runtime() -> Runtime {
    runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

pub struct HttpServer {
    address: SocketAddr,
    _runtime: Runtime,
}

impl HttpServer {
    pub fn start(routes: Router) -> Self {
        let runtime = background_runtime();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, routes).into_future());
        Self { address, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
