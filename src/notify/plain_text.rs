//! Messages for a service that has no place in which text is left alone.

use super::content::{Content, SectionKind, without_backticks};

/// For the titles and blank lines that [`body`] adds, beyond what [`size`] counts.
pub const TITLES: usize = 200;

pub fn size(line: &str) -> usize {
    "│ \n".len() + line.len()
}

/// All but the headline. No line after the first starts with text from a job.
pub fn body(content: &Content) -> String {
    let mut paragraphs = vec![content.summary.clone()];
    for section in &content.sections {
        let mut lines = vec![format!("{}:", section.title())];
        lines.extend(section.lines().map(|line| match section.kind {
            SectionKind::Evidence => line.to_owned(),
            SectionKind::Attachment => format!("│ {line}"),
            SectionKind::Steps => {
                line.strip_prefix("# ").map_or_else(|| format!("  {line}"), |it| format!("• {it}"))
            }
            SectionKind::Acknowledgement | SectionKind::Meta => format!("• {line}"),
        }));
        paragraphs.push(lines.join("\n"));
    }
    let links = content.links.iter().map(|(label, url)| format!("{label}: {url}\n"));
    paragraphs.push(links.collect::<String>() + &content.footer);
    paragraphs.join("\n\n")
}

/// Apps make a link of any URL in plain text, so it is written as in `https[:]//example[.]com`.
pub fn without_links(text: &str) -> String {
    let word = |word: &str| {
        let lower = word.to_ascii_lowercase();
        let Some(start) = lower.find("://").into_iter().chain(lower.find("www.")).min() else {
            return word.to_owned();
        };
        let (before, url) = word.split_at(start);
        format!("{before}{}", url.replace("://", "[:]//").replace('.', "[.]"))
    };
    text.split_inclusive(char::is_whitespace).map(word).collect()
}

/// For a chat whose markup is not known: look-alikes stand for what formats or mentions in any.
pub fn without_markup(text: &str) -> String {
    let characters = Vec::from_iter(without_backticks(&without_links(text)).chars());
    let is_in_word = |at: usize| {
        let neighbours = [at.wrapping_sub(1), at + 1].map(|at| characters.get(at));
        neighbours.iter().all(|it| it.is_some_and(char::is_ascii_alphanumeric))
    };
    let replaced = characters.iter().enumerate().map(|(at, &character)| match character {
        '<' => '‹',
        '@' => '＠',
        // Mattermost reads `&#64;` and `&commat;` as `@`.
        '&' if characters.get(at + 1).is_some_and(|it| *it == '#' || it.is_alphabetic()) => '＆',
        '*' => '∗',
        '~' => '∼',
        '_' if !is_in_word(at) => 'ˍ',
        '(' if characters.get(at.wrapping_sub(1)) == Some(&']') => '（',
        other => other,
    });
    replaced.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_urls_lose_their_dots() {
        assert_eq!(
            without_links("shop.web: GET https://a.example/x.txt or WWW.b.example. Done."),
            "shop.web: GET https[:]//a[.]example/x[.]txt or WWW[.]b[.]example[.] Done."
        );
    }

    #[test]
    fn markup_gives_way_to_look_alikes_and_names_stay() {
        assert_eq!(
            without_markup("<users/all> @here *a* _b_ [c](d)"),
            "‹users/all> ＠here ∗a∗ ˍbˍ [c]（d)"
        );
        assert_eq!(without_markup("&#64;all &commat;all a && b"), "＆#64;all ＆commat;all a && b");
        assert_eq!(without_markup("my_job.web (2 of 3)"), "my_job.web (2 of 3)");
    }
}
