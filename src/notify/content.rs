//! What people are told of an incident, cut to fit, before any service's own markup.

use super::trim::{commented, trimmed};
use crate::model::text::{printable, truncate};
use crate::model::{Elapsed, Finding, Notification, NotificationKind, Resolution, Severity};

const LONGEST_NAME: usize = 100;
const LONGEST_LINK: usize = 1500;
/// Stands for the lines that did not fit.
const MORE: &str = "…";

/// What a service takes.
pub struct Format {
    /// For all the text and links, as `size` counts.
    pub room: usize,
    /// For the summary, or one section.
    pub section_room: usize,
    /// What a line takes up, with the markup around it.
    pub size: fn(&str) -> usize,
    /// Changes whatever the service would act on, in the place where it is given text from jobs.
    pub sanitize: fn(&str) -> String,
}

/// The summary, the brief and the sections' text can come from jobs. The rest cannot.
pub struct Content {
    pub tone: Tone,
    pub headline: String,
    pub summary: String,
    /// The news in one line, for a reply to the incident's message.
    pub brief: String,
    pub sections: Vec<Section>,
    /// Each with its label, the status page first.
    pub links: Vec<(&'static str, String)>,
    pub footer: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Open(Severity),
    Recovered,
    /// It has ended, and nobody saw the work run again.
    Ended,
}

pub struct Section {
    pub kind: SectionKind,
    /// Where an attachment is from.
    pub caption: Option<String>,
    /// Never empty. A step is a comment and its command, on two lines.
    pub items: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SectionKind {
    Acknowledgement,
    Evidence,
    Attachment,
    Steps,
    Meta,
}

/// Whether it should get someone's attention, and not only bring a message up to date.
pub fn is_loud(notification: &Notification) -> bool {
    let Notification { kind, finding, is_worse, .. } = notification;
    let is_due = matches!(kind, NotificationKind::Opened | NotificationKind::Reminder)
        || notification.ends_acknowledgement();
    finding.is_firing() && finding.acknowledged_by.is_none() && (is_due || *is_worse)
}

impl Content {
    pub fn new(notification: &Notification, format: &Format) -> Self {
        let mut finding = trimmed(&notification.finding);
        let former =
            notification.superseded.iter().rev().find_map(|it| it.acknowledged_by.as_deref());
        if let Some(name) = former.filter(|_| notification.ends_acknowledgement()) {
            let why = if notification.is_worse { "it has got worse, and " } else { "it " };
            finding.evidence.insert(
                0,
                format!("{why}is no longer acknowledged by {}", truncate(name, LONGEST_NAME)),
            );
        }
        let tone = match finding.resolution {
            None => Tone::Open(finding.severity),
            Some(Resolution::Recovered) => Tone::Recovered,
            Some(_) => Tone::Ended,
        };
        let headline = headline(notification.kind, tone, &finding);
        let when = match finding.resolved_at {
            Some(at) => format!("ended at {at}, after {}", Elapsed(at.since(finding.started_at))),
            None => format!("since {}", finding.started_at),
        };
        let footer = format!("cluster {} · {when} · {}", printable(&finding.cluster), finding.id);
        let page = finding.page_url.clone().map(|url| ("Open the incident", url));
        let mut links = Vec::from_iter(page);
        links.push(("Open in Nomad", finding.url.clone()));
        links.retain(|(_, url)| (1..=LONGEST_LINK).contains(&url.len()));

        let fixed = links.iter().map(|(_, url)| url).chain([&headline, &footer]);
        let room = format.room.saturating_sub(fixed.map(|it| (format.size)(it)).sum());
        let line = |text: &str| format.cut(&format.clean(text), format.section_room.min(room / 2));
        let summary = line(&finding.summary);
        let brief = acknowledgement(&finding)
            .filter(|_| notification.kind == NotificationKind::Acknowledged)
            .map_or_else(|| summary.clone(), |it| line(&format!("{}{it}", subject(&finding))));
        let sections = if finding.is_firing() { sections(&finding, format) } else { Vec::new() };
        let sections = format.share(sections, room.saturating_sub((format.size)(&summary)));
        Self { tone, headline, summary, brief, sections, links, footer }
    }
}

fn headline(kind: NotificationKind, tone: Tone, finding: &Finding) -> String {
    let ending = match finding.resolution {
        Some(_) if tone == Tone::Ended && &*finding.rule == "digest" => "Closed",
        resolution => resolution.map_or("", Resolution::title),
    };
    let (mark, state) = match tone {
        Tone::Recovered => ("✅", ending),
        Tone::Ended => ("⚪", ending),
        Tone::Open(Severity::Critical) => ("🔴", "Critical"),
        Tone::Open(Severity::Warning) => ("🟠", "Warning"),
        Tone::Open(Severity::Info) => ("🔵", "Info"),
    };
    let note = match kind {
        _ if finding.is_firing() && finding.acknowledged_by.is_some() => ", acknowledged",
        NotificationKind::Reminder => ", still open",
        _ => "",
    };
    format!("{mark} {state}{note} · {}", finding.label())
}

/// `shop: `, for a line that would not otherwise say what it is about.
fn subject(finding: &Finding) -> String {
    let name = finding.job.as_ref().or(finding.node.as_ref());
    name.map(|it| format!("{}: ", truncate(it, LONGEST_NAME))).unwrap_or_default()
}

fn acknowledgement(finding: &Finding) -> Option<String> {
    let by = finding.acknowledged_by.as_ref()?;
    Some(match finding.acknowledged_comment.as_deref().filter(|it| !it.is_empty()) {
        Some(comment) => format!("{by} has taken this on: {comment}"),
        None => format!("{by} has taken this on"),
    })
}

fn sections(finding: &Finding, format: &Format) -> Vec<Section> {
    let section = |kind, lines: Vec<String>| Section {
        kind,
        caption: None,
        items: lines.iter().map(|line| format.clean(line)).collect(),
    };
    let mut sections = vec![
        section(SectionKind::Acknowledgement, Vec::from_iter(acknowledgement(finding))),
        section(
            SectionKind::Evidence,
            finding.evidence.iter().map(|it| format!("• {it}")).collect(),
        ),
    ];
    sections.extend(finding.attachments.iter().map(|it| Section {
        caption: Some(format.clean(&it.title)),
        ..section(SectionKind::Attachment, it.text.lines().map(Into::into).collect())
    }));
    // A changed command could do something else, and so could those after it without it.
    let steps = finding.steps.0.iter().take_while(|it| format.clean(&it.command) == it.command);
    let steps = steps.map(|step| (format.sanitize)(&commented(step))).collect();
    sections.push(Section { kind: SectionKind::Steps, caption: None, items: steps });
    let meta = finding.meta.iter().map(|(key, value)| format!("{key}: {value}"));
    sections.push(section(SectionKind::Meta, meta.collect()));
    sections.retain(|section| !section.items.is_empty());
    sections
}

impl Section {
    pub fn title(&self) -> &'static str {
        match self.kind {
            SectionKind::Acknowledgement => "Acknowledged",
            SectionKind::Evidence => "Evidence",
            SectionKind::Attachment => "Output",
            SectionKind::Steps => "Next steps",
            SectionKind::Meta => "Job meta",
        }
    }

    /// The caption, and then the items.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.caption.iter().chain(&self.items).flat_map(|item| item.split('\n'))
    }

    pub fn text(&self) -> String {
        Vec::from_iter(self.lines()).join("\n")
    }
}

impl Format {
    fn clean(&self, line: &str) -> String {
        (self.sanitize)(&printable(line))
    }

    fn size_of(&self, item: &str) -> usize {
        item.split('\n').map(self.size).sum()
    }

    fn cut(&self, line: &str, room: usize) -> String {
        let lengths = Vec::from_iter(1..=line.chars().count());
        let fitting = lengths.partition_point(|&it| (self.size)(&truncate(line, it)) <= room);
        truncate(line, fitting).into_owned()
    }

    /// Each section gets an equal part of the room, and what a short one leaves goes to the others.
    fn share(&self, mut sections: Vec<Section>, mut room: usize) -> Vec<Section> {
        let size = |section: &Section| section.lines().map(self.size).sum::<usize>();
        let mut by_size = Vec::from_iter(&mut sections);
        by_size.sort_by_cached_key(|section| size(section));
        for (left, section) in (1..=by_size.len()).rev().zip(by_size) {
            let part = (room / left).min(self.section_room);
            if size(section) > part {
                self.shorten(section, part);
            }
            room = room.saturating_sub(size(section));
        }
        sections.retain(|section| !section.items.is_empty());
        sections
    }

    fn shorten(&self, section: &mut Section, room: usize) {
        section.caption = section.caption.as_ref().map(|it| self.cut(it, room / 3));
        let taken = section.caption.as_deref().map_or(0, self.size) + (self.size)(MORE);
        let mut room = room.saturating_sub(taken);
        // The cause is at the end of a log.
        let is_from_end = section.kind == SectionKind::Attachment;
        let mut items = std::mem::take(&mut section.items);
        if is_from_end {
            items.reverse();
        }
        let (kept, is_whole_only) = (&mut section.items, section.kind == SectionKind::Steps);
        for item in &items {
            let Some(rest) = room.checked_sub(self.size_of(item)) else {
                if kept.is_empty() && !is_whole_only && room >= (self.size)(MORE) {
                    kept.push(self.cut(item, room));
                }
                break;
            };
            room = rest;
            kept.push(item.clone());
        }
        if (1..items.len()).contains(&kept.len()) && !is_whole_only {
            kept.push(MORE.into());
        }
        if is_from_end {
            kept.reverse();
        }
    }
}

/// For a block of code in Markdown, which a backtick could end. A look-alike stands for each.
pub fn without_backticks(text: &str) -> String {
    text.replace('`', "ˋ")
}
