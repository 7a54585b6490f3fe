//! Consul's list of checks, reduced to those of Nomad's allocations.

use serde::Deserialize;

use crate::model::{CriticalCheck, FailedCheck, Id};

const ID_LENGTH: usize = 36;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Check {
    name: String,
    output: String,
    #[serde(rename = "ServiceID")]
    service_id: String,
    service_name: String,
}

pub fn decode(body: &[u8]) -> Option<Vec<CriticalCheck>> {
    let checks: Vec<Check> = serde_json::from_slice(body).ok()?;
    let mut critical = Vec::from_iter(checks.iter().filter_map(|it| {
        let id = it.service_id.strip_prefix("_nomad-task-")?.get(..ID_LENGTH)?;
        let allocation = Id::Uuid(id.parse().ok()?);
        let (code, output) = split_http(&it.output).unzip();
        let check =
            FailedCheck::new(&it.service_name, &it.name, code, output.unwrap_or(&it.output));
        Some(CriticalCheck { allocation, check })
    }));
    critical.sort_by(|a, b| (&a.allocation, &a.check.name).cmp(&(&b.allocation, &b.check.name)));
    Some(critical)
}

/// `HTTP GET URL: 503 Service Unavailable Output: BODY`.
fn split_http(output: &str) -> Option<(u16, &str)> {
    let (_, answer) = output.strip_prefix("HTTP ")?.split_once(": ")?;
    Some((answer.get(..3)?.parse().ok()?, answer.split_once(" Output: ")?.1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_check_is_tied_to_its_allocation_and_an_http_answer_is_taken_apart() {
        let id = "3f2a9c1b-0000-4000-8000-000000000001";
        let check = |service: &str, name: &str, output: &str| json!({"ServiceID": service, "ServiceName": "shop", "Name": name, "Output": output});
        let own = format!("_nomad-task-{id}-group-web-shop-http");
        let body = json!([
            check(
                &own,
                "a",
                "HTTP GET http://10.0.0.1:80/ok: 503 Service Unavailable Output: no db\nmore"
            ),
            check(&own, "b", "dial tcp 10.0.0.1:80: connect: connection refused"),
            check("", "Serf Health Status", "Agent not live or unreachable"),
            check("_nomad-task-é", "short", ""),
        ]);
        let critical = decode(body.to_string().as_bytes()).unwrap();
        assert!(critical.iter().all(|it| it.allocation == id.into()));
        let told =
            Vec::from_iter(critical.iter().map(|it| (it.check.status_code, &*it.check.output)));
        let refused = "dial tcp 10.0.0.1:80: connect: connection refused";
        assert_eq!(told, [(Some(503), "no db"), (None, refused)]);
        assert_eq!(decode(b"<html>"), None);
    }
}
