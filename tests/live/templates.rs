//! Webhooks with a `body`, as the manual gives them.

use std::fs;

use serde_json::json;

use crate::support::{Endpoint, SIGNING_SECRET, StandIn, objects, repository};

/// The receivers of the manual's section on templates, each sending to `url`.
pub fn examples(url: &str) -> Vec<String> {
    let manual = fs::read_to_string(repository().join("docs/webhooks.md")).unwrap();
    let blocks = manual.split("```toml\n").skip(1).map(|it| it.split_once("```").unwrap().0);
    let redirected = |block: &str| {
        let name = block.split('"').nth(1).unwrap();
        let lines = block.lines().filter(|line| !line.starts_with("url = "));
        format!("{}\nurl = '{url}/{name}'\ngroup_wait = '0s'", Vec::from_iter(lines).join("\n"))
    };
    blocks.filter(|block| block.contains("\nbody = ")).map(redirected).collect()
}

#[test]
fn the_manuals_examples_send_what_their_services_expect() {
    let (nomad, endpoint) = (StandIn::healthy(), Endpoint::accepting());
    let _watchdog = nomad.watchdog().config(&examples(&endpoint.url()).join("\n")).watch();
    nomad.add_broken_job("shop");
    endpoint.wait_for_calls(3);
    nomad.put([("Job", objects::job("shop", 0))]);

    let calls = endpoint.wait_for_calls(6);
    let bodies =
        |path| Vec::from_iter(calls.iter().filter(|it| it.uri == path).map(|it| it.json()));
    let [chat, apprise, mattermost] = ["/google-chat", "/apprise", "/mattermost"].map(bodies);
    for text in [&chat[0]["text"], &apprise[0]["body"], &mattermost[0]["text"]] {
        for part in
            ["Critical", "shop.web: none of 2", "nomad job status shop", "/ui/jobs/shop@default"]
        {
            assert!(text.as_str().unwrap().contains(part), "no {part:?} in {text}");
        }
    }
    assert!(chat[0]["thread"]["threadKey"].is_string() && chat[0]["thread"] == chat[1]["thread"]);
    assert_eq!([&apprise[0]["type"], &apprise[1]["type"]], ["failure", "info"]);
}

#[test]
fn every_value_is_written_as_json_and_the_body_is_signed() {
    const NAME: &str = r#"a", "admin": true, "b": "{{ 1 }}\"#;
    let (nomad, endpoint) = (StandIn::healthy(), Endpoint::accepting());
    let body = r#"{"job": {{ job | safe }}, "joined": {{ "job " ~ job }}, "node": {{ node }},
        "owner": {{ meta.owner }}, "mended": {{ remediation.summary }}, "is": {{ [notification, 1] }}}"#;
    let _watchdog = nomad
        .watchdog()
        .config(&format!("[[receivers]]\nname = 'a'\nkind = 'webhook'\nurl = '{}'", endpoint.url()))
        .config(&format!("group_wait = '0s'\nsecret = '{SIGNING_SECRET}'\nbody = '''{body}'''"))
        .watch();
    nomad.add_broken_job(NAME);

    let call = endpoint.wait_for_calls(1).remove(0);
    let expected = json!({
        "job": NAME, "joined": format!("job {NAME}"), "node": null, "owner": null, "mended": null,
        "is": ["opened", 1],
    });
    assert_eq!(call.json(), expected);
    assert!(call.header("webhook-signature").starts_with("v1,"));
}
