//! The configuration of a copy in the Nomad job: the items of the variable `nomad/jobs/NAME`.
//!
//! They come in one file, so that a configuration and its secrets change together.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use regex::bytes::{Regex, RegexBuilder};

use super::document::Document;
use super::ha::HaTable;
use super::{Config, NomadOptions, process_variables};
use crate::model::Time;
use crate::nomad::{Items, Token};
use crate::setting::Secret;
use crate::store::HaSettings;

/// The items that have a meaning of their own. Any other is a secret or a file.
pub mod item {
    pub const API_TOKEN: &str = "api_token";
    pub const READ_TOKEN: &str = "read_token";
    pub const CONFIG: &str = "config";
    pub const NOMAD_TOKEN: &str = "nomad_token";
    pub const ENVIRONMENT: &str = "environment";
    /// Stands in for `nomad.ui_url`.
    pub const UI_URL: &str = "nomad_ui_url";
    /// A time, so that an `uninstall` that is killed does not silence the watchdog for good.
    pub const UNINSTALLING: &str = "uninstalling_until";
}

/// The lines of `environment` that the job passes on to Nomad.
const ASSIGNMENT: &str = r#"^(export +)?([A-Za-z_][\w./]*) *=((?:[^"'#[:cntrl:]]|'[^'[:cntrl:]]*'|"(?:[^"\\[:cntrl:]]|\\["\\/bfnrt])*")*)(#.*)?$"#;

/// No `Debug`, since it holds secrets.
#[derive(Clone, Default, PartialEq)]
pub struct JobVariable(pub Items);

impl JobVariable {
    pub fn read(path: &Path) -> Result<Self> {
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        // The parser's error can quote a value.
        let items = serde_json::from_slice(&bytes).ok().map(Self);
        items.with_context(|| format!("{} is not a JSON object of texts", path.display()))
    }

    /// An item that is blank counts as missing.
    pub fn get(&self, name: &str) -> Option<&str> {
        let text = self.0.get(name)?.trim_start_matches('\u{feff}');
        Some(text).filter(|it| !it.trim().is_empty())
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn fingerprint(&self) -> String {
        let lasting = Vec::from_iter(self.0.iter().filter(|(name, _)| *name != item::UNINSTALLING));
        URL_SAFE_NO_PAD.encode(digest(&SHA256, &serde_json::to_vec(&lasting).unwrap_or_default()))
    }

    pub fn is_uninstalling(&self, now: Time) -> bool {
        self.get(item::UNINSTALLING).and_then(|it| it.parse().ok()).is_some_and(|end| now < end)
    }

    /// Without the lines that [`Self::check_environment`] objects to, as the job leaves those out.
    pub fn environment(&self) -> BTreeMap<String, String> {
        self.assignments().filter_map(Result::ok).collect()
    }

    pub fn check_environment(&self) -> Result<()> {
        self.assignments().try_for_each(|it| it.map(drop))
    }

    fn assignments(&self) -> impl Iterator<Item = Result<(String, String)>> {
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
            RegexBuilder::new(ASSIGNMENT).unicode(false).build().expect("the pattern is valid")
        });
        let lines = self.0.get(item::ENVIRONMENT).into_iter().flat_map(|it| it.lines());
        let lines = lines.map(str::trim).zip(1..);
        lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).map(|(line, number)| {
            let parts = PATTERN.captures(line.as_bytes()).with_context(|| {
                format!("the item environment, line {number}: expected NAME=value, with any quotes closed")
            })?;
            let [name, value] =
                [2, 3].map(|it| String::from_utf8_lossy(&parts[it]).trim().to_owned());
            Ok((name, serde_json::from_str(&value).unwrap_or(value.trim_matches('\'').into())))
        })
    }

    pub fn has_heartbeat(&self) -> bool {
        self.document().parse::<toml::Table>().is_ok_and(|it| it.contains_key("heartbeat"))
    }

    /// Where a job in `namespace` has its lock and ledger, even if other keys are wrong.
    pub fn ha(&self, namespace: &str) -> Option<HaSettings> {
        #[derive(Default, serde::Deserialize)]
        #[serde(default)]
        struct Part {
            ha: HaTable,
        }
        let Part { ha } = self.document().parse().ok()?;
        ha.validate().ok()?;
        Some(ha.settings("http", &|name| (name == "NOMAD_NAMESPACE").then(|| namespace.into())))
    }

    /// Whether an item of this name would be the file `secrets/NAME`. Those that Nomad makes are safe.
    pub(super) fn is_file_name(name: &str) -> bool {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        name.bytes().all(is_plain)
            && !name.starts_with('.')
            && !["", item::NOMAD_TOKEN, "api.sock", "variable.json", "watchdog.env"].contains(&name)
    }

    fn unpack(&self, directory: &Path) -> Result<()> {
        for (name, text) in self.0.iter().filter(|(name, _)| Self::is_file_name(name)) {
            let path = directory.join(name);
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    pub(super) fn document(&self) -> Document {
        let text = self.get(item::CONFIG).unwrap_or_default().into();
        Document { name: "the item config".into(), text }
    }
}

impl Config {
    /// `path` is in the task's secrets directory, and the items become files beside it.
    pub fn in_job(path: &Path, flags: NomadOptions) -> Result<Self> {
        let (variable, directory) = (JobVariable::read(path)?, path.with_file_name(""));
        variable.unpack(&directory)?;
        let identity = directory.join("nomad_token");
        // The file comes first, since a task outside a container inherits the agent's NOMAD_TOKEN.
        let token = match (variable.get(item::NOMAD_TOKEN), process_variables("NOMAD_TOKEN")) {
            (Some(token), _) => Token::Fixed(token.into()),
            (None, Some(token)) if fs::File::open(&identity).is_err() => Token::Fixed(token.into()),
            (None, _) => Token::File(identity),
        };
        let mut config = Self::of_items(variable.document(), &variable, flags, process_variables)?;
        config.file.nomad.in_task(Some(token), variable.get(item::UI_URL));
        config.job_variable = Some((path.into(), variable));
        Ok(config)
    }

    /// An item is also a variable, and beats one of the `environment`.
    pub(super) fn of_items(
        document: Document,
        variable: &JobVariable,
        flags: NomadOptions,
        environment: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
    ) -> Result<Self> {
        let items = variable.clone();
        let lookup =
            move |name: &str| items.get(name).map(Into::into).or_else(|| environment(name));
        let mut config = Self::new(document, flags, lookup)?;
        let (api, secret) =
            (&mut config.file.api, |name| Some(Secret::Text(variable.get(name)?.into())));
        api.token = secret(item::API_TOKEN).or(api.token.take());
        api.read_token = secret(item::READ_TOKEN).or(api.read_token.take());
        if api.token.is_none() {
            bail!("the job's variable has no item api_token; `nomad-watchdog install` makes one");
        }
        config.file.ha.enabled = true;
        Ok(config)
    }

    pub fn job_variable(&self) -> Option<&(PathBuf, JobVariable)> {
        self.job_variable.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::{Value, json};

    use super::*;

    fn load(items: Value) -> (Result<Config>, tempfile::TempDir) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("variable.json");
        fs::write(&path, items.to_string()).unwrap();
        (Config::in_job(&path, NomadOptions::default()), directory)
    }

    #[test]
    fn a_file_that_works_on_a_machine_works_as_the_item_config() {
        let text = "\u{feff}[api]\r\ntoken = { env = 'UNSET' }\r\nurl = 'https://w.example'\r\n\
                    [nomad]\r\ntoken_file = '/home/me/token'\r\npage_size = 7\r\n[ha]\r\nshard = 'b'\r\n\
                    [[receivers]]\r\nname = 'a'\r\nkind = 'slack'\r\nurl = { env = 'HOOK' }\r\n";
        let items = json!({"api_token": "t\n", "nomad_token": "n", "config": text, "HOOK": "https://h.example/x"});
        let config = load(items).0.unwrap();
        assert_eq!(config.access().unwrap().token.unwrap().expose_secret(), "t");
        assert_eq!(config.ha().unwrap().path, "nomad-watchdog/b");
        assert_eq!((config.feed().page_size, config.receivers().unwrap().len()), (7, 1));
        let token = config.connection().unwrap().token;
        assert!(matches!(token, Some(Token::Fixed(it)) if it.expose_secret() == "n"));
    }

    #[test]
    fn items_become_files_but_never_those_of_nomad_or_of_another_directory() {
        let items = json!({"api_token": "t", "tls.key": "k", "nomad_token": "n", "../x": "", "api.sock": ""});
        let (config, directory) = load(items);
        config.unwrap();
        let entries = directory.path().read_dir().unwrap();
        let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name()));
        names.sort();
        assert_eq!(names, ["api_token", "tls.key", "variable.json"]);
    }

    #[test]
    fn a_line_of_the_environment_that_the_job_leaves_out_is_reported_unquoted() {
        assert!(include_str!("../../deploy/system.nomad.hcl").contains(ASSIGNMENT));
        let with = |text: &str| JobVariable([(item::ENVIRONMENT.into(), text.into())].into());
        let good = with("# note\r\n\r\nexport A=1\r\nB = \"é\\n\" # why\nC='x#y'\nD=a=b,c=d\n");
        let values = Vec::from_iter(good.environment().into_values());
        assert_eq!(values, ["1", "é\n", "x#y", "a=b,c=d"]);
        for bad in ["hunter2", "A=\"hunter2", "A=hunter2's", "1A=hunter2", "A=\"\\hunter2\""] {
            let variable = with(&format!("OK=1\n{bad}"));
            assert_eq!(Vec::from_iter(variable.environment().into_keys()), ["OK"]);
            let error = variable.check_environment().unwrap_err().to_string();
            assert!(error.contains("line 2") && !error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn an_uninstall_that_is_killed_lapses() {
        let end: Time = "2030-01-01T00:00:00Z".parse().unwrap();
        let variable = JobVariable([(item::UNINSTALLING.into(), end.to_string())].into());
        assert!(variable.is_uninstalling(end - std::time::Duration::from_secs(1)));
        assert!(!variable.is_uninstalling(end));
    }
}
