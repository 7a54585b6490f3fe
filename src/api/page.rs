//! The status page: `/` and its assets. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::{Shared, State, forward};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::REFERRER_POLICY, "same-origin"),
    // The modules of two releases must not meet.
    (header::CACHE_CONTROL, "no-cache"),
];

/// Each asset's route, media type and text.
macro_rules! assets {
    ($($kind:literal: [$($file:literal),* $(,)?]),* $(,)?) => {
        &[$($((concat!("/page/", $file), $kind, include_str!(concat!("page/", $file))),)*)*]
    };
}

const ASSETS: &[(&str, &str, &str)] = assets! {
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": [
        "styles/base.css",
        "styles/charts.css",
        "styles/parts.css",
        "styles/views.css",
    ],
    "text/javascript; charset=utf-8": [
        "api.js",
        "change.js",
        "charts.js",
        "dom.js",
        "focus.js",
        "icons.js",
        "incidents.js",
        "main.js",
        "name.js",
        "parts.js",
        "past.js",
        "route.js",
        "scroll.js",
        "search.js",
        "state.js",
        "stream.js",
        "token.js",
        "words.js",
        "views/acknowledgement.js",
        "views/activity.js",
        "views/finding.js",
        "views/health.js",
        "views/history.js",
        "views/incident.js",
        "views/job.js",
        "views/jobs.js",
        "views/node.js",
        "views/occurrence.js",
        "views/open-findings.js",
        "views/overview.js",
        "views/remediation.js",
        "views/report-days.js",
        "views/report.js",
        "views/rollouts.js",
        "views/runs.js",
        "views/shell.js",
        "views/silence.js",
        "views/silences.js",
        "views/timeline.js",
        "views/token-prompt.js",
    ],
};

/// Without a leader the page says so and keeps trying, which an error in JSON would not.
pub(super) async fn front(state: State) -> (StatusCode, Response) {
    let status = forward::leader(&state).map_or_else(|problem| problem.0, |_| StatusCode::OK);
    (status, serve("text/html; charset=utf-8", include_str!("page/index.html")))
}

pub(super) fn assets() -> Router<Arc<Shared>> {
    ASSETS.iter().fold(Router::new(), |routes, &(path, kind, text)| {
        routes.route(path, get(async move || serve(kind, text)))
    })
}

fn serve(kind: &'static str, text: &'static str) -> Response {
    (HEADERS, [(header::CONTENT_TYPE, kind)], text).into_response()
}
