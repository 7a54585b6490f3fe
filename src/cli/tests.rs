use clap::{Command, CommandFactory, Parser};

use super::Cli;

/// Every command and subcommand, each with the words that call it.
fn commands() -> Vec<(String, Command)> {
    let mut all = vec![("nomad-watchdog".to_owned(), Cli::command())];
    let mut position = 0;
    while let Some((words, command)) = all.get(position).cloned() {
        let below = command.get_subcommands();
        all.extend(below.map(|it| (format!("{words} {}", it.get_name()), it.clone())));
        position += 1;
    }
    all
}

#[test]
fn every_help_has_examples_that_are_valid() {
    for (words, mut command) in commands() {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let (_, examples) = help.split_once("Examples:").unwrap_or_default();
        assert!(examples.contains(&words), "`{words} --help` has no example");
        assert!(command.render_long_help().to_string().contains("Examples:"), "{words}");
        for line in examples.lines() {
            let line = shlex::split(line).unwrap();
            for part in line.split(|word| ["|", "<", ">"].contains(&&**word)) {
                let call: Vec<_> = part.iter().skip_while(|it| *it != "nomad-watchdog").collect();
                let error = (!call.is_empty()).then(|| Cli::try_parse_from(&call).err()).flatten();
                assert!(error.is_none(), "{call:?}: {}", error.unwrap());
            }
        }
    }
}

#[test]
fn every_command_that_reports_takes_json() {
    for command in Cli::command().get_subcommands().filter(|it| it.get_name() != "completions") {
        let json = command.get_arguments().find(|it| it.get_long() == Some("json"));
        assert!(json.is_some_and(clap::Arg::is_global_set), "{}", command.get_name());
    }
}
