//! Serves HTTP within limits, so that no client can hold up another or use up memory.

mod connections;
mod request;
mod socket;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{Request, StatusCode};
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use self::connections::{Connection, Connections};
use self::request::Responder;
use self::socket::Socket;

/// Well within the usual limit of 1,024 open files.
const MOST_CONNECTIONS: usize = 256;
const LARGEST_HEAD: usize = 32 << 10;
/// For a request's head, and again for its body. It also ends idle connections, so it is not a
/// common scrape interval: the close would cross the next scrape.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(12);

/// Serves until dropped.
pub async fn serve(mut listener: TcpListener, routes: Router) {
    let (responder, connections) =
        (Arc::new(Responder::new(routes)), Arc::new(Connections::default()));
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
        tasks.spawn(serve_connection(stream, peer, connections.open(), responder.clone()));
    }
}

async fn serve_connection(
    stream: TcpStream,
    peer: SocketAddr,
    connection: Arc<Connection>,
    responder: Arc<Responder>,
) {
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        connection.note_request();
        Box::pin(async {
            let response = responder.respond(request).await;
            connection.note_response(&response);
            Ok::<_, Infallible>(response)
        })
    });
    let mut http = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_header_size(LARGEST_HEAD)
        .max_buf_size(LARGEST_HEAD * 2)
        .serve_connection(TokioIo::new(Socket::new(stream, connection.clone())), service);
    let outcome = tokio::select! {
        outcome = &mut http => Some(outcome),
        () = connection.evicted() => None,
    };
    let socket = http.into_parts().io.into_inner();
    let Some(outcome) = outcome else {
        let why = format!("there are {MOST_CONNECTIONS} connections, and this one waited longest");
        return socket.refuse(StatusCode::SERVICE_UNAVAILABLE, &why);
    };
    if outcome.is_err_and(|error| error.is_timeout()) {
        let why = format!("the request's headers took more than {REQUEST_TIMEOUT:?}");
        socket.refuse(StatusCode::REQUEST_TIMEOUT, &why);
    }
    tokio::select! {
        () = socket.close() => {}
        () = connection.evicted() => {}
    }
}
