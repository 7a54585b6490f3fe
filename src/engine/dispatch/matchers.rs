//! Choosing findings by names as people type them, which is mostly as messages print them.

use serde::{Deserialize, Serialize};
use strum::{VariantArray, VariantNames};
use wildmatch::WildMatch;

use crate::engine::detect::tuning::selector::Patterns;
use crate::engine::detect::{Judgement, Rule};
use crate::model::text::listed;
use crate::model::{Finding, JobKey, JobSpec, Severity, Trigger};

const ID_LENGTH: usize = 16;

macro_rules! matchers {
    ($($field:ident: $variant:ident),*) => {
        /// A finding must match all that are given. They are kept as they were typed.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Matchers {
            $(#[serde(skip_serializing_if = "Option::is_none")] pub $field: Option<Patterns>,)*
        }

        impl Matchers {
            fn given(&self) -> impl Iterator<Item = (Field, &Patterns)> {
                let all = [$((Field::$variant, &self.$field)),*].into_iter();
                all.filter_map(|(field, patterns)| Some((field, patterns.as_ref()?)))
            }
        }
    };
}

matchers!(
    id: Id, rule: Rule, reason: Reason, severity: Severity,
    namespace: Namespace, job: Job, group: Group, task: Task, node: Node
);

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum Field {
    Id,
    Rule,
    Reason,
    Trigger,
    Severity,
    Namespace,
    Job,
    Group,
    Task,
    Node,
}

/// One thing that a pattern can mean: `team/shop` is a job of that ID, or `shop` in `team`.
type Reading = Vec<(Field, WildMatch)>;

/// [`Matchers`], ready to use. Of each, one reading must hold.
pub struct Selection(Vec<Vec<Reading>>);

impl Matchers {
    pub fn selection(&self) -> Selection {
        let all = |(field, patterns): (_, &Patterns)| {
            patterns.texts().flat_map(|text| readings(field, &text)).collect()
        };
        Selection(self.given().map(all).collect())
    }

    /// Its `id`, if that is one ID and no pattern.
    pub fn exact_id(&self) -> Option<String> {
        let [id] = <[String; 1]>::try_from(Vec::from_iter(self.id.as_ref()?.texts())).ok()?;
        (!has_wildcard(&id)).then(|| id.trim().to_lowercase())
    }

    /// Why no finding could ever match.
    pub fn mistake(&self) -> Option<String> {
        let alone = self.given().find_map(|(field, patterns)| {
            let why = patterns.texts().find_map(|text| mistake_in(field, &text))?;
            Some(format!("{field}: {why}"))
        });
        alone.or_else(|| self.contradiction())
    }

    fn contradiction(&self) -> Option<String> {
        let only = |rule: &Option<Patterns>, reason: &Option<Patterns>| {
            Self { rule: rule.clone(), reason: reason.clone(), ..Self::default() }.selection()
        };
        let rules: Vec<Rule> = only(&self.rule, &self.reason).possible_rules().collect();
        if rules.is_empty() {
            let of_rule = only(&self.rule, &None);
            let reasons = listed(of_rule.possible_rules().flat_map(Rule::reasons), usize::MAX);
            return Some(format!("reason: that rule has no such reason; its own are {reasons}"));
        }
        let is_about_no_job = |rule: &Rule| {
            let judgement = rule.definition().judgement;
            matches!(judgement, Judgement::Watchdog(_) | Judgement::Storms(_) | Judgement::Node(_))
        };
        ((self.namespace.is_some() || self.job.is_some()) && rules.iter().all(is_about_no_job))
            .then(|| {
                let rules = listed(rules.iter().map(|rule| rule.name()), usize::MAX);
                format!("findings of {rules} have no job or namespace; leave those out")
            })
    }
}

impl Selection {
    pub fn matches<Summary, Item, Attached>(
        &self,
        finding: &Finding<Summary, Item, Attached>,
    ) -> bool {
        self.holds(|field, pattern| {
            let value = match field {
                Field::Id => Some(finding.id.as_str()),
                Field::Rule => Some(&*finding.rule),
                Field::Reason => Some(&*finding.reason),
                Field::Trigger => finding.trigger.map(Into::into),
                Field::Severity => Some(finding.severity.into()),
                Field::Namespace => finding.namespace.as_deref(),
                Field::Job => finding.job.as_deref(),
                Field::Group => finding.group.as_deref(),
                Field::Task => finding.task.as_deref(),
                Field::Node => finding.node.as_deref(),
            };
            value.is_some_and(|value| pattern.matches(value))
        })
    }

    /// Whether it could match a finding about this job, going by its names.
    pub fn allows_job(&self, job: &JobKey, spec: Option<&JobSpec>) -> bool {
        self.holds(|field, pattern| match field {
            Field::Namespace => pattern.matches(&job.namespace),
            Field::Job => pattern.matches(&job.id),
            Field::Group => {
                spec.is_none_or(|it| it.groups.iter().any(|it| pattern.matches(&it.name)))
            }
            _ => true,
        })
    }

    fn possible_rules(&self) -> impl Iterator<Item = Rule> {
        Rule::all().filter(|rule| {
            rule.reasons().iter().any(|reason| {
                self.holds(|field, pattern| match field {
                    Field::Rule => pattern.matches(rule.name()),
                    Field::Reason => pattern.matches(reason),
                    Field::Trigger => Trigger::VARIANTS.iter().any(|it| pattern.matches(it.into())),
                    _ => true,
                })
            })
        })
    }

    fn holds(&self, test: impl Fn(Field, &WildMatch) -> bool) -> bool {
        let holds = |reading: &Reading| reading.iter().all(|(field, it)| test(*field, it));
        self.0.iter().all(|readings| readings.iter().any(holds))
    }
}

fn readings(field: Field, typed: &str) -> Vec<Reading> {
    let reading = |parts: &[(Field, &str)]| -> Reading {
        parts.iter().map(|&(field, text)| (field, WildMatch::new(text))).collect()
    };
    let text = typed.trim();
    match field {
        Field::Id | Field::Severity | Field::Trigger => {
            vec![reading(&[(field, &text.to_lowercase())])]
        }
        Field::Rule | Field::Reason => label_readings(field, text),
        // The name of a group, a task or a node can itself end in a space.
        Field::Namespace | Field::Task | Field::Node if text != typed => {
            vec![reading(&[(field, typed)]), reading(&[(field, text)])]
        }
        Field::Namespace | Field::Task | Field::Node => vec![reading(&[(field, text)])],
        Field::Group => {
            let mut all = vec![reading(&[(field, typed)]), reading(&[(field, text)])];
            all.extend(group_readings(text));
            all
        }
        // `shop.*` is for the jobs whose IDs start so, and not for every group of `shop`.
        Field::Job if has_wildcard(text) => job_readings(text),
        Field::Job => job_readings(text)
            .into_iter()
            .chain(group_readings(text.trim_end_matches(':')))
            .collect(),
    }
}

/// `rule/reason/trigger` or a part of it, or the page's `Job degraded: none running`.
fn label_readings(field: Field, text: &str) -> Vec<Reading> {
    const LABEL: [Field; 3] = [Field::Rule, Field::Reason, Field::Trigger];
    let word = |part: &str| WildMatch::new(&part.trim().to_lowercase().replace([' ', '-'], "_"));
    let words: Vec<_> = text.split(['/', ':']).map(word).collect();
    let starts = match field {
        Field::Reason if words.len() == 1 => 1..2,
        Field::Reason => 0..2,
        _ => 0..1,
    };
    let fitting = starts.map(|start| &LABEL[start..]).filter(|fields| fields.len() >= words.len());
    fitting.map(|fields| fields.iter().copied().zip(words.clone()).collect()).collect()
}

/// `shop` or `default/shop`. A child stands for its parent, which its findings are about.
fn job_readings(text: &str) -> Vec<Reading> {
    let job = |id| (Field::Job, WildMatch::new(&JobKey::new("", id).family().id));
    let qualified = text.split_once('/');
    let qualified = qualified
        .map(|(namespace, id)| vec![(Field::Namespace, WildMatch::new(namespace)), job(id)]);
    [vec![job(text)]].into_iter().chain(qualified).collect()
}

/// `shop.web` or `team/shop.web`. Both names can hold dots of their own.
fn group_readings(text: &str) -> impl Iterator<Item = Reading> {
    /// Each is a copy of the text, and there can be a thousand silences.
    const MOST_DOTS: usize = 8;
    text.rmatch_indices('.').take(MOST_DOTS).flat_map(|(dot, _)| {
        let group = (Field::Group, WildMatch::new(&text[dot + 1..]));
        job_readings(&text[..dot]).into_iter().map(move |job| [job, vec![group.clone()]].concat())
    })
}

fn has_wildcard(text: &str) -> bool {
    text.contains(['*', '?'])
}

fn mistake_in(field: Field, typed: &str) -> Option<String> {
    let (text, selection) = (typed.trim(), Selection(vec![readings(field, typed)]));
    let is_a_severity =
        || Severity::VARIANTS.iter().any(|name| selection.holds(|_, it| it.matches(name)));
    let is_an_id = || {
        let least = text.bytes().filter(|&byte| byte != b'*').count();
        text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"*?".contains(&byte))
            && (least == ID_LENGTH || (least < ID_LENGTH && text.contains('*')))
    };
    Some(match field {
        _ if text.is_empty() => "an empty pattern matches nothing; * matches anything".into(),
        Field::Id if !is_an_id() => {
            format!("a finding's ID is {ID_LENGTH} hexadecimal digits; end a part of one with *")
        }
        Field::Rule if text.to_lowercase().starts_with("digest") => {
            "a digest is no finding; silence the jobs or rules that it lists".into()
        }
        Field::Severity if !is_a_severity() => "expected info, warning or critical".into(),
        Field::Rule if selection.possible_rules().next().is_none() => {
            let rule = text.split(['/', ':']).next().unwrap_or_default();
            let named = Selection(vec![readings(field, rule)]);
            match listed(named.possible_rules().flat_map(Rule::reasons), usize::MAX) {
                reasons if reasons.is_empty() => {
                    format!(
                        "no rule has that name; there are {}",
                        listed(Rule::all().map(Rule::name), usize::MAX)
                    )
                }
                reasons => format!("that rule has no such reason; its own are {reasons}"),
            }
        }
        Field::Reason if selection.possible_rules().next().is_none() => {
            "no rule has that reason".into()
        }
        Field::Namespace if text.contains('/') => {
            "no namespace has a slash; give NAMESPACE/JOB as the job".into()
        }
        Field::Job if text.contains(' ') => "no job's ID has a space".into(),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{FindingId, Time};

    fn finding(namespace: &str, job: &str) -> Finding {
        let id = FindingId::new("nomad", "deployment_stalled", ["default", "shop"]);
        Finding {
            namespace: Some(namespace.into()),
            job: Some(job.into()),
            group: Some("web".into()),
            trigger: Some(Trigger::Scale),
            ..Finding::new(id, "unexpected_restart", "template", "nomad".into(), Time::default())
        }
    }

    fn parse(matchers: &Value) -> Matchers {
        serde_json::from_value(matchers.clone()).unwrap()
    }

    #[test]
    fn names_match_as_messages_print_them_and_no_further() {
        for (matchers, expected) in [
            (json!({"job": "default/shop"}), true),
            (json!({"job": " shop ", "namespace": "default "}), true),
            (json!({"job": "default/shop", "namespace": "default"}), true),
            (json!({"job": ["a", "*/sh*"]}), true),
            (json!({"job": "shop.web"}), true),
            (json!({"job": "default/shop/periodic-1798167000"}), true),
            (json!({"job": "shop/dispatch-1798167000-3f2a9c1b.web"}), true),
            (json!({"group": "default/shop.web"}), true),
            (json!({"group": "shop.*"}), true),
            (json!({"severity": "Warning", "rule": "Unexpected_Restart"}), true),
            (json!({"rule": "unexpected_restart/template/scale"}), true),
            (json!({"rule": "Unexpected restart: template"}), true),
            (json!({"reason": "unexpected-restart/TEMPLATE"}), true),
            (json!({"reason": "template/scale"}), true),
            (json!({"id": "0C328BB21423772D"}), true),
            (json!({"id": "0c32*"}), true),
            (json!({"job": "other/shop"}), false),
            (json!({"job": "Shop"}), false),
            (json!({"job": "def*"}), false),
            (json!({"job": "shop.*"}), false),
            (json!({"job": "shop.api"}), false),
            (json!({"group": "other.web"}), false),
            (json!({"rule": "unexpected_restart/crash"}), false),
            (json!({"rule": "unexpected_restart/template/job_update"}), false),
            (json!({"severity": "CRITICAL"}), false),
        ] {
            let parsed = parse(&matchers);
            assert_eq!(parsed.mistake(), None, "{matchers}");
            assert_eq!(
                parsed.selection().matches(&finding("default", "shop")),
                expected,
                "{matchers}"
            );
            assert_eq!(json!(parsed), matchers);
        }
    }

    #[test]
    fn an_id_can_hold_slashes_and_dots() {
        for typed in ["team/mail.v2", "prod/team/mail.v2", "team/*", "prod/team/mail.v2.web"] {
            let selection = parse(&json!({ "job": typed })).selection();
            assert!(selection.matches(&finding("prod", "team/mail.v2")), "{typed}");
            assert!(!selection.matches(&finding("prod", "mail.v2")), "{typed}");
        }
    }

    #[test]
    fn what_can_never_match_is_a_mistake() {
        for (matchers, expected) in [
            (json!({"severity": "page"}), "severity: expected info"),
            (json!({"severity": ["warning", "eror"]}), "severity: expected info"),
            (json!({"rule": ["crash_loop", "job_degarded"]}), "rule: no rule has that name"),
            (json!({"rule": "job_degraded/crash"}), "none_running"),
            (json!({"rule": "unexpected_restart/template/scale/more"}), "no such reason"),
            (json!({"reason": "nonesuch"}), "reason: no rule has"),
            (json!({"rule": "job_degraded", "reason": "crash"}), "none_running"),
            (json!({"rule": "node_stuck", "job": "shop"}), "no job or namespace"),
            (json!({"node": " "}), "node: an empty pattern"),
            (json!({"job": ["shop", ""]}), "job: an empty pattern"),
            (json!({"job": "shop, billing"}), "space"),
            (json!({"namespace": "default/shop"}), "slash"),
            (json!({"id": "0c328bb2"}), "16 hexadecimal"),
            (json!({"id": "shop*"}), "16 hexadecimal"),
        ] {
            let mistake = parse(&matchers).mistake().unwrap_or_default();
            assert!(mistake.contains(expected), "{matchers}: {mistake}");
        }
    }
}
