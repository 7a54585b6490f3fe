//! A webhook's `body`. Every value is written as JSON, so no text can leave its string.

use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use serde::de::IgnoredAny;
use serde_json::json;

use super::content::{Content, Format};
use super::trim::trimmed;
use super::{plain_text, samples};
use crate::http::Failure;
use crate::model::Notification;
use crate::setting::Mistake;

const NAME: &str = "body";
/// Instructions for one message, so that a loop cannot hold up the watchdog.
const FUEL: u64 = 100_000;
/// For `text`, which then fits most chats.
const FORMAT: Format = Format {
    room: 4000 - plain_text::TITLES,
    section_room: 1500,
    size: plain_text::size,
    sanitize: plain_text::without_markup,
};

pub struct Template(Environment<'static>);

/// What is wrong, and on which line of the template.
struct Fault(String, usize);

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let message = match (error.kind(), error.detail()) {
            (ErrorKind::UndefinedError, _) => "it names a field that does not exist".into(),
            (kind, Some(detail)) => format!("{kind}: {detail}"),
            (kind, None) => kind.to_string(),
        };
        Self(message, error.line().unwrap_or(1))
    }
}

impl Template {
    /// Tries it on each kind of notification, so that a mistake shows now and not in an incident.
    pub fn new(source: &str) -> Result<Self, Mistake> {
        Self::checked(source).map_err(|Fault(message, line)| Mistake {
            line_in_value: line.saturating_sub(1),
            ..Mistake::new(NAME, message)
        })
    }

    fn checked(source: &str) -> Result<Self, Fault> {
        let mut environment = Environment::new();
        environment.set_fuel(Some(FUEL));
        // Unlike the built-in escaping, this has no exception for what is marked safe.
        environment.set_formatter(|out, _, value| {
            let json = serde_json::to_string(value).map_err(|_| ErrorKind::BadSerialization)?;
            Ok(out.write_str(&json)?)
        });
        environment.add_template_owned(NAME, source.to_owned())?;
        let mut template = Self(environment);
        template.check_names(source)?;

        template.0.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        for sample in samples::full() {
            let meta = Value::from_object(EveryKey);
            template
                .fill(minijinja::context! { meta, ..Value::from_serialize(fields(&sample)) })?;
        }
        // What one finding lacks is null, and so is any part of it.
        template.0.set_undefined_behavior(UndefinedBehavior::Chainable);
        for sample in samples::bare() {
            template.fill(without_nulls(&sample)).map_err(|Fault(message, line)| {
                Fault(format!("{message}, for a finding with no job, evidence or steps"), line)
            })?;
        }
        Ok(template)
    }

    /// Finds a wrong name also in a branch that no sample takes.
    fn check_names(&self, source: &str) -> Result<(), Fault> {
        let known = samples::full().first().map(fields).unwrap_or_default();
        let is_known = |path: &str| {
            let root = path.split('.').next().unwrap_or_default();
            root == "meta"
                || known.pointer(&format!("/{}", path.replace('.', "/"))).is_some()
                || self.0.globals().any(|(name, _)| name == root)
        };
        let names = self.0.get_template(NAME)?.undeclared_variables(true);
        let unknown = names.iter().filter(|path| !is_known(path));
        match unknown.map(|path| (line_of(source, path), path)).min() {
            Some((line, path)) => Err(Fault(format!("there is no field `{path}`"), line)),
            None => Ok(()),
        }
    }

    fn fill(&self, fields: Value) -> Result<String, Fault> {
        let body = self.0.get_template(NAME)?.render(fields)?;
        match serde_json::from_str::<IgnoredAny>(&body) {
            Ok(_) => Ok(body),
            Err(error) => Err(Fault(
                "the result is not JSON; note that {{ a }} brings its own quotes, and ~ joins text"
                    .into(),
                error.line(),
            )),
        }
    }

    /// The cause leaves out what went wrong, which could quote a job's text.
    pub fn render(&self, notification: &Notification) -> Result<String, Failure> {
        self.fill(without_nulls(notification)).map_err(|Fault(_, line)| {
            Failure::refusal(format!(
                "its body fails for this finding, on the template's line {line}"
            ))
        })
    }
}

/// What is undefined is still written as null, but joins text as nothing and not as `None`.
fn without_nulls(notification: &Notification) -> Value {
    let mut fields = fields(notification);
    fields.as_object_mut().into_iter().for_each(|all| all.retain(|_, it| !it.is_null()));
    Value::from_serialize(fields)
}

fn fields(notification: &Notification) -> serde_json::Value {
    let content = Content::new(notification, &FORMAT);
    let mut fields = json!(trimmed(&notification.finding));
    fields["incident"] = json!(notification.incident);
    fields["notification"] = json!(notification.kind);
    fields["text"] = format!("{}: {}", content.headline, plain_text::body(&content)).into();
    fields["title"] = content.headline.into();
    fields
}

/// The first line on which a tag has this name.
fn line_of(source: &str, name: &str) -> usize {
    let is_in_name = |it: char| it.is_alphanumeric() || it == '_';
    let is_use = |&(at, _): &(usize, &str)| {
        let (before, after) = (&source[..at], &source[at + name.len()..]);
        let last = |marks: [&str; 2]| marks.map(|it| before.rfind(it)).into_iter().max().flatten();
        last(["{{", "{%"]) > last(["}}", "%}"])
            && !before.ends_with(is_in_name)
            && !after.starts_with(is_in_name)
    };
    let at = source.match_indices(name).find(is_use).map_or(0, |(at, _)| at);
    1 + source[..at].matches('\n').count()
}

/// A sample's meta, since a job can have any key.
#[derive(Debug)]
struct EveryKey;

impl Object for EveryKey {
    fn get_value(self: &Arc<Self>, _: &Value) -> Option<Value> {
        Some("text".into())
    }

    fn enumerate(self: &Arc<Self>) -> minijinja::value::Enumerator {
        minijinja::value::Enumerator::Str(&["owner", "runbook"])
    }
}
