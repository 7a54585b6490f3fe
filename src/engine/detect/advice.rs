//! Commands to run next and links into the Nomad UI, safe whatever a job is called.

use std::borrow::Cow;
use std::fmt::Display;

use crate::model::text::{printable, url_segment};
use crate::model::{Id, JobKey, Step};

const USUAL_LENGTH: usize = 96;

/// `nomad SUBCOMMAND -namespace=… ARGUMENTS`, ready to paste into a shell.
fn command(subcommand: &str, job: &JobKey, arguments: &[&dyn Display]) -> String {
    let mut line = String::with_capacity(USUAL_LENGTH);
    line.extend(["nomad ", subcommand]);
    if &*job.namespace != "default" {
        line.extend([" -namespace=", &quoted(&job.namespace)]);
    }
    for (position, argument) in arguments.iter().map(ToString::to_string).enumerate() {
        // Nomad reads flags only up to the first argument.
        if position == 0 && argument.starts_with('-') {
            line += " --";
        }
        line.extend([" ", &quoted(&argument)]);
    }
    line
}

pub fn look(subcommand: &str, job: &JobKey, arguments: &[&dyn Display]) -> Step {
    Step::look(command(subcommand, job, arguments))
}

/// Without `-detach` Nomad would follow the deployment, perhaps for ever, and hold up the next step.
pub fn mend(subcommand: &str, job: &JobKey, arguments: &[&dyn Display], effect: &str) -> Step {
    Step::mend(command(&format!("{subcommand} -detach"), job, arguments), effect)
}

pub fn look_at_node(node: &Id) -> Step {
    Step::look(node_command("status", node))
}

pub fn node_command(subcommand: &str, node: &Id) -> String {
    format!("nomad node {subcommand} {}", quoted(&node.to_string()))
}

fn quoted(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return word.into();
    }
    // Control characters act on a terminal even between quotes, as soon as they are pasted.
    let word = printable(word);
    shlex::try_quote(&word).unwrap_or_default().into_owned().into()
}

pub fn job_page(job: &JobKey, tab: &str) -> String {
    format!("jobs/{}@{}/{tab}", url_segment(&job.id), url_segment(&job.namespace))
}

pub fn allocation_page(id: &Id) -> String {
    format!("allocations/{}", url_segment(&id.to_string()))
}

pub fn node_page(id: &Id) -> String {
    format!("clients/{}", url_segment(&id.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_name_stays_one_argument() {
        for name in ["$(reboot)", "a;b", "it's", "`id`", "-force", "a|b>c"] {
            let job = JobKey::new("team", name);
            let words = shlex::split(&command("job status", &job, &[&job.id])).unwrap();
            assert_eq!(words.last().unwrap(), name);
            assert_eq!(words[..4], ["nomad", "job", "status", "-namespace=team"]);
            assert_eq!(words.contains(&"--".to_owned()), name.starts_with('-'));
        }
    }

    #[test]
    fn a_job_name_stays_one_path_segment() {
        let page = job_page(&JobKey::new("default", "../a?b#<c>@d"), "deployments");
        assert_eq!(page, "jobs/..%2Fa%3Fb%23%3Cc%3E%40d@default/deployments");
    }
}
