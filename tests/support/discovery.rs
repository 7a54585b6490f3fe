//! Nomad's services as Prometheus' HTTP service discovery.
//!
//! Debian builds Prometheus without `nomad_sd_configs`. This makes the same two kinds of request,
//! with the token that Prometheus sends, and gives the label that the shipped file selects on.

use std::{net::SocketAddr, time::Duration};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
};
use serde_json::{Value, json};

use super::HttpServer;

pub fn serve(nomad: SocketAddr) -> HttpServer {
    // On an error Prometheus keeps the targets that it has.
    HttpServer::start(Router::new().fallback(async move |headers: HeaderMap| {
        targets(nomad, &headers).await.map(Json).map_err(|error| {
            eprintln!("discovery failed: {error:?}");
            StatusCode::BAD_GATEWAY
        })
    }))
}

async fn targets(nomad: SocketAddr, headers: &HeaderMap) -> reqwest::Result<Vec<Value>> {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let list = async |path: &str| {
        let request = client
            .get(format!("http://{nomad}/v1/{path}?namespace=default&stale"))
            .header(AUTHORIZATION, &headers[AUTHORIZATION])
            .timeout(Duration::from_secs(10));
        request.send().await?.error_for_status()?.json::<Vec<Value>>().await
    };
    let mut targets = Vec::new();
    for namespace in list("services").await? {
        for service in namespace["Services"].as_array().into_iter().flatten() {
            let name = service["ServiceName"].as_str().unwrap();
            for copy in list(&format!("service/{name}")).await? {
                let address = format!("{}:{}", copy["Address"].as_str().unwrap(), copy["Port"]);
                targets
                    .push(json!({"targets": [address], "labels": {"__meta_nomad_service": name}}));
            }
        }
    }
    Ok(targets)
}
