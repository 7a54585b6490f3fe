//! The descendants of a child process.
//!
//! Nomad's executors and tasks leave the agent's process group and outlive it by design, so
//! they have to be noted while it is still their ancestor.

use std::process::Command;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

#[derive(Debug, Default)]
pub struct ProcessTree {
    members: Vec<Entry>,
}

#[derive(Clone, Debug)]
struct Entry {
    id: Pid,
    parent: Pid,
    /// Tells a member from a later process that was given the same ID.
    started: String,
}

impl ProcessTree {
    /// Notes what now descends from `root` or from a process noted earlier.
    pub fn note_descendants_of(&mut self, root: Pid) {
        self.refresh(Some(root));
    }

    pub fn survivors(&mut self) -> Vec<Pid> {
        self.refresh(None);
        self.members.iter().map(|member| member.id).collect()
    }

    pub fn kill(&mut self) {
        for id in self.survivors() {
            let _ = kill(id, Signal::SIGKILL);
        }
    }

    fn refresh(&mut self, root: Option<Pid>) {
        let (mut members, mut others): (Vec<_>, Vec<_>) =
            running_processes().into_iter().partition(|process| {
                Some(process.parent) == root
                    || self
                        .members
                        .iter()
                        .any(|member| member.id == process.id && member.started == process.started)
            });
        let mut next = 0;
        while let Some(parent) = members.get(next).map(|member| member.id) {
            members.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        self.members = members;
    }
}

fn running_processes() -> Vec<Entry> {
    let listing = Command::new("ps")
        .args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "state=", "-o", "lstart="])
        .output()
        .expect("cannot run ps");
    String::from_utf8_lossy(&listing.stdout).lines().filter_map(parse_unless_zombie).collect()
}

fn parse_unless_zombie(line: &str) -> Option<Entry> {
    let mut words = line.split_whitespace();
    let id = Pid::from_raw(words.next()?.parse().ok()?);
    let parent = Pid::from_raw(words.next()?.parse().ok()?);
    let is_zombie = words.next()?.starts_with('Z');
    (!is_zombie).then(|| Entry { id, parent, started: words.collect() })
}
