//! An annotation and a step summary for GitHub Actions, in which text from jobs stays text.

use std::borrow::Cow;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::PathBuf;

use crate::config::process_variables;
use crate::model::text::printable;
use crate::model::{Verdict, VerdictKind};

pub struct Actions {
    summary: Option<PathBuf>,
}

impl Actions {
    pub fn detect() -> Option<Self> {
        process_variables("GITHUB_ACTIONS").filter(|it| it == "true")?;
        Some(Self { summary: process_variables("GITHUB_STEP_SUMMARY").map(Into::into) })
    }

    /// `text` is the verdict as it is printed. The runner reads commands from both outputs.
    pub fn report(&self, verdict: &Verdict, text: &str, is_stdout_taken: bool) -> io::Result<()> {
        if let Some(line) = annotation(verdict) {
            _ = match is_stdout_taken {
                true => writeln!(io::stderr(), "{line}"),
                false => writeln!(io::stdout(), "{line}"),
            };
        }
        let Some(path) = &self.summary else { return Ok(()) };
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        file.write_all(summary(verdict, text).as_bytes())
    }
}

/// No line begins with text from a job, so none can begin with `::`. But the runner obeys the older
/// form of a command anywhere in a line.
pub fn inert(text: &str, is_json: bool) -> Cow<'_, str> {
    text.replace("##[", if is_json { r"##\u005b" } else { "## [" }).into()
}

fn annotation(Verdict { reason, summary, .. }: &Verdict) -> Option<String> {
    (reason.kind() != VerdictKind::Succeeded).then_some(())?;
    let message = inert(&printable(summary), false).replace('%', "%25");
    Some(format!("::error title=nomad-watchdog wait ({reason})::{message}"))
}

fn summary(verdict: &Verdict, text: &str) -> String {
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or_default();
    let (fence, reason) = ("`".repeat(longest_run.max(2) + 1), verdict.reason);
    format!("\n### Verdict: {} (`{reason}`)\n\n{fence}text\n{text}{fence}\n", reason.kind())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::VerdictReason;

    const HOSTILE: &str = "a%0A\n::stop-commands::x\r##[error]y ```` <img src=x>";

    #[test]
    fn an_annotation_is_one_command_whatever_a_job_says() {
        assert_eq!(
            annotation(&Verdict::plain(VerdictReason::Crashed, HOSTILE.into())).unwrap(),
            r"::error title=nomad-watchdog wait (crashed)::a%250A\n::stop-commands::x\r## [error]y ```` <img src=x>"
        );
        assert_eq!(annotation(&Verdict::plain(VerdictReason::Deployed, HOSTILE.into())), None);
    }

    #[test]
    fn no_text_can_end_the_summarys_code_block() {
        let written = summary(&Verdict::plain(VerdictReason::Crashed, String::new()), "a\n````\n");
        assert_eq!(written, "\n### Verdict: failed (`crashed`)\n\n`````text\na\n````\n`````\n");
    }

    #[test]
    fn json_is_made_inert_without_changing_its_meaning() {
        let line = serde_json::to_string(HOSTILE).unwrap();
        assert!(!inert(&line, true).contains("##["));
        assert_eq!(serde_json::from_str::<String>(&inert(&line, true)).unwrap(), HOSTILE);
    }
}
