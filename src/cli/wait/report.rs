//! Shows a wait: as bars on a terminal, as lines in a pipe, or as JSON.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anstyle::AnsiColor;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use super::actions::{self, Actions};
use crate::cli::output::{self, BOLD, DIM};
use crate::engine::Standing;
use crate::model::text::{listed, printable, truncate};
use crate::model::{GroupStanding, JobKey, Verdict, VerdictKind};
use crate::nomad;
use crate::runtime::Audience;

/// Some runners end a job that prints nothing for a few minutes.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
const GROUPS_SHOWN: usize = 20;
/// With it, a bar fits 80 columns.
const LONGEST_NAME: usize = 24;

pub struct Report {
    as_json: bool,
    actions: Option<Actions>,
    bars: Option<Bars>,
    began_at: Instant,
    printed_at: Instant,
    job: Option<(JobKey, u64)>,
    status: String,
    groups: Vec<GroupStanding>,
}

struct Bars {
    all: MultiProgress,
    status: ProgressBar,
    groups: Vec<ProgressBar>,
}

impl Report {
    pub fn new(as_json: bool) -> Self {
        let all = MultiProgress::new();
        let bars = (!as_json && io::stdout().is_terminal() && !all.is_hidden()).then(|| {
            let status = all.add(
                ProgressBar::new_spinner().with_style(style("{spinner} {elapsed} {wide_msg}")),
            );
            status.enable_steady_tick(Duration::from_millis(120));
            Bars { all, status, groups: Vec::new() }
        });
        let (now, actions) = (Instant::now(), Actions::detect());
        let (job, status, groups) = Default::default();
        Self { as_json, actions, bars, began_at: now, printed_at: now, job, status, groups }
    }

    pub fn finish(mut self, verdict: &Verdict) {
        if let Some(bars) = self.bars.take() {
            bars.groups.iter().chain([&bars.status]).for_each(ProgressBar::finish_and_clear);
        }
        let (kind, text) = (verdict.reason.kind(), describe(verdict));
        if self.as_json {
            let mut fields = json!(verdict);
            (fields["verdict"], fields["exit_code"]) = (json!(kind), json!(kind as u8));
            self.print_json("verdict", fields);
        } else if kind == VerdictKind::Unknown {
            self.write(anstream::stderr(), &text);
        } else {
            self.write(anstream::stdout(), &text);
        }
        let plain = anstream::adapter::strip_str(&text).to_string();
        if let Some(Err(error)) =
            self.actions.as_ref().map(|it| it.report(verdict, &plain, self.as_json))
        {
            output::remark("warning", format_args!("cannot write the step summary: {error}"));
        }
    }

    fn print(&mut self, event: &str, summary: &str) {
        if self.as_json {
            return self.print_json(event, json!({ "summary": summary, "groups": self.groups }));
        }
        let seconds = self.began_at.elapsed().as_secs();
        let elapsed = format!("{}:{:02}", seconds / 60, seconds % 60);
        self.write(
            anstream::stdout(),
            &format!("{DIM}{elapsed:>5}{DIM:#} {}\n", printable(summary)),
        );
    }

    fn print_json(&mut self, event: &str, mut fields: Value) {
        (fields["event"], fields["at"]) = (event.into(), json!(nomad::now()));
        fields["namespace"] = json!(self.job.as_ref().map(|(job, _)| &job.namespace));
        fields["job"] = json!(self.job.as_ref().map(|(job, _)| &job.id));
        fields["version"] = json!(self.job.as_ref().map(|(_, version)| version));
        self.write(io::stdout(), &format!("{fields}\n"));
    }

    /// Whoever has stopped reading still gets the exit code.
    fn write(&mut self, mut out: impl Write, text: &str) {
        let text =
            if self.actions.is_some() { actions::inert(text, self.as_json) } else { text.into() };
        let mut write = || _ = out.write_all(text.as_bytes());
        match &self.bars {
            Some(bars) => bars.all.suspend(write),
            None => write(),
        }
        self.printed_at = Instant::now();
    }
}

impl Audience for Report {
    fn show(&mut self, job: &JobKey, standing: &Standing) {
        let Standing { version, groups, news, verdict, is_final, is_confirming } = standing;
        self.job = Some((job.clone(), *version));
        let before = std::mem::replace(&mut self.groups, groups.clone());
        let is_open = !is_final && !is_confirming;
        if is_open && self.status != verdict.summary {
            self.status.clone_from(&verdict.summary);
            self.print("status", &verdict.summary);
        }
        let changed = Vec::from_iter(groups.iter().filter(|it| !before.contains(it)).map(count));
        if let Some(bars) = &mut self.bars {
            bars.show(&self.status, groups);
        } else if !changed.is_empty() {
            self.print("progress", &listed(changed, GROUPS_SHOWN));
        }
        news.iter().for_each(|line| self.print("allocation", line));
        if is_open && self.bars.is_none() && self.printed_at.elapsed() >= LONGEST_SILENCE {
            let cause =
                String::from_iter(verdict.evidence.iter().take(2).map(|it| format!("; {it}")));
            self.print("heartbeat", &format!("{}{cause}", verdict.summary));
        }
    }

    fn warn(&mut self, warning: &str) {
        match self.as_json {
            true => self.print_json("warning", json!({ "summary": warning })),
            false => self.write(
                anstream::stderr(),
                &format!("{BOLD}warning:{BOLD:#} {}\n", printable(warning)),
            ),
        }
    }
}

impl Bars {
    fn show(&mut self, status: &str, groups: &[GroupStanding]) {
        self.status.set_message(printable(status).into_owned());
        let width = groups
            .iter()
            .map(|it| it.group.chars().count())
            .max()
            .unwrap_or_default()
            .min(LONGEST_NAME);
        // Of more than fit, those that are unfinished.
        let shown = groups.iter().filter(|it| groups.len() <= GROUPS_SHOWN || it.done < it.total);
        let shown = Vec::from_iter(shown.take(GROUPS_SHOWN));
        self.groups
            .drain(shown.len().min(self.groups.len())..)
            .for_each(|bar| bar.finish_and_clear());
        self.groups.resize_with(shown.len(), || {
            self.all.add(
                ProgressBar::new(0).with_style(style("  {prefix} {bar:20} {pos} of {len} {msg}")),
            )
        });
        for (bar, it) in self.groups.iter().zip(shown) {
            bar.update(|state| {
                state.set_len(it.total.into());
                state.set_pos(it.done.into());
            });
            bar.set_prefix(format!("{:width$}", truncate(&printable(&it.group), width)));
            bar.set_message(it.state);
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

fn count(GroupStanding { group, done, total, state }: &GroupStanding) -> String {
    format!("group {group}: {done} of {total} {state}")
}

fn describe(Verdict { reason, summary, evidence, attachments, steps, url }: &Verdict) -> String {
    let colour = match reason.kind() {
        VerdictKind::Succeeded => AnsiColor::Green,
        VerdictKind::Failed => AnsiColor::Red,
        VerdictKind::Unfinished => AnsiColor::Yellow,
        VerdictKind::Unknown => return format!("{BOLD}error:{BOLD:#} {}\n", printable(summary)),
    };
    let (style, word) = (colour.on_default().bold(), reason.kind().to_string().to_uppercase());
    let mut text = format!("{style}{word}{style:#} {}\n", printable(summary)).into_bytes();
    let url = url.as_deref().filter(|_| reason.kind() != VerdictKind::Succeeded);
    output::write_details(&mut text, evidence, attachments, steps, url)
        .expect("memory can be written to");
    String::from_utf8_lossy(&text).into_owned()
}
