use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

use super::*;

fn cases() -> impl Iterator<Item = (String, &'static str)> {
    let cases = include_str!("messages.txt").trim_end().split("\n\n");
    cases.filter(|case| !case.starts_with('#')).map(|case| {
        let (message, left) = case.split_once("\n=> ").unwrap_or((case, case));
        (message.replace(r"\n", "\n"), left)
    })
}

#[test]
fn messages_keep_their_explanation_and_lose_their_secrets() {
    let results = cases().map(|(message, expected)| (redact(&message), expected));
    let wrong = results.filter(|(found, expected)| found != expected);
    let wrong: Vec<_> = wrong.map(|(found, expected)| format!("- {expected}\n+ {found}")).collect();
    assert!(wrong.is_empty() && cases().count() > 80, "{}", wrong.join("\n\n"));
}

#[test]
fn a_long_message_keeps_its_start_and_its_cause() {
    for filler in ["retrying ", "é", "é ", "a@", "key=", "\"", "%25", "?", "/", "Zz9"] {
        for bytes in [400, 8_000, 10_000_000] {
            let middle = filler.repeat(bytes / filler.len());
            let left =
                redact(&format!("Failed to pull `web:1`: {middle}x gave: connection refused"));
            assert!(left.starts_with("Failed to pull `web:1`:"), "{left}");
            assert!(left.ends_with("connection refused"), "{left}");
            assert!(left.chars().count() <= LONGEST, "{left}");
        }
    }
}

#[test]
fn cutting_uncovers_no_secret() {
    for (opening, closing) in [
        (r#"args=["sh" ""#, r#""]"#),
        ("script x with arguments [", "] on change"),
        (r#"password=""#, r#"""#),
        (r#"template: :1:3: executing "" at <"#, ">"),
        (r#""https://files.example/a?"#, r#"""#),
    ] {
        for (before, within) in [(0, 100), (0, 10_000), (10_000, 10), (10_000, 10_000)] {
            let (before, within) = ("words ".repeat(before), "hunter2 ".repeat(within));
            let left = redact(&format!("{before}{opening}{within}{closing}: permission denied"));
            assert!(!left.contains("hunter") && left.ends_with("permission denied"), "{left}");
        }
    }
}

#[test]
fn a_login_goes_whatever_surrounds_it() {
    let messages: Vec<String> = cases().map(|(message, _)| message).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut scraps = || -> String {
        let scrap = |_| {
            let message = &messages[random.usize(..messages.len())];
            let from = random.usize(..message.len());
            message.chars().skip(from).take(random.usize(..40)).collect::<String>()
        };
        (0..3).map(scrap).collect()
    };
    for _ in 0..2_000 {
        let message = format!("{} https://me:swordfish@host/ {}", scraps(), scraps());
        let left = redact(&message);
        assert!(!left.contains("swordfish") && left.chars().count() <= LONGEST, "{message}");
    }
}

#[test]
fn nearly_every_random_token_goes() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut missed = Vec::new();
    for _ in 0..500 {
        let bytes: Vec<u8> = (0..24).map(|_| random.u8(..)).collect();
        let hex = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let tokens = [BASE64_STANDARD.encode(&bytes), BASE64_URL_SAFE_NO_PAD.encode(&bytes), hex];
        missed.extend(tokens.into_iter().filter(|token| redact(token) != REDACTED));
    }
    assert!(missed.len() <= 15, "{missed:?}");
}
