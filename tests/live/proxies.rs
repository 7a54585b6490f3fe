//! The proxy variables. Only the proxy could resolve a host under `.invalid`.

use crate::support::{Endpoint, Reply, StandIn, Webhook};

fn receiver_at(url: &str) -> String {
    format!("[[receivers]]\nname = 'far'\nkind = 'webhook'\nurl = '{url}'")
}

#[test]
fn a_distant_receiver_is_reached_through_the_proxy_and_one_on_loopback_directly() {
    for variable in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        let (nomad, proxy, near) = (StandIn::healthy(), Endpoint::accepting(), Webhook::start());
        let watchdog = nomad
            .watchdog()
            .env(variable, proxy.url().replace("://", "://me:hunter2@"))
            .config(&receiver_at("http://hooks.invalid/alerts"))
            .config(&near.receiver_config())
            .watch();
        nomad.add_broken_job("shop");

        watchdog.wait_for_metric("notifications_total{outcome=delivered}", 2.0);
        assert_eq!(near.story(), ["opened shop"]);
        let [call] = &proxy.calls()[..] else { panic!("{variable}: {:#?}", proxy.calls()) };
        assert_eq!(call.uri, "http://hooks.invalid/alerts");
        assert_eq!(call.header("Proxy-Authorization"), "Basic bWU6aHVudGVyMg==");
    }
}

#[test]
fn an_https_receiver_is_tunnelled_so_the_proxy_learns_only_its_host() {
    let (nomad, proxy) = (StandIn::healthy(), Endpoint::start(|_| Reply::new(502, "")));
    let watchdog = nomad
        .watchdog()
        .env("HTTPS_PROXY", proxy.url().replace("://", "://me:hunter2@"))
        .config(&receiver_at("https://hooks.invalid/secret-path"))
        .watch();
    nomad.add_broken_job("shop");

    let call = &proxy.wait_for_calls(1)[0];
    assert_eq!(format!("{} {}", call.method, call.uri), "CONNECT hooks.invalid:443");
    watchdog.wait_to_log("cannot notify");
    let shown = format!("{call:?}{}{}", watchdog.log(), watchdog.receiver("far"));
    assert!(!shown.contains("secret-path") && !shown.contains("hunter2"), "{shown}");
}
