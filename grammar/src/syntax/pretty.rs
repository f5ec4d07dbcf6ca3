//! Lays s-expressions out in lines. The printer and the formatter share it, so they agree.

use super::{Form, Kind};

const WIDTH: usize = 100;

#[derive(Clone, Debug)]
pub enum Doc {
    Atom(String),
    List {
        items: Vec<Doc>,
        /// Its length on one line, unless it may not be on one.
        flat: Option<usize>,
    },
    Comment {
        text: String,
        /// Whether it follows code on its line.
        trailing: bool,
    },
    BlankLine,
}

/// How a list with some head is broken into lines.
struct Style {
    /// Items after the head that stay on its line, not counting options.
    header: usize,
    /// The most items after those, and the most columns, with which it may still be one line.
    statements: usize,
    inline: usize,
}

fn style(items: &[Doc]) -> Option<Style> {
    let has_type = || items.get(3).is_some_and(Doc::looks_like_type) && items.len() > 4;
    let (header, statements, inline) = match items.first()?.atom()? {
        "module" | "kernel" | "shader" | "switch" => (1, 0, WIDTH),
        "func" => (if has_type() { 3 } else { 2 }, 0, WIDTH),
        "loop" => (2, 0, WIDTH),
        "cond" => (0, 0, WIDTH),
        "when" | "unless" | "while" | "for" | "block" | "case" => (1, 1, 60),
        "else" | "do" => (0, 1, 60),
        "if" | "let" | "struct" => (1, usize::MAX, WIDTH),
        _ => return None,
    };
    Some(Style { header, statements, inline })
}

/// The options that take no value, and that a body may follow.
const HEADER_FLAGS: [&str; 1] = [":robust"];

/// How many items make up the head, the header and the options among and after them.
fn header_end(items: &[Doc], mut header: usize) -> usize {
    let mut end = 1;
    while let Some(item) = items.get(end).filter(|item| item.is_code()) {
        match item.is_keyword() {
            true if item.atom().is_some_and(|word| HEADER_FLAGS.contains(&word)) => end += 1,
            true => end += 1 + usize::from(items.get(end + 1).is_some_and(Doc::is_code)),
            false if header == 0 => break,
            false => (end, header) = (end + 1, header - 1),
        }
    }
    end
}

impl Doc {
    pub fn word(word: impl ToString) -> Self {
        Self::Atom(word.to_string())
    }

    /// Text in double quotes. It must be on one line.
    pub fn string(text: &str) -> Self {
        Self::Atom(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
    }

    pub fn list(items: Vec<Doc>) -> Self {
        let widths = items.iter().map(|item| item.flat().map(|width| width + 1)).sum::<Option<usize>>();
        let may_be_flat = |&width: &usize| {
            style(&items).is_none_or(|style| {
                width <= style.inline && items.len() - header_end(&items, style.header) <= style.statements
            })
        };
        Self::List { flat: widths.map(|width| width.max(1) + 1).filter(may_be_flat), items }
    }

    /// A list that starts with the word `head`.
    pub fn form(head: impl ToString, rest: impl IntoIterator<Item = Doc>) -> Self {
        Self::list(std::iter::once(Self::word(head)).chain(rest).collect())
    }

    pub fn head(&self) -> Option<&str> {
        if let Self::List { items, .. } = self { items.first()?.atom() } else { None }
    }

    /// The items after its head if that is `head`, and otherwise just itself.
    pub fn spliced(self, head: &str) -> Vec<Doc> {
        match (self.head() == Some(head), self) {
            (true, Self::List { items, .. }) => items.into_iter().skip(1).collect(),
            (_, other) => vec![other],
        }
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::List { items, .. } => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Atom(_) | Self::Comment { .. } | Self::BlankLine => 0,
        }
    }

    fn flat(&self) -> Option<usize> {
        match self {
            Self::Atom(text) => Some(text.chars().count()),
            Self::List { flat, .. } => *flat,
            Self::Comment { .. } | Self::BlankLine => None,
        }
    }

    fn atom(&self) -> Option<&str> {
        if let Self::Atom(text) = self { Some(text) } else { None }
    }

    pub fn is_code(&self) -> bool {
        matches!(self, Self::Atom(_) | Self::List { .. })
    }

    fn is_keyword(&self) -> bool {
        self.atom().is_some_and(|text| text.starts_with(':'))
    }

    fn looks_like_type(&self) -> bool {
        match self {
            Self::List { items, .. } => {
                matches!(items.first().and_then(Self::atom), Some("vec" | "mat" | "array" | "values"))
            }
            _ => self.is_code(),
        }
    }

    /// Whether it is an atom or a short list of atoms, and so may share a line with others like it.
    fn is_small(&self) -> bool {
        match self {
            Self::List { items, flat } => {
                let is_number = |item: &Doc| item.atom().is_some_and(crate::number::is_literal);
                flat.is_some_and(|width| width < WIDTH / 2) && items.iter().all(is_number)
            }
            _ => self.is_code(),
        }
    }

    /// On one line, however long.
    pub fn one_line(&self) -> String {
        match self {
            Self::Atom(text) | Self::Comment { text, .. } => text.clone(),
            Self::List { items, .. } => {
                format!("({})", items.iter().map(Self::one_line).collect::<Vec<_>>().join(" "))
            }
            Self::BlankLine => String::new(),
        }
    }

    /// A whole text: each item starts a line, and the last line is ended.
    pub fn render(items: &[Doc]) -> String {
        let mut page = Page::default();
        for item in items {
            page.next_line(item, 0);
        }
        if !page.text.is_empty() {
            page.text.push('\n');
        }
        page.text
    }
}

impl From<&Form> for Doc {
    fn from(form: &Form) -> Self {
        match &form.kind {
            Kind::List(items) => Self::list(items.iter().map(Self::from).collect()),
            Kind::Symbol(text) | Kind::Literal(text) => Self::word(text),
            Kind::Keyword(name) => Self::word(format!(":{name}")),
            Kind::String(text) => Self::string(text),
        }
    }
}

#[derive(Default)]
struct Page {
    text: String,
    column: usize,
    in_comment: bool,
}

impl Page {
    fn put(&mut self, text: &str) {
        self.text.push_str(text);
        self.column += text.chars().count();
    }

    fn new_line(&mut self, indent: usize) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.text.extend(std::iter::repeat_n(' ', indent));
        (self.column, self.in_comment) = (indent, false);
    }

    fn fits(&self, item: &Doc) -> bool {
        !self.in_comment && item.flat().is_some_and(|width| self.column + 1 + width <= WIDTH)
    }

    fn same_line(&mut self, item: &Doc) {
        self.put(" ");
        self.write(item);
    }

    fn next_line(&mut self, item: &Doc, indent: usize) {
        match item {
            Doc::Comment { trailing: true, .. } => self.same_line(item),
            Doc::BlankLine => self.new_line(0),
            _ => {
                self.new_line(indent);
                self.write(item);
            }
        }
    }

    fn write(&mut self, doc: &Doc) {
        match doc {
            Doc::List { items, flat } if flat.is_none_or(|width| self.column + width > WIDTH) => {
                self.broken(items)
            }
            _ => {
                self.put(&doc.one_line());
                self.in_comment = matches!(doc, Doc::Comment { .. });
            }
        }
    }

    fn broken(&mut self, items: &[Doc]) {
        let start = self.column;
        self.put("(");
        let Some(first) = items.first() else { return self.put(")") };
        self.write(first);
        let has_head = first.atom().is_some_and(|head| !crate::number::is_literal(head));
        let indent = start + if has_head { 2 } else { 1 };
        if let Some(style) = style(items) {
            let (header, body) = items.split_at(header_end(items, style.header));
            header[1..].iter().for_each(|item| self.same_line(item));
            body.iter().for_each(|item| self.next_line(item, indent));
        } else {
            // Small items fill lines, and an option stays with its value. Anything else has a line to itself.
            for pair in items.windows(2) {
                let (before, item) = (&pair[0], &pair[1]);
                let joins =
                    before.is_small() && (item.is_small() && !item.is_keyword() || before.is_keyword());
                let leads = item.is_keyword() && before.is_small();
                if (joins || leads) && self.fits(item) {
                    self.same_line(item)
                } else {
                    self.next_line(item, indent)
                }
            }
        }
        if self.in_comment {
            self.new_line(indent);
        }
        self.put(")");
    }
}
