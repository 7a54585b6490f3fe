//! Moves a configuration from this machine into the job's variable, with its secrets and
//! certificates, and reads it as a copy will.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
use toml::{Table, Value};

use super::document::Document;
use super::{Config, JobVariable, NomadOptions, item};
use crate::http::server_identity;
use crate::notify::KINDS;
use crate::setting::{Mistake, Secret};

/// They say how this machine reaches Nomad, and can hold its management token.
const CONNECTION_KEYS: [&str; 11] = [
    "address",
    "region",
    "token",
    "token_file",
    "http_auth",
    "ca_cert",
    "ca_path",
    "client_cert",
    "client_key",
    "tls_server_name",
    "tls_skip_verify",
];
const PEM_KEYS: [&str; 6] =
    ["tls_cert", "tls_key", "tls_ca", "ca_cert", "client_cert", "client_key"];
/// Tables whose keys the operator chooses, so that `{ env = "prod" }` is no secret.
const FREE_TABLES: [&str; 4] = ["job_meta", "node_meta", "matchers", "headers"];
const TOKENS: [(&str, &str, &str); 2] = [
    ("token", item::API_TOKEN, "NOMAD_WATCHDOG_API_TOKEN"),
    ("read_token", item::READ_TOKEN, "NOMAD_WATCHDOG_READ_TOKEN"),
];
/// In Nomad, for the names and values of all items.
const SIZE_LIMIT: usize = 64 << 10;

pub struct Packed {
    pub variable: JobVariable,
    /// The file's keys that mean nothing in the job.
    pub left_out: Vec<String>,
}

/// Something that a key keeps outside the file.
enum Reference {
    Variable(String),
    File(String),
    Pem(String),
}

impl Config {
    /// What is `stored`, with what this machine gives in its place. Without `is_given`, the stored
    /// configuration stays as it is.
    pub fn pack(&self, is_given: bool, stored: &JobVariable) -> Result<Packed> {
        let (mut variable, mut left_out) = (stored.clone(), Vec::new());
        variable.0.remove(item::UNINSTALLING);
        let mut stored_table: Table = stored.document().parse().unwrap_or_default();
        let mut table = if is_given { self.document.parse()? } else { stored_table.clone() };
        if is_given {
            left_out = leave_out(&mut table);
            self.pack_references(&mut table, &mut variable)
                .map_err(|it| self.document.locate(it))?;
            variable.set(item::CONFIG, toml::to_string(&table)?);
        }

        let (was_named, is_named) = (items_in(&mut stored_table), items_in(&mut table));
        // Also, a receiver that was taken out of the file would come back under its kind's name.
        let environment = stored.environment();
        let is_in_environment =
            |name: &str| environment.values().any(|it| item_at(it) == Some(name));
        for name in was_named.difference(&is_named).filter(|it| !is_in_environment(it)) {
            variable.0.remove(name);
        }
        for name in KINDS.iter().filter_map(|kind| Some(kind.variable?.0)) {
            if let Some(value) = (self.variables)(name) {
                variable.set(name, value.trim());
            }
        }
        for name in is_named.iter().filter(|it| !environment.contains_key(*it)) {
            if let (None, Some(value)) = (variable.get(name), (self.variables)(name)) {
                variable.set(name, value.trim());
            }
        }
        for (key, name, from_variable) in TOKENS {
            let is_in_config = table.get("api").is_some_and(|api| api.get(key).is_some())
                || environment.contains_key(from_variable);
            if variable.get(name).is_none() && (name == item::API_TOKEN || !is_in_config) {
                // The variable is also how the CLI is given a token, so it never replaces one.
                let given = (self.variables)(from_variable).filter(|it| !it.trim().is_empty());
                variable.set(name, given.map_or_else(new_token, |it| Ok(it.trim().into()))?);
            }
        }
        let size: usize = variable.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        ensure!(
            size + 1024 <= SIZE_LIMIT,
            "the configuration, its secrets and its certificates take {} KiB, and a Nomad variable has room for 63",
            size.div_ceil(1024)
        );
        Ok(Packed { variable, left_out })
    }

    fn pack_references(
        &self,
        table: &mut Table,
        variable: &mut JobVariable,
    ) -> Result<(), Mistake> {
        if table.get("consul").is_some_and(|it| it.get("ca_path").is_some()) {
            return Err(Mistake::new(
                "consul.ca_path",
                "a directory cannot be stored; use ca_cert",
            ));
        }
        let api = table.get("api");
        let local = |key| Some(Path::new(api?.get(key)?.as_str()?)).filter(|it| it.exists());
        if let Some((certificate, key)) = local("tls_cert").zip(local("tls_key")) {
            server_identity(certificate, key)
                .map_err(|error| Mistake::new("api.tls_cert", format!("{error:#}")))?;
        }
        let secrets = [&self.file.api.token, &self.file.api.read_token];
        for ((key, name, _), secret) in TOKENS.into_iter().zip(secrets) {
            let Some(secret) = secret else { continue };
            match secret.read(&self.variables) {
                Ok(token) => variable.set(name, token.expose_secret()),
                Err(_)
                    if matches!(secret, Secret::Variable { .. })
                        && variable.get(name).is_some() => {}
                Err(why) => return Err(Mistake::new(format!("api.{key}"), why)),
            }
            table.get_mut("api").and_then(Value::as_table_mut).map(|api| api.remove(key));
        }

        each_reference(table, "", &mut |key, reference| {
            let path = match &reference {
                Reference::Variable(name) => {
                    // If it is not set here, one that is stored will do.
                    let Some(value) = (self.variables)(name) else { return Ok(Some(reference)) };
                    if is_reserved(name) {
                        return Err(Mistake::new(
                            key,
                            "the job has its own use for this variable; give it another name",
                        ));
                    }
                    variable.set(name, value.trim());
                    return Ok(Some(reference));
                }
                Reference::File(path) | Reference::Pem(path) => path,
            };
            let named = item_at(path).filter(|it| !is_reserved(it));
            if named.is_some_and(|it| variable.get(it).is_some()) && !Path::new(path).exists() {
                return Ok(Some(reference));
            }
            let of_key =
                key.replace(|it: char| !it.is_ascii_alphanumeric(), "_").replace("__", "_");
            let name = named.unwrap_or(&of_key);
            let in_job = format!("secrets/{name}");
            let (text, reference) = match reference {
                Reference::Pem(_) => {
                    let text = Document::read(Path::new(path)).map(|it| it.text);
                    (text.map_err(|error| format!("{error:#}")), Reference::Pem(in_job))
                }
                _ => {
                    let secret = Secret::File { file: path.into() }.read(&self.variables);
                    (secret.map(|it| it.expose_secret().into()), Reference::File(in_job))
                }
            };
            variable.set(name, text.map_err(Mistake::at(key))?);
            Ok(Some(reference))
        })
    }

    /// As a copy in `namespace` would read the variable, but for its certificates. The flag is false
    /// if a secret is in a file of the clients, and so cannot be read here. Mistakes are located in
    /// `given`, if the configuration came from there.
    pub fn rehearse(
        variable: &JobVariable,
        namespace: &str,
        given: Option<&Self>,
    ) -> Result<(Self, bool)> {
        let shown = given.map_or_else(|| variable.document(), |it| it.document.clone());
        // For the lines of what is wrong with the text itself.
        Self::new(variable.document(), NomadOptions::default(), |_| None)?;
        let (mut table, mut is_whole): (Table, _) = (variable.document().parse()?, true);
        let in_items = each_reference(&mut table, "", &mut |key, reference| {
            let (Reference::File(path) | Reference::Pem(path)) = &reference else {
                return Ok(Some(reference));
            };
            let is_pem = matches!(reference, Reference::Pem(_));
            let Some(name) = item_at(path) else {
                is_whole &= is_pem;
                return Ok(Some(reference).filter(|_| !is_pem));
            };
            match variable.get(name) {
                None => Err(Mistake::new(key, format!("the job's variable has no item {name}"))),
                Some(text) if is_pem && !text.contains("-----BEGIN ") => {
                    Err(Mistake::new(key, "expected a file in PEM form"))
                }
                Some(_) => Ok((!is_pem).then(|| Reference::Variable(name.into()))),
            }
        });
        in_items.map_err(|mistake| shown.locate(mistake))?;
        variable.check_environment()?;
        let mut environment = variable.environment();
        environment.insert("NOMAD_NAMESPACE".into(), namespace.into());
        let document = Document { name: shown.name.clone(), text: toml::to_string(&table)? };
        let lookup = move |name: &str| environment.get(name).cloned();
        let mut config = Self::of_items(document, variable, NomadOptions::default(), lookup)?;
        config.file.nomad.in_task(None, None);
        config.document = shown;
        Ok((config.protecting_api(true), is_whole))
    }
}

fn leave_out(table: &mut Table) -> Vec<String> {
    let own = ["listen", "state_dir"].into_iter().filter(|key| table.remove(*key).is_some());
    let mut keys = Vec::from_iter(own.map(String::from));
    let inner = CONNECTION_KEYS.map(|key| ("nomad", key)).into_iter().chain([("ha", "advertise")]);
    for (name, key) in inner {
        if table.get_mut(name).and_then(|it| it.as_table_mut()?.remove(key)).is_some() {
            keys.push(format!("{name}.{key}"));
        }
    }
    keys
}

fn item_at(path: &str) -> Option<&str> {
    let name = path.trim_start_matches("./").trim_start_matches('/').strip_prefix("secrets/")?;
    JobVariable::is_file_name(name).then_some(name)
}

fn is_reserved(name: &str) -> bool {
    use item::{API_TOKEN, CONFIG, ENVIRONMENT, NOMAD_TOKEN, READ_TOKEN, UI_URL, UNINSTALLING};
    [API_TOKEN, CONFIG, ENVIRONMENT, NOMAD_TOKEN, READ_TOKEN, UI_URL, UNINSTALLING, "NOMAD_TOKEN"]
        .contains(&name)
}

fn new_token() -> Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("cannot make a random token")?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

/// Those that it takes secrets and certificates from.
fn items_in(table: &mut Table) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    _ = each_reference(table, "", &mut |_, reference| {
        let name = match &reference {
            Reference::Variable(name) => Some(&**name),
            Reference::File(path) | Reference::Pem(path) => item_at(path),
        };
        names.extend(name.filter(|it| !is_reserved(it)).map(String::from));
        Ok(Some(reference))
    });
    names
}

/// Gets a key such as `receivers[0].url` and its reference, and returns what takes its place.
type Visit<'a> = dyn FnMut(&str, Reference) -> Result<Option<Reference>, Mistake> + 'a;

fn each_reference(table: &mut Table, above: &str, visit: &mut Visit) -> Result<(), Mistake> {
    for (name, value) in std::mem::take(table) {
        let key = if above.is_empty() { name.clone() } else { format!("{above}.{name}") };
        let is_free = FREE_TABLES.iter().any(|it| above.ends_with(it));
        let value = match value {
            Value::String(path) if PEM_KEYS.contains(&&*name) && !is_free => {
                visit(&key, Reference::Pem(path))?.map(Value::from)
            }
            Value::Table(mut inner) if FREE_TABLES.contains(&&*name) => {
                each_reference(&mut inner, &key, visit)?;
                Some(inner.into())
            }
            value => within(value, &key, visit)?,
        };
        table.extend(value.map(|it| (name, it)));
    }
    Ok(())
}

fn within(value: Value, key: &str, visit: &mut Visit) -> Result<Option<Value>, Mistake> {
    Ok(match value {
        Value::Array(all) => {
            let all = all.into_iter().enumerate();
            let all =
                all.filter_map(|(at, it)| within(it, &format!("{key}[{at}]"), visit).transpose());
            Some(Value::Array(all.collect::<Result<_, _>>()?))
        }
        Value::Table(mut table) => {
            let only =
                |name| Some(table.get(name)?.as_str()?.to_owned()).filter(|_| table.len() == 1);
            match only("env").map(Reference::Variable).or(only("file").map(Reference::File)) {
                Some(reference) => visit(key, reference)?.map(Value::from),
                None => each_reference(&mut table, key, visit).map(|()| Some(table.into()))?,
            }
        }
        plain => Some(plain),
    })
}

impl From<Reference> for Value {
    fn from(reference: Reference) -> Self {
        let (key, text) = match reference {
            Reference::Variable(name) => ("env", name),
            Reference::File(path) => ("file", path),
            Reference::Pem(path) => return path.into(),
        };
        Table::from_iter([(key.into(), text.into())]).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLACK: &str = "NOMAD_WATCHDOG_SLACK_URL";

    fn pack(
        text: Option<&str>,
        set: &'static [(&str, &str)],
        stored: &JobVariable,
    ) -> Result<JobVariable> {
        let document = Document { name: "w.toml".into(), text: text.unwrap_or_default().into() };
        let lookup = |name: &str| set.iter().find(|it| it.0 == name).map(|it| it.1.into());
        let local = Config::new(document, NomadOptions::default(), lookup)?;
        let variable = local.pack(text.is_some(), stored)?.variable;
        Config::rehearse(&variable, "default", text.map(|_| &local))?.0.receivers()?;
        Ok(variable)
    }

    fn urls(variable: &JobVariable) -> Vec<String> {
        let receivers = Config::rehearse(variable, "default", None).unwrap().0.receivers().unwrap();
        receivers.iter().map(|(_, it)| it.url().expose().to_string()).collect()
    }

    #[test]
    fn every_form_of_secret_reaches_the_job_and_this_machines_token_does_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "\u{feff}http://file/\r\n").unwrap();
        let text = format!(
            "listen = '127.0.0.1:1'\nstate_dir = '/home/me'\n[nomad]\ntoken = 'root-secret'\npage_size = 7\n\
             [api]\ntoken = {{ env = 'MINE' }}\n\
             [[receivers]]\nname = 'a'\nkind = 'alertmanager'\njob_meta = {{ env = 'HOME' }}\n\
             urls = [{{ env = 'A' }}, {{ file = {:?} }}, 'http://inline/']\n\
             [[receivers]]\nname = 'b'\nkind = 'webhook'\nurl = 'http://b/'\nheaders = {{ env = {{ env = 'B' }} }}",
            file.path()
        );
        let set = &[
            ("A", "http://env/"),
            ("B", "b"),
            ("MINE", "mine"),
            ("HOME", "/home/me"),
            (SLACK, "http://one/"),
        ];
        let variable = pack(Some(&text), set, &JobVariable::default()).unwrap();
        drop(file);

        let hosts = Vec::from_iter(
            urls(&variable).iter().map(|it| it.split('/').nth(2).unwrap().to_owned()),
        );
        assert_eq!(hosts, ["env", "file", "inline", "b", "one"]);
        assert_eq!([variable.get("api_token"), variable.get("B")], [Some("mine"), Some("b")]);
        let all = format!("{:?}", variable.0);
        assert!(
            all.contains("page_size") && !all.contains("root-secret") && !all.contains("/home/me")
        );
    }

    #[test]
    fn what_is_not_given_again_is_kept() {
        let text = "heartbeat.url = { env = 'A' }";
        let first = pack(
            Some(text),
            &[("A", "http://a/"), (SLACK, "http://one/")],
            &JobVariable::default(),
        );
        let mut first = first.unwrap();
        first.set("by_hand", "x");
        assert_eq!([item::API_TOKEN, item::READ_TOKEN].map(|it| first.0[it].len()), [64, 64]);

        assert!(pack(Some(text), &[], &first).unwrap() == first);
        let without = pack(Some(""), &[], &first).unwrap();
        assert_eq!([without.get("A"), without.get("by_hand")], [None, Some("x")]);
        let strays = &[("A", "http://other/"), ("NOMAD_WATCHDOG_API_TOKEN", "of another cluster")];
        assert!(pack(None, strays, &first).unwrap() == first);
        let renewed = pack(Some(text), strays, &first).unwrap();
        assert_eq!(
            (renewed.get("A"), renewed.get("api_token")),
            (Some("http://other/"), first.get("api_token"))
        );
    }

    #[test]
    fn a_receiver_that_is_taken_out_of_the_file_does_not_come_back_through_its_variable() {
        let text = format!("receivers = [{{ name = 'a', kind = 'slack', url.env = '{SLACK}' }}]");
        let first = pack(Some(&text), &[(SLACK, "http://one/")], &JobVariable::default()).unwrap();
        assert_eq!(urls(&first).len(), 1);
        assert_eq!(urls(&pack(Some(""), &[], &first).unwrap()), [""; 0]);
    }

    #[test]
    fn a_secret_that_is_nowhere_is_refused_with_the_line_of_the_operators_file() {
        let with =
            |url: &str| format!("# a\n\n[[receivers]]\nname = 'a'\nkind = 'slack'\nurl = {url}");
        for url in [
            "{ env = 'hunter2' }",
            "{ file = 'secrets/url' }",
            "{ env = 'BAD' }",
            "{ env = 'NOMAD_TOKEN' }",
        ] {
            let set = &[("BAD", "hunter2"), ("NOMAD_TOKEN", "http://hunter2/")];
            let error =
                pack(Some(&with(url)), set, &JobVariable::default()).err().unwrap().to_string();
            assert!(error.starts_with("w.toml, line 6, key receivers[0].url"), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
        }
        let stored = JobVariable([("url".into(), "http://kept/".into())].into());
        let kept = pack(Some(&with("{ file = 'secrets/url' }")), &[], &stored).unwrap();
        assert_eq!(urls(&kept), ["http://kept/"]);
    }
}
