//! TLS, with plain HTTP on the same port for health checks.

use std::io;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use crate::api::Problem;

/// The first byte of a TLS handshake, with which no HTTP request starts.
const HANDSHAKE: u8 = 22;

pub type Stream = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// Marks a request that came without TLS to a listener that has it.
#[derive(Clone, Copy)]
pub struct Unencrypted;

pub async fn accept(
    stream: TcpStream,
    tls: Option<Arc<ServerConfig>>,
) -> io::Result<(Stream, Option<Unencrypted>)> {
    let Some(tls) = tls else { return Ok((Either::Left(stream), None)) };
    let mut first = [0];
    stream.peek(&mut first).await?;
    Ok(match first {
        [HANDSHAKE] => (Either::Right(TlsAcceptor::from(tls).accept(stream).await?.into()), None),
        _ => (Either::Left(stream), Some(Unencrypted)),
    })
}

/// Nomad's checks cannot be given a CA, and their answers hold no data.
pub async fn insist_on_tls(request: Request, next: Next) -> Response {
    if request.extensions().get::<Unencrypted>().is_some()
        && !matches!(request.uri().path(), "/healthz" | "/readyz")
    {
        let why = "this watchdog serves TLS: use https://";
        return Problem(StatusCode::BAD_REQUEST, why.into()).into_response();
    }
    next.run(request).await
}
