//! A form, and ways to take one apart that say what was wanted when it is something else.

use crate::{Diagnostic, Scalar, Span, Word, number};

#[derive(Clone, Debug)]
pub struct Form {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Kind {
    List(Vec<Form>),
    Symbol(Box<str>),
    /// Without its colon.
    Keyword(Box<str>),
    /// A number or truth value as it was written.
    Literal(Box<str>),
    String(Box<str>),
}

impl Form {
    pub fn as_list(&self) -> Option<&[Form]> {
        if let Kind::List(items) = &self.kind { Some(items) } else { None }
    }

    pub fn as_symbol(&self) -> Option<&str> {
        if let Kind::Symbol(name) = &self.kind { Some(name) } else { None }
    }

    pub fn as_keyword(&self) -> Option<&str> {
        if let Kind::Keyword(name) = &self.kind { Some(name) } else { None }
    }

    pub fn as_literal(&self) -> Option<&str> {
        if let Kind::Literal(text) = &self.kind { Some(text) } else { None }
    }

    pub fn as_string(&self) -> Option<&str> {
        if let Kind::String(text) = &self.kind { Some(text) } else { None }
    }

    /// The symbol that a list starts with.
    pub fn head(&self) -> Option<&str> {
        self.as_list()?.first()?.as_symbol()
    }

    /// A list's items, or an atom as the only one.
    pub fn items(&self) -> &[Form] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    /// A list's items after the first.
    pub fn tail(&self) -> &[Form] {
        self.as_list().and_then(|items| items.get(1..)).unwrap_or_default()
    }

    /// Where a list's first item is, or an atom itself.
    pub fn head_span(&self) -> Span {
        self.as_list().and_then(<[Form]>::first).map_or(self.span, |head| head.span)
    }

    /// The error for finding this form in the place of `wanted`.
    pub fn unwanted(&self, wanted: &str) -> Diagnostic {
        let found = match &self.kind {
            Kind::List(items) if items.is_empty() => "`()`".to_owned(),
            Kind::List(_) => self.head().map_or("a list".to_owned(), |head| format!("`({head} ...)`")),
            Kind::Symbol(text) | Kind::Literal(text) => format!("`{text}`"),
            Kind::Keyword(name) => format!("`:{name}`"),
            Kind::String(_) => "a string".to_owned(),
        };
        Diagnostic::at(self.span, format!("found {found}, wanted {wanted}"))
    }

    pub fn list(&self, wanted: &str) -> Result<&[Form], Diagnostic> {
        self.as_list().ok_or_else(|| self.unwanted(wanted))
    }

    pub fn symbol(&self, wanted: &str) -> Result<&str, Diagnostic> {
        self.as_symbol().ok_or_else(|| self.unwanted(wanted))
    }

    pub fn string(&self, wanted: &str) -> Result<&str, Diagnostic> {
        self.as_string().ok_or_else(|| self.unwanted(wanted))
    }

    /// The bits of a literal of type `ty`.
    pub fn scalar(&self, ty: Scalar) -> Result<u64, Diagnostic> {
        let text = self.as_literal().ok_or_else(|| self.unwanted(&number::a(ty)))?;
        number::parse(text, ty).map_err(|problem| Diagnostic::at(self.span, problem))
    }

    pub fn u32(&self) -> Result<u32, Diagnostic> {
        Ok(self.scalar(Scalar::U32)? as u32)
    }

    /// One of the words of `W`.
    pub fn word<W: Word>(&self, wanted: &str) -> Result<W, Diagnostic> {
        // A word such as `2d` looks like a number.
        let written = self.as_symbol().or(self.as_literal()).unwrap_or_default();
        W::from_word(written).ok_or_else(|| self.unwanted(wanted).choices(written, W::words()))
    }
}

/// The items of a list after its head, sorted into positional ones and `:keyword` options.
pub struct Args<'f> {
    form: &'f Form,
    usage: String,
    positional: std::vec::IntoIter<&'f Form>,
    options: Vec<(&'f str, &'f Form)>,
}

impl<'f> Args<'f> {
    /// `usage` shows how the form is written, and is also what declares its options: in it, `:at N` takes
    /// a value and `[:read-only]` is a flag.
    pub fn new(form: &'f Form, usage: &str) -> Result<Self, Diagnostic> {
        Self::within(form, form.tail(), usage)
    }

    /// The same for some of a form's items.
    pub fn within(form: &'f Form, items: &'f [Form], usage: &str) -> Result<Self, Diagnostic> {
        Self::among(form, items, usage, |_| false)
    }

    /// The same, where a keyword that is no option is positional if it `is_value`.
    pub fn among(
        form: &'f Form,
        items: &'f [Form],
        usage: &str,
        is_value: impl Fn(&str) -> bool,
    ) -> Result<Self, Diagnostic> {
        let declared = || usage.split([' ', '[']).filter(|word| word.starts_with(':'));
        let option = |name: &str| declared().find(|word| word[1..].trim_end_matches([']', ')']) == name);
        let mut positional = Vec::new();
        let mut options: Vec<(&str, &Form)> = Vec::new();
        let mut items = items.iter();
        while let Some(item) = items.next() {
            let Some(name) = item.as_keyword().filter(|name| option(name).is_some() || !is_value(name))
            else {
                positional.push(item);
                continue;
            };
            let problem = |what: &str| Diagnostic::at(item.span, format!("the option `:{name}` {what}"));
            let Some(word) = option(name) else {
                let known = declared().map(|word| word.trim_end_matches([']', ')']));
                return Err(problem("is not known here")
                    .suggest(name, known)
                    .note(format!("write `{usage}`")));
            };
            if options.iter().any(|&(given, _)| given == name) {
                return Err(problem("is given twice"));
            }
            let value = if word.ends_with([']', ')']) { Some(item) } else { items.next() };
            options.push((
                name,
                value.ok_or_else(|| problem("needs a value").note(format!("write `{usage}`")))?,
            ));
        }
        Ok(Self { form, usage: usage.to_owned(), positional: positional.into_iter(), options })
    }

    pub fn next(&mut self, wanted: &str) -> Result<&'f Form, Diagnostic> {
        self.optional().ok_or_else(|| {
            let head = self.form.head().unwrap_or_default();
            Diagnostic::at(self.form.span, format!("this `{head}` lacks {wanted}"))
                .note(format!("write `{}`", self.usage))
        })
    }

    pub fn symbol(&mut self, wanted: &str) -> Result<&'f str, Diagnostic> {
        self.next(wanted)?.symbol(wanted)
    }

    pub fn peek(&self) -> Option<&'f Form> {
        self.positional.as_slice().first().copied()
    }

    pub fn optional(&mut self) -> Option<&'f Form> {
        self.positional.next()
    }

    pub fn rest(&mut self) -> Vec<&'f Form> {
        self.positional.by_ref().collect()
    }

    /// Fails if any positional item is left.
    pub fn end(&mut self) -> Result<(), Diagnostic> {
        match self.optional() {
            Some(extra) => Err(extra.unwanted("nothing more").note(format!("write `{}`", self.usage))),
            None => Ok(()),
        }
    }

    pub fn option(&self, name: &str) -> Option<&'f Form> {
        self.options.iter().find(|&&(given, _)| given == name).map(|&(_, value)| value)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.option(name).is_some()
    }

    pub fn u32(&self, name: &str) -> Result<Option<u32>, Diagnostic> {
        self.option(name).map(Form::u32).transpose()
    }

    pub fn word<W: Word>(&self, name: &str) -> Result<Option<W>, Diagnostic> {
        self.option(name).map(|form| form.word(&format!("a value for `:{name}`"))).transpose()
    }
}
