//! The Standard Webhooks project's own verifier, which `scripts/test` installs.

use serde_json::{Map, Value};

use super::{Call, process::isolated, repository, run};

/// "whsec_" and the base64 of "a signing secret only for tests!".
pub const SIGNING_SECRET: &str = "whsec_YSBzaWduaW5nIHNlY3JldCBvbmx5IGZvciB0ZXN0cyE=";

const VERIFY: &str = "
import json, sys
from standardwebhooks import Webhook, WebhookVerificationError
secret, headers, body = sys.argv[1:]
try:
    Webhook(secret).verify(body, json.loads(headers))
    print('valid')
except WebhookVerificationError as error:
    print(error)
";

#[track_caller]
pub fn is_signed_with(secret: &str, call: &Call) -> bool {
    let header = |name: &str| (name.to_owned(), call.header(name).into());
    let headers: Map<_, _> = call.headers.keys().map(|name| header(name.as_str())).collect();
    let headers = Value::Object(headers).to_string();
    let mut python = isolated(repository().join(".cache/venv/bin/python"));
    python.env("PYTHONUTF8", "1").args(["-c", VERIFY, secret, &headers, &call.body]);
    run(&mut python).expect_code(0).stdout == "valid\n"
}
