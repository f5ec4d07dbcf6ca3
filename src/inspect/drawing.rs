//! Text with colours.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};
use sxir_grammar::printable;

/// The styles that there are, by what they are for.
pub struct Ink;

impl Ink {
    pub const PLAIN: Style = Style::new();
    pub const FAINT: Style = Style::new().dimmed();
    pub const STRONG: Style = Style::new().bold();
    pub const GOOD: Style = AnsiColor::Green.on_default();
    pub const POOR: Style = AnsiColor::Yellow.on_default();
    pub const BAD: Style = AnsiColor::Red.on_default();
    pub const CODE: Style = AnsiColor::Cyan.on_default();
}

/// As a [`Display`] it is only its text.
#[derive(Clone, Debug, Default)]
pub struct Drawing(Vec<(Style, String)>);

impl Drawing {
    pub fn add(&mut self, style: Style, text: impl Display) -> &mut Self {
        match self.0.last_mut() {
            Some((last, so_far)) if *last == style => *so_far += &text.to_string(),
            _ => self.0.push((style, text.to_string())),
        }
        self
    }

    pub fn plain(&mut self, text: impl Display) -> &mut Self {
        self.add(Ink::PLAIN, text)
    }

    pub fn append(&mut self, other: Self) -> &mut Self {
        self.0.extend(other.0);
        self
    }

    /// A unified diff of two texts.
    pub fn diff(before: &str, after: &str) -> Self {
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .diff_lines(before, after);
        let mut drawing = Self::default();
        for line in diff.unified_diff().context_radius(2).to_string().lines() {
            let style = match line.as_bytes().first() {
                Some(b'+') => Ink::GOOD,
                Some(b'-') => Ink::BAD,
                Some(b'@') => Ink::FAINT,
                _ => Ink::PLAIN,
            };
            drawing.add(style, line).plain('\n');
        }
        drawing
    }

    /// For a terminal. The only codes in it are those of its styles.
    pub fn coloured(&self) -> String {
        self.0.iter().map(|(style, text)| format!("{style}{}{style:#}", printable(text))).collect()
    }
}

impl From<String> for Drawing {
    fn from(text: String) -> Self {
        Self(vec![(Ink::PLAIN, text)])
    }
}

impl Display for Drawing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(_, text)| f.write_str(text))
    }
}
