//! Asks a client, through the servers, how an allocation's checks stand.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::client::Request;
use super::{Client, Error};
use crate::model::{CheckResult, CheckTarget, FailedCheck, Observation, Time};

const TIMEOUT: Duration = Duration::from_secs(5);
/// Nomad keeps 3 KiB of each check's output.
const SIZE_LIMIT: usize = 4 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Check {
    mode: String,
    status: String,
    status_code: Option<u16>,
    output: String,
    /// Unix seconds.
    timestamp: f64,
    service: String,
    check: String,
}

pub async fn read_checks(client: &Client, target: CheckTarget) -> Observation {
    let needs = format!("read-job in namespace {}", target.job.namespace);
    let request = Request::new(&["allocation", &target.allocation.to_string(), "checks"], needs)
        .with("namespace", &target.job.namespace);
    let result = match client.get(&request.within(TIMEOUT).up_to(SIZE_LIMIT)).await {
        Ok(answer) => decode(&answer.body),
        Err(Error::Forbidden(why)) => CheckResult::Refused(why.into()),
        Err(_) => CheckResult::Unanswered,
    };
    Observation::Checked { target, result }
}

fn decode(body: &[u8]) -> CheckResult {
    let Ok(all) = serde_json::from_slice::<Option<BTreeMap<String, Check>>>(body) else {
        return CheckResult::Unanswered;
    };
    // A readiness check may fail by design, as on a standby.
    let checks = || all.iter().flat_map(BTreeMap::values).filter(|it| it.mode != "readiness");
    let failing = checks().filter(|it| it.status == "failure");
    if let Some(it) = failing.min_by_key(|it| (&it.service, &it.check)) {
        let output = it.output.strip_prefix("nomad: ").unwrap_or(&it.output);
        return CheckResult::Failing(FailedCheck::new(
            &it.service,
            &it.check,
            it.status_code,
            output,
        ));
    }
    let times = checks().map(|it| Time::from_unix_seconds(it.timestamp).unwrap_or_default());
    match times.min().filter(|_| checks().all(|it| it.status == "success")) {
        Some(checked_at) => CheckResult::Passing { checked_at },
        None => CheckResult::Pending,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(checks: &[(&str, &str)]) -> CheckResult {
        let check = |(at, (mode, status)): (usize, &(&str, &str))| {
            let output = "\ndb: postgres://me:hunter2@db/shop\nsecond line";
            let it = json!({"Mode": mode, "Status": status, "StatusCode": 503, "Output": output,
                "Timestamp": 100 + at, "Service": "shop", "Check": "ready"});
            (at.to_string(), it)
        };
        decode(
            json!(BTreeMap::from_iter(checks.iter().enumerate().map(check))).to_string().as_bytes(),
        )
    }

    #[test]
    fn only_checks_of_health_count_and_all_must_have_passed() {
        let (well, checked_at) =
            (("healthiness", "success"), Time::from_unix_seconds(100.0).unwrap());
        assert_eq!(
            of(&[well, well, ("readiness", "failure")]),
            CheckResult::Passing { checked_at }
        );
        assert_eq!(of(&[well, ("healthiness", "pending")]), CheckResult::Pending);
        assert_eq!(of(&[]), CheckResult::Pending);
        assert_eq!(decode(b"null"), CheckResult::Pending);
        assert_eq!(decode(b"<html>"), CheckResult::Unanswered);
    }

    #[test]
    fn a_failure_keeps_its_first_line_without_secrets() {
        let CheckResult::Failing(check) = of(&[("healthiness", "failure")]) else { panic!() };
        assert_eq!((&*check.name, check.status_code), ("ready", Some(503)));
        assert_eq!(&*check.output, "db: postgres://[redacted]@db/shop");
    }
}
