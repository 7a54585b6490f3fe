use clap::Parser;

use super::*;
use crate::nomad::Token;

type Variables = fn(&str) -> Option<String>;

const UNSET: Variables = |_| None;

fn load(text: &str, flags: &[&str], variables: Variables) -> Result<Config> {
    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        nomad: NomadOptions,
    }
    let flags = Flags::parse_from([&["test"], flags].concat()).nomad;
    Config::new(Document { name: "w.toml".into(), text: text.into() }, flags, variables)
}

fn mistake(text: &str) -> String {
    let error = load(text, &[], UNSET).and_then(|config| config.receivers().map(drop)).unwrap_err();
    error.to_string()
}

#[test]
fn a_mistaken_maintenance_is_refused_with_its_line_and_key() {
    let good = "[[maintenance]]\ncron = '0 2 * * SUN'\ntime_zone = 'europe/berlin '\nduration = '2h'\n\
                matchers = { namespace = 'data' }\n";
    let loaded = load(good, &[], UNSET).unwrap().engine().maintenance;
    assert_eq!(loaded[0].comment, "maintenance at 0 2 * * SUN (Europe/Berlin), for 2h");
    for (right, wrong, expected) in [
        ("0 2 * * SUN", "0 25 * * SUN", "line 2, key maintenance[0].cron: the second field"),
        ("0 2 * * SUN", "0 2 31 2 *", "line 2, key maintenance[0].cron: no date"),
        ("europe/berlin", "Berlin", "line 3, key maintenance[0].time_zone: expected a name"),
        ("time_zone", "timezone", "line 3, key maintenance[0].timezone: unknown field"),
        ("'2h'", "120", "line 4, key maintenance[0].duration: a duration needs a unit"),
        ("2h", "8d", "line 4, key maintenance[0].duration: a window would still be open"),
        ("2h", "9999d", "line 4, key maintenance[0].duration: the duration is too long"),
        ("duration = '2h'", "", "line 1, key maintenance[0]: missing field `duration`"),
        ("namespace = 'data'", "", "line 5, key maintenance[0].matchers: give at least one"),
        ("namespace", "rule", "line 5, key maintenance[0].matchers.rule: no rule has"),
        ("namespace", "ns", "line 5, key maintenance[0].matchers.ns: unknown field"),
        (good, &good.repeat(2), "line 6, key maintenance[1]: an earlier one"),
    ] {
        let message = mistake(&good.replace(right, wrong));
        assert!(message.contains(expected), "{wrong}: {message}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_line_and_key() {
    let hook = "[[receivers]]\nname = 'a'\nkind = 'webhook'\n";
    for (text, expected) in [
        ("\nlisten = 'nowhere'", "line 2, key listen: "),
        ("listen = 9646", "line 1, key listen: expected HOST:PORT"),
        ("listen = 'http://localhost:9646'", "line 1, key listen: expected HOST:PORT"),
        ("api.tls_cert = 'a'", "line 1, key api.tls_cert: it needs api.tls_key"),
        ("api.hosts = ['a:80']", "line 1, key api.hosts: expected host names"),
        ("[rules]\ncrash_loop = 'loud'", "line 2, key rules.crash_loop: expected off, on"),
        ("lisen = 1", "line 1, key lisen: unknown field"),
        (
            "[thresholds]\n\ndeployment_grase = '1m'",
            "line 3, key thresholds.deployment_grase: unknown field",
        ),
        (
            "[thresholds]\ndeployment_grace = '10'",
            "line 2, key thresholds.deployment_grace: expected a duration",
        ),
        ("[thresholds]\ndeployment_grace = 1m", "line 2, key deployment_grace: "),
        ("[nomad]\naddress = 'nomad:4646'", "line 2, key nomad.address: expected http"),
        ("[metrics]\nmax_series = 0", "line 2, key metrics.max_series: "),
        ("[nomad]\npage_size = 0", "line 2, key nomad.page_size: "),
        ("[nomad]\ntoken = 'a'\ntoken_file = 'b'", "line 3, key nomad.token_file: "),
        (&format!("\n{hook}"), "line 2, key receivers[0].url: give"),
        (
            &format!("{hook}url = {{ env = 'HOOK' }}"),
            "line 4, key receivers[0].url: the variable is not set",
        ),
        (
            &format!("{hook}url = 'http://a'\n{hook}url = 'http://b'"),
            "line 6, key receivers[1].name: ",
        ),
        (
            &format!("{hook}url = 'http://a'\nmin_severity = 'loud'"),
            "line 5, key receivers[0].min_severity: ",
        ),
        (
            &format!("{hook}url = 'http://a'\n\nchannel = '#a'"),
            "line 6, key receivers[0].channel: unknown field",
        ),
        (
            &format!("{hook}url = 'http://a'\n[receivers.headers]\na = 'b'\nc = 1"),
            "line 7, key receivers[0].headers.c: expected text",
        ),
        (&format!("{hook}url = 'a'"), "line 4, key receivers[0].url: expected an http"),
        ("[[receivers]]\nname = 'a'\nkind = 'fax'", "line 3, key receivers[0].kind: give one of"),
        (
            "[[receivers]]\nname = 'a'\nkind = 'alertmanager'\nurl = 'http://a'\nrepeat_interval = '0s'",
            "line 5, key receivers[0].repeat_interval: ",
        ),
    ] {
        assert!(mistake(text).starts_with(&format!("w.toml, {expected}")), "{}", mistake(text));
    }
}

#[test]
fn a_mistake_in_a_template_is_refused_with_its_own_line() {
    for (line, expected) in [
        (r#""b": {{ summary }"#, "syntax error"),
        (r#""b": {{ sumary }}"#, "there is no field `sumary`"),
        (r#""b": {{ remediation.sumary }}"#, "there is no field `remediation.sumary`"),
        (
            r#""b": 1 {% if job == "rare" %}, "c": {{ sumary }}{% endif %}"#,
            "there is no field `sumary`",
        ),
        (
            r#""b": [{% for step in steps[:1] %}{{ step.comand }}{% endfor %}]"#,
            "it names a field that",
        ),
        (r#""b": {{ summary | shout }}"#, "unknown filter"),
        (r#""b": "{{ summary }}""#, "the result is not JSON"),
        (r#""b": {% if resolution %}oops{% else %}1{% endif %}"#, "the result is not JSON"),
        (r#""b": {{ job + "!" }}"#, "invalid operation"),
        (
            r#""b": 1{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}"#,
            "engine ran out",
        ),
    ] {
        for (quotes, number) in [("'''\n", 8), ("'''", 7)] {
            let hook = "[[receivers]]\nname = 'a'\nkind = 'webhook'\nurl = 'http://a'";
            let text =
                format!("{hook}\nbody = {quotes}{{\n\"sumary\": {{{{ rule }}}},\n{line}\n}}\n'''");
            let expected = format!("w.toml, line {number}, key receivers[0].body: {expected}");
            for text in [text.replace('\n', "\r\n"), text] {
                assert!(mistake(&text).starts_with(&expected), "{}", mistake(&text));
            }
        }
    }
}

#[test]
fn a_receiver_that_could_not_work_or_would_send_a_login_in_clear_is_refused() {
    let mail = "from=a@example.invalid&to=b@example.invalid";
    for (kind, keys, expected) in [
        (
            "email",
            &*format!("url = 'smtp://me:pw@mail.invalid?{mail}&starttls=false'"),
            "starttls: a login needs TLS",
        ),
        ("email", &format!("url = 'smtp://me:1/2@mail.invalid?{mail}'"), "url: expected smtp://"),
        ("email", &format!("url = 'smtp://me@mail.invalid?{mail}'"), "password: a username needs"),
        (
            "email",
            &format!("url = 'smtp://mail.invalid?{mail}&tls=no'"),
            "url: its parameters can be",
        ),
        ("email", "url = 'smtp://mail.invalid'\nto = 'a@example.invalid'", "from: give the sender"),
        (
            "email",
            "url = 'smtp://mail.invalid'\nfrom = 'a@example.invalid'\nto = 'ops'",
            "to: give 1 to 20",
        ),
        (
            "email",
            "url = 'smtp://mail.invalid'\nfrom = 'a@a.invalid'\nto = 'b@b.invalid, ops'",
            "to: give 1 to 20",
        ),
        ("ntfy", "url = 'https://ntfy.invalid/'", "url: expected a URL that ends in a topic"),
        ("ntfy", "url = 'https://ntfy.invalid/a'\nmention = '@here'", "mention: unknown field"),
        ("telegram", "token = '1:a'", "chat_id: give token and chat_id"),
        ("telegram", "token = 'a'\nchat_id = 1", "token: expected one from BotFather"),
        ("telegram", "url = 'https://bots.invalid/bot1:a'", "url: give a chat_id"),
        (
            "telegram",
            "token = '1:a'\nchat_id = 1\nmention = '@here'",
            "mention: expected a person's",
        ),
        ("discord", "url = 'http://a'\nmention = '@oncall'", "mention: expected @here"),
        ("slack", "url = 'http://a'\nmention = '@oncall'", "mention: expected @here"),
        ("teams", "url = 'http://a'\nmention = '@channel'", "mention: expected the address"),
    ] {
        let said = mistake(&format!("[[receivers]]\nname = 'a'\nkind = '{kind}'\n{keys}"));
        assert!(said.contains(&format!("key receivers[0].{expected}")), "{said}");
    }
}

#[test]
fn a_refusal_never_repeats_a_secret() {
    for text in [
        "[nomad]\ntoken = hunter2",
        "[nomad]\ntoken = \"hunter2",
        "[nomad]\naddress = 'me:hunter2@host'",
        "[[receivers]]\nname = 'a'\nkind = 'hunter2'",
        "[ha]\nadvertise = 'http://me:hunter2@host'",
        "receivers = 'https://hooks.example/hunter2'",
        "[[receivers]]\nname = 'a'\nkind = 'webhook'\nurl = 'hooks.example/hunter2'",
        "[[receivers]]\nname = 'a'\nkind = 'webhook'\nuri = 'https://hooks.example/hunter2'",
        "[[receivers]]\nname = 'a'\nkind = 'webhook'\nurl = 'http://a'\nheaders = 'hunter2'",
        "[[receivers]]\nname = 'a'\nkind = 'alertmanager'\nurls = 'http://a/hunter2'",
        "[[receivers]]\nname = 'a'\nkind = 'pagerduty'\nrouting_key = 'a'\nregion = 'hunter2'",
    ] {
        assert!(!mistake(text).contains("hunter2"), "{}", mistake(text));
    }
}

#[test]
fn a_variable_sets_up_a_receiver_unless_the_file_has_its_name_or_reads_it() {
    let variables: Variables = |name| {
        let is_set = ["NOMAD_WATCHDOG_SLACK_URL", "NOMAD_WATCHDOG_PAGERDUTY_KEY"].contains(&name);
        is_set.then(|| "http://127.0.0.1".into())
    };
    let keys = |table: &str| {
        let config = load(&format!("receivers = [{table}]"), &[], variables).unwrap();
        config.receivers().unwrap().iter().map(|(it, _)| it.key.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(keys(""), ["pagerduty", "slack"]);
    assert_eq!(
        keys("{ name = 'slack', kind = 'alertmanager', urls = ['http://a', 'http://b'] }"),
        ["slack", "slack#2", "pagerduty"]
    );
    assert_eq!(
        keys("{ name = 'chat', kind = 'slack', url.env = 'NOMAD_WATCHDOG_SLACK_URL' }"),
        ["chat", "pagerduty"]
    );
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let config =
        load("\u{feff}cluster = 'east'\r\n\r\n[thresholds]\r\nevent_quiet = '1s'\r\n", &[], UNSET)
            .unwrap();
    assert_eq!(&*config.engine().cluster, "east");
}

#[test]
fn flags_beat_the_file_which_beats_variables() {
    let variables: Variables = |name| (name == "NOMAD_ADDR").then(|| "http://variable".into());
    let address = |text, flags| {
        load(text, flags, variables).unwrap().connection().unwrap().address.to_string()
    };
    assert_eq!(
        address("nomad.address = 'http://file'", &["--address", "http://flag"]),
        "http://flag"
    );
    assert_eq!(address("nomad.address = 'http://file'", &[]), "http://file");
    assert_eq!(address("", &[]), "http://variable");
}

#[test]
fn a_token_file_beats_an_inherited_token_and_an_inherited_namespace_is_ignored() {
    let variables: Variables =
        |name| ["NOMAD_TOKEN", "NOMAD_NAMESPACE"].contains(&name).then(|| "inherited".into());
    let config = load("", &["--token-file", "/token"], variables).unwrap();
    assert!(matches!(config.connection().unwrap().token, Some(Token::File(_))));
    assert_eq!(config.feed().namespaces, []);
}

#[test]
fn inside_a_task_the_socket_is_used_even_while_it_is_missing() {
    let variables: Variables = |name| (name == "NOMAD_SECRETS_DIR").then(|| "/nonexistent".into());
    let with_token = load("nomad.token = 't'", &[], variables).unwrap().connection().unwrap();
    assert_eq!(with_token.address.to_string(), "unix:///nonexistent/api.sock");
    let without = load("", &[], variables).unwrap().connection().unwrap_err();
    assert!(without.to_string().contains("identity { file = true }"), "{without}");
}

#[test]
fn a_bare_number_is_told_that_it_needs_a_unit() {
    for text in [
        "thresholds.job_down = 300",
        "thresholds.job_down = 0.5",
        "thresholds.job_down = '300'",
        "overrides = [{ job = 'a', thresholds.job_down = 300 }]",
        "receivers = [{ name = 'a', kind = 'slack', url = 'http://a', group_wait = 30 }]",
        "heartbeat = { url = 'http://a', interval = 60 }",
        "nomad.relist_interval = 60",
        "remediation.cooldown = 60",
        "ha.lock_ttl = 10",
    ] {
        assert!(mistake(text).contains("a unit"), "{}", mistake(text));
    }
}

#[test]
fn fixed_words_are_read_in_any_case() {
    let text = "log = { level = 'WARNING', format = 'Json' }
        rules = { 'Job_Degraded/None_Running' = 'Warning', crash_loop = 'OFF' }
        remediation = { mode = 'Dry_Run', actions = ['Promote'] }
        [[receivers]]
        name = 'Pager'
        kind = 'PagerDuty'
        routing_key = 'a'
        region = 'EU'
        min_severity = 'Warning'
        picking = 'Ignored'
        rules = ['Crash_Loop']";
    let read = |text: &str| {
        let config = load(text, &[], UNSET).unwrap();
        let (engine, (route, receiver)) = (config.engine(), config.receivers().unwrap().remove(0));
        let url = receiver.url().expose();
        format!("{:?}", (config.log(), engine.tuning, engine.remediation, route, url))
    };
    assert_eq!(read(text), read(&text.to_lowercase().replace("'pager'", "'Pager'")));
}

#[test]
fn job_meta_is_read_in_any_case() {
    let read = |change: fn(&str) -> String| {
        let meta = [("Ignore", "True"), ("remediation", "FALSE"), ("Crash_Loop", "Critical")];
        let meta =
            meta.map(|(key, it)| (format!("watchdog_{}", change(key)).into(), change(it).into()));
        let read = engine::JobMeta::read(&meta.into()).unwrap();
        assert_eq!(read.mistakes(&[]).count(), 0);
        format!("{read:?}")
    };
    assert_eq!(read(str::to_owned), read(str::to_lowercase));
}
