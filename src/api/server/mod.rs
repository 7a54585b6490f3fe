//! Serves HTTP within limits, so that no client can hold up another or use up memory.

mod connections;
mod request;
mod transport;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{Request, StatusCode};
use axum::middleware::from_fn;
use axum::serve::Listener;
use futures_util::{FutureExt, TryFutureExt};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::rustls::ServerConfig;
use tokio_util::io::InspectWriter;

use self::connections::{Connection, Connections, WRITE_TIMEOUT};
pub use self::request::ReadPermit;
use self::transport::Stream;

/// Well within the usual limit of 1,024 open files.
const MOST_CONNECTIONS: usize = 256;
const LARGEST_HEAD: usize = 32 << 10;
/// For a request's head, and again for its body. It also ends idle connections, so it is not a
/// common scrape interval: the close would cross the next scrape.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);
const LINGER: Duration = Duration::from_secs(2);

/// Serves until dropped. `tls` is asked for each connection, so that a certificate can be renewed.
pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    tls: impl Fn() -> Option<Arc<ServerConfig>>,
) {
    let routes = routes.layer(from_fn(transport::insist_on_tls));
    let (routes, connections) = (request::with_limits(routes), Arc::new(Connections::default()));
    let mut tasks = JoinSet::new();
    loop {
        let (stream, peer) = Listener::accept(&mut listener).await;
        // Else the end of an answer that is sent in pieces can wait 40 ms for an acknowledgement.
        _ = stream.set_nodelay(true);
        while tasks.try_join_next().is_some() {}
        // Refusing the newcomer would let idle clients lock health checks out.
        if tasks.len() >= MOST_CONNECTIONS {
            connections.evict_one();
            tasks.join_next().await;
        }
        tasks.spawn(serve_connection(stream, tls(), peer, connections.open(), routes.clone()));
    }
}

async fn serve_connection(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
    peer: SocketAddr,
    connection: Arc<Connection>,
    routes: Router,
) {
    let accepted = tokio::select! {
        // Without TLS there is no wait, and one that is evicted can then be told why.
        biased;
        accepted = timeout(REQUEST_TIMEOUT, transport::accept(stream, tls)) => accepted,
        () = connection.evicted() => return,
    };
    let Ok(Ok((mut stream, unencrypted))) = accepted else { return };
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        if let Some(mark) = unencrypted {
            request.extensions_mut().insert(mark);
        }
        connection.note_request();
        routes.call(request).inspect_ok(|response| connection.note_response(response))
    });
    let mut has_written = false;
    let mut socket = TimeoutWriter::new(InspectWriter::new(&mut stream, |bytes| {
        has_written = true;
        connection.note_written(bytes.len());
    }));
    // An event stream has no end to be late for, so it is dropped when it stops moving.
    socket.set_timeout(Some(WRITE_TIMEOUT));
    let http = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_header_size(LARGEST_HEAD)
        .max_buf_size(LARGEST_HEAD * 2)
        .serve_connection(TokioIo::new(Box::pin(socket)), service);
    let outcome = tokio::select! {
        outcome = http => Some(outcome),
        () = connection.overdue() => return,
        () = connection.evicted() => None,
    };
    // After other output, a refusal could be taken for part of that.
    let Some(outcome) = outcome else {
        if !has_written {
            let why =
                format!("there are {MOST_CONNECTIONS} connections, and this one waited longest");
            refuse(&mut stream, StatusCode::SERVICE_UNAVAILABLE, &why);
        }
        return;
    };
    if !has_written && outcome.is_err_and(|error| error.is_timeout()) {
        let why = format!("the request's headers took more than {REQUEST_TIMEOUT:?}");
        refuse(&mut stream, StatusCode::REQUEST_TIMEOUT, &why);
    }
    tokio::select! {
        () = close(stream) => {}
        () = connection.evicted() => {}
    }
}

/// hyper cannot answer before it has a request.
fn refuse(stream: &mut Stream, status: StatusCode, why: &str) {
    let body = serde_json::json!({ "error": why }).to_string();
    let answer = format!(
        "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{body}",
        body.len()
    );
    _ = stream.write_all(answer.as_bytes()).now_or_never();
}

/// Closing with input unread would reset the connection, and the client might miss its refusal.
async fn close(mut stream: Stream) {
    // Ending TLS takes a write, which a client that does not read would hold up.
    _ = timeout(LINGER, stream.shutdown()).await;
    _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
