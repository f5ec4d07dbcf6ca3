//! The words of an Amber script. A command ends with its line, unless a backslash carries it on.

use sxir_grammar::syntax::{Form, Kind};
use sxir_grammar::{Diagnostic, Scalar, Span, number};

#[derive(Clone, Copy)]
pub(super) struct Token<'t> {
    pub text: &'t str,
    pub span: Span,
}

#[derive(Clone)]
pub(super) struct Tokens<'t> {
    text: &'t str,
    /// What is still to be read.
    rest: Span,
    last: Span,
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str, rest: Span) -> Self {
        Self { text, rest, last: Span { end: rest.start, ..rest } }
    }

    fn remaining(&self) -> &'t str {
        &self.text[self.rest.range()]
    }

    fn take(&mut self, bytes: usize) -> Span {
        let start = self.rest.start;
        self.rest.start += bytes as u32;
        Span { start, end: self.rest.start, ..self.rest }
    }

    fn take_line(&mut self) -> Span {
        self.take(self.remaining().find('\n').map_or(self.remaining().len(), |end| end + 1))
    }

    /// The next word of the command.
    pub fn optional(&mut self) -> Option<Token<'t>> {
        let is_gap = |c: char| c.is_whitespace() || c == ',';
        loop {
            let rest = self.remaining().trim_start_matches(|c| is_gap(c) && c != '\n');
            self.take(self.remaining().len() - rest.len());
            let word = rest.split(|c| is_gap(c) || c == '#' || c == '\\').next().unwrap_or_default();
            if rest.starts_with('\\') {
                self.take_line();
            } else if word.is_empty() {
                return None;
            } else {
                self.last = self.take(word.len());
                return Some(Token { text: word, span: self.last });
            }
        }
    }

    /// The next word, on whichever line it is.
    pub fn anywhere(&mut self) -> Option<Token<'t>> {
        while !self.remaining().is_empty() {
            if let Some(token) = self.optional() {
                return Some(token);
            }
            self.take_line();
        }
        None
    }

    pub fn next(&mut self, wanted: &str) -> Result<Token<'t>, Diagnostic> {
        self.optional().ok_or_else(|| {
            Diagnostic::at(self.last, format!("the line ends here, but {wanted} should follow"))
        })
    }

    /// Takes the next word if it passes `test`.
    pub fn next_if(&mut self, test: impl FnOnce(&str) -> bool) -> Option<Token<'t>> {
        let mut ahead = self.clone();
        ahead.optional().filter(|token| test(token.text)).inspect(|_| *self = ahead)
    }

    pub fn skip(&mut self, word: &str) -> bool {
        self.next_if(|next| next == word).is_some()
    }

    pub fn keyword(&mut self, word: &str) -> Result<(), Diagnostic> {
        let token = self.next(&format!("`{word}`"))?;
        if token.text == word { Ok(()) } else { Err(token.unwanted(&format!("`{word}`"))) }
    }

    pub fn u32(&mut self) -> Result<u32, Diagnostic> {
        self.next("a number")?.u32()
    }

    /// The number after `word`, which must come next.
    pub fn u32_after(&mut self, word: &str) -> Result<u32, Diagnostic> {
        self.keyword(word).and_then(|()| self.u32())
    }

    pub fn rest_of_line(&mut self) -> Vec<Token<'t>> {
        std::iter::from_fn(|| self.optional()).collect()
    }

    pub fn end_line(&mut self) -> Result<(), Diagnostic> {
        self.optional().map_or(Ok(()), |extra| Err(extra.unwanted("the end of the line")))
    }

    /// The next word before an `END`, of the block that `opener` began.
    pub fn in_block(&mut self, opener: Token) -> Result<Option<Token<'t>>, Diagnostic> {
        let token = self
            .anywhere()
            .ok_or_else(|| Diagnostic::at(opener.span, format!("this `{}` has no `END`", opener.text)))?;
        Ok(Some(token).filter(|token| token.text != "END"))
    }

    /// The lines after this one as they are, up to one that `ends` them.
    pub fn raw_lines(&mut self, ends: impl Fn(&str) -> bool) -> Span {
        self.take_line();
        let lines = self.remaining().split_inclusive('\n').take_while(|line| !ends(line.trim()));
        self.take(lines.map(str::len).sum())
    }

    /// From `start` to the last word taken.
    pub fn since(&self, start: Span) -> Span {
        Span { end: self.last.end, ..start }
    }
}

impl Token<'_> {
    pub fn unwanted(&self, wanted: &str) -> Diagnostic {
        Diagnostic::at(
            self.span,
            format!("found `{}`, wanted {wanted}", String::from_iter(self.text.chars().take(80))),
        )
    }

    pub fn integer(&self) -> Option<i128> {
        self.text
            .strip_prefix("0x")
            .map_or_else(|| self.text.parse().ok(), |digits| i128::from_str_radix(digits, 16).ok())
    }

    pub fn u32(&self) -> Result<u32, Diagnostic> {
        self.integer()
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| self.unwanted("a whole number from 0 up"))
    }

    pub fn float(&self) -> Result<f64, Diagnostic> {
        self.text
            .parse()
            .ok()
            .or(self.integer().map(|number| number as f64))
            .ok_or_else(|| self.unwanted("a number"))
    }

    /// A tolerance, and whether it is a percentage.
    pub fn tolerance(&self) -> Result<(f64, bool), Diagnostic> {
        let amount = Token { text: self.text.trim_end_matches('%'), ..*self }.float()?;
        Some((amount, self.text.ends_with('%')))
            .filter(|_| (0.0..f64::INFINITY).contains(&amount))
            .ok_or_else(|| self.unwanted("a tolerance"))
    }

    /// As Amber has it: an integer wraps, and a float is rounded by way of a double.
    pub fn bits(&self, ty: Scalar) -> Result<u64, Diagnostic> {
        if ty.is_float() {
            return self.float().map(|number| number::from_f64(ty, number));
        }
        let whole = self.integer().or(self
            .float()
            .ok()
            .filter(|number| number.fract() == 0.0)
            .map(|number| number as i128));
        whole.map(|number| number as u64 & ty.mask()).ok_or_else(|| self.unwanted("a whole number"))
    }

    pub fn literal(&self, ty: Scalar) -> Result<Form, Diagnostic> {
        self.bits(ty).map(|bits| literal(ty, bits, self.span))
    }

    /// The same as data, for which Amber cuts an f16 short rather than rounding it.
    pub fn datum(&self, ty: Scalar) -> Result<Form, Diagnostic> {
        let bits = self.bits(ty)?;
        let has_grown = ty == Scalar::F16
            && bits & ty.infinity() != ty.infinity()
            && number::to_f64(ty, bits).abs() as f32 > self.float()?.abs() as f32;
        Ok(literal(ty, bits - u64::from(has_grown), self.span))
    }
}

pub(super) fn literal(ty: Scalar, bits: u64, span: Span) -> Form {
    Form { kind: Kind::Literal(number::format(ty, bits).into()), span }
}

/// The form that some text of sxir's own is, with more items at its end, as if it were written at `span`.
pub(super) fn form(text: &str, more: impl IntoIterator<Item = Form>, span: Span) -> Result<Form, Diagnostic> {
    fn place(form: &mut Form, span: Span) {
        form.span = span;
        if let Kind::List(items) = &mut form.kind {
            items.iter_mut().for_each(|item| place(item, span));
        }
    }
    let parsed = sxir_grammar::syntax::parse(text, Default::default());
    let mut form = parsed.map_err(|error| Diagnostic::at(span, error.message))?.forms.remove(0);
    place(&mut form, span);
    if let Kind::List(items) = &mut form.kind {
        items.extend(more);
    }
    Ok(form)
}
