//! A network path to a server that a test can watch and cut.

use std::{
    net::{Ipv4Addr, SocketAddr},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use axum::serve::Listener;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream, UnixListener},
    runtime::Runtime,
    sync::watch,
};

use super::http::background_runtime;

pub struct Relay {
    url: String,
    is_cut: watch::Sender<bool>,
    connections: Arc<AtomicUsize>,
    _runtime: Runtime,
}

impl Relay {
    pub fn over_tcp(server: SocketAddr) -> Self {
        let runtime = background_runtime();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self::start(runtime, listener, url, server)
    }

    /// Counts connections and passes none on.
    pub fn dead_end() -> Self {
        let relay = Self::over_tcp((Ipv4Addr::LOCALHOST, 0).into());
        relay.cut();
        relay
    }

    pub fn over_socket(path: &Path, server: SocketAddr) -> Self {
        let runtime = background_runtime();
        let listener = runtime.block_on(async { UnixListener::bind(path) }).unwrap();
        Self::start(runtime, listener, format!("unix://{}", path.display()), server)
    }

    fn start(
        runtime: Runtime,
        mut listener: impl Listener,
        url: String,
        server: SocketAddr,
    ) -> Self {
        let (is_cut, cuts) = watch::channel(false);
        let connections = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&connections);
        runtime.spawn(async move {
            loop {
                let (mut near, _) = listener.accept().await;
                counter.fetch_add(1, Ordering::SeqCst);
                let mut cuts = cuts.clone();
                tokio::spawn(async move {
                    let forward = async {
                        let mut far = TcpStream::connect(server).await?;
                        copy_bidirectional(&mut near, &mut far).await
                    };
                    tokio::select! {
                        biased;
                        _ = cuts.wait_for(|&is_cut| is_cut) => {}
                        _ = forward => {}
                    }
                });
            }
        });
        Self { url, is_cut, connections, _runtime: runtime }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Closes every connection, and new ones as they arrive.
    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub fn mend(&self) {
        self.is_cut.send_replace(false);
    }

    /// How many connections have arrived, cut or not.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}
