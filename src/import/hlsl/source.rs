//! Rewrites preprocessed HLSL that glslang would misread into HLSL that means the same, and that glslang gets right.
//!
//! These mistakes are made in glslang's parser and constant folder, and leave no trace in the SPIR-V. Every line keeps its
//! number. Where the folder is at fault, a constant `x` becomes `(0, x)`, which glslang does not fold.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::shape_after;
use crate::import::tokens::{Kind, Token, closing_bracket};

/// The file that the rewritten shader includes for the intrinsics that are replaced.
pub(in crate::import) const INTRINSICS_FILE: &str = "sxir-intrinsics.hlsl";

/// The intrinsics that are replaced, each with a definition in which `#` stands for the size of a vector.
const REPLACEMENTS: [(&str, &str); 7] = [
    // glslang's `sign` of a float is a float, and it takes a uint as signed.
    (
        "sign",
        "int# sxir_sign(float# x) { return (int#)sign(x); }
int# sxir_sign(double# x) { return (int#)(x > 0) - (int#)(x < 0); }
int# sxir_sign(int# x) { return sign(x); }
int# sxir_sign(uint# x) { return (int#)(x != 0u); }",
    ),
    // It multiplies by the exponent.
    (
        "lit",
        "float4 sxir_lit(float l, float h, float m) { return float4(1, max(l, 0), min(l, h) < 0 ? 0 : pow(h, m), 1); }",
    ),
    // It passes a float to an instruction that takes an integer.
    ("ldexp", "float# sxir_ldexp(float# x, float# e) { return x * exp2(e); }"),
    // It evaluates the argument of these more than once.
    ("sincos", "void sxir_sincos(float# x, out float# s, out float# c) { s = sin(x); c = cos(x); }"),
    ("f16tof32", "float# sxir_f16tof32(uint# x) { return f16tof32(x); }"),
    ("f32tof16", "uint# sxir_f32tof16(float# x) { return f32tof16(x); }"),
    // It drops this call, so the call becomes `InterlockedCompareExchange`, with this variable for the unwanted result.
    ("InterlockedCompareStore", "static uint sxir_discarded;"),
];

/// The same as `sign` above, for when `half` is a type of its own.
const HALF_SIGN: &str = "int# sxir_sign(half# x) { return (int#)sign(x); }";

/// The intrinsics that glslang folds wrongly when their argument is a constant.
const MISFOLDED: [&str; 5] = ["asint", "asuint", "asfloat", "abs", "fmod"];

pub(in crate::import) struct Rewritten {
    pub shader: String,
    /// The text of [`INTRINSICS_FILE`].
    pub intrinsics: String,
}

pub(in crate::import) fn rewrite_for_glslang(
    text: &str,
    tokens: &[Token],
    has_16bit_types: bool,
) -> Rewritten {
    let tokens = Vec::from_iter(tokens.iter().copied().filter(|token| token.kind != Kind::Directive));
    let has_doubles = tokens.iter().any(|token| shape_after("double", token.text).is_some());
    let mut rewriter = Rewriter { tokens: &tokens, has_doubles, ..Rewriter::default() };
    for (index, token) in tokens.iter().enumerate() {
        rewriter.track_declarations(index);
        if let Some(name) = narrow_type(token.text) {
            rewriter.replace(index, name);
            continue;
        }
        match token.kind {
            Kind::Word if rewriter.text(index + 1) == "(" => rewriter.call(index),
            Kind::Word => rewriter.compound_assignment(index),
            Kind::Number => rewriter.number(index),
            Kind::Other | Kind::Directive => {}
        }
    }

    let mut shader = format!("#include \"{INTRINSICS_FILE}\"\n#line 1\n");
    let mut copied = 0;
    rewriter.edits.sort_by_key(|(range, _)| (range.start, range.end));
    for (range, replacement) in rewriter.edits {
        shader += &text[copied..range.start];
        shader += &replacement;
        copied = range.end;
    }
    shader += &text[copied..];
    Rewritten { shader, intrinsics: intrinsics(&rewriter.replaced, has_16bit_types) }
}

fn intrinsics(replaced: &BTreeSet<&str>, has_16bit_types: bool) -> String {
    let half_sign = has_16bit_types.then_some(("sign", HALF_SIGN));
    let mut text = "// sxir's versions of the intrinsics that glslang gets wrong.\n".to_owned();
    for (name, definition) in REPLACEMENTS.into_iter().chain(half_sign) {
        if !replaced.contains(name) {
            continue;
        }
        let sizes: &[&str] = if definition.contains('#') { &["", "2", "3", "4"] } else { &[""] };
        for size in sizes {
            let _ = writeln!(text, "{}", definition.replace('#', size));
        }
    }
    text
}

#[derive(Default)]
struct Rewriter<'a> {
    tokens: &'a [Token<'a>],
    has_doubles: bool,
    /// Ranges of the text, each with what replaces it. They do not overlap.
    edits: Vec<(Range<usize>, String)>,
    /// The intrinsics whose replacements are used.
    replaced: BTreeSet<&'a str>,
    /// How many brackets are open.
    depth: usize,
    /// The declaration that is still going on, if there is one.
    declaration: Option<Declaration<'a>>,
    /// The type of each name that is declared outside all brackets.
    global_types: FxHashMap<&'a str, &'a str>,
    /// The same for the parameters and variables of the current function.
    local_types: FxHashMap<&'a str, &'a str>,
    /// The shader's own functions. One may have the name of an intrinsic.
    functions: FxHashSet<&'a str>,
}

#[derive(Clone, Copy)]
struct Declaration<'a> {
    ty: &'a str,
    depth: usize,
}

impl<'a> Rewriter<'a> {
    /// The text of a token, which is empty beyond either end.
    fn text(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    fn previous(&self, index: usize, distance: usize) -> &'a str {
        index.checked_sub(distance).map_or("", |index| self.text(index))
    }

    fn replace(&mut self, index: usize, text: String) {
        self.edits.push((self.tokens[index].range(), text));
    }

    fn insert_before(&mut self, index: usize, text: &str) {
        let start = self.tokens[index].start;
        self.edits.push((start..start, text.to_owned()));
    }

    fn type_of(&self, name: &str) -> Option<&'a str> {
        self.local_types.get(name).or(self.global_types.get(name)).copied()
    }

    fn track_declarations(&mut self, index: usize) {
        let token = self.tokens[index];
        match token.text {
            "(" | "{" => self.depth += 1,
            ")" | "}" => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.depth == 0 && matches!(token.text, "}" | ";") {
            self.local_types.clear();
        }
        self.declaration.take_if(|declaration| token.text == ";" || self.depth < declaration.depth);
        if token.kind != Kind::Word || index == 0 {
            return;
        }

        // A name is being declared if it follows a type, or a comma in a declaration.
        let before = self.tokens[index - 1];
        let follows_word =
            before.kind == Kind::Word && !matches!(before.text, "return" | "else" | "do" | "case");
        if self.text(index + 1) == "(" && follows_word {
            self.functions.insert(token.text);
        }
        if !matches!(self.text(index + 1), ";" | "," | "=" | ":" | "[" | ")") {
            return;
        }
        let ty = match self.declaration {
            Some(declaration) if before.text == "," && declaration.depth == self.depth => declaration.ty,
            // If the type is itself a declared name, that was a `typedef`.
            _ if follows_word => self.global_types.get(before.text).copied().unwrap_or(before.text),
            _ if before.text == ">" && self.is_template_end(index - 1) => self.previous(index, 4),
            _ => return,
        };
        self.declaration = Some(Declaration { ty, depth: self.depth });
        let scope = if self.depth == 0 { &mut self.global_types } else { &mut self.local_types };
        scope.insert(token.text, ty);
    }

    /// Whether the `>` at `index` ends the type of a resource, such as `RWBuffer<uint>`.
    fn is_template_end(&self, index: usize) -> bool {
        let name = self.previous(index, 3);
        self.previous(index, 2) == "<" && (name.contains("Buffer") || name.contains("Texture"))
    }

    fn call(&mut self, index: usize) {
        let name = self.text(index);
        let Some(close) = closing_bracket(self.tokens, index + 1) else { return };
        if self.functions.contains(name) {
            return;
        }
        let is_method = matches!(self.previous(index, 1), "." | "::");
        let is_on_bytes = is_method && self.is_on_byte_address_buffer(index);
        if is_on_bytes
            && name.starts_with("Interlocked")
            && !matches!(name, "InterlockedMin" | "InterlockedMax")
        {
            // glslang does not convert the values to the buffer's type.
            let mut comma = self.end_of_expression(index + 2);
            for _ in 0..if name.contains("Compare") { 2 } else { 1 } {
                if self.text(comma) == "," {
                    comma = self.wrap_expression(comma + 1, "(uint)(");
                }
            }
        }
        if name == "InterlockedCompareStore" {
            self.replaced.insert(name);
            self.replace(index, "InterlockedCompareExchange".to_owned());
            self.insert_before(close, ", sxir_discarded");
        } else if name == "GetDimensions" && is_on_bytes {
            // glslang counts 32-bit words, and not bytes.
            let size = Vec::from_iter(self.tokens[index + 2..close].iter().map(|token| token.text)).join(" ");
            self.replace(close, format!("), ({size}) *= 4"));
        } else if !is_method && MISFOLDED.contains(&name) {
            // Only the `abs` of an integer is misfolded, and a float that is not folded would lose a double's digits.
            if name != "abs" || !self.tokens[index..close].iter().any(is_float_literal) {
                self.wrap_expression(index + 2, "(0, ");
            }
        } else if !is_method && REPLACEMENTS.iter().any(|(replaced, _)| *replaced == name) {
            self.replaced.insert(name);
            self.replace(index, format!("sxir_{name}"));
        }
    }

    /// Puts `opening` before the expression that starts at `index`, and a bracket after it. Returns the index of its end.
    fn wrap_expression(&mut self, index: usize, opening: &str) -> usize {
        let end = self.end_of_expression(index);
        self.insert_before(index, opening);
        self.insert_before(end, ")");
        end
    }

    /// Whether the method at `index` is called on a `ByteAddressBuffer`, or on an element of an array of them.
    fn is_on_byte_address_buffer(&self, index: usize) -> bool {
        let Some(mut receiver) = index.checked_sub(2) else { return false };
        if self.text(receiver) == "]" {
            let is_opening = |&open: &usize| {
                self.text(open) == "[" && closing_bracket(self.tokens, open) == Some(receiver)
            };
            let Some(open) = (1..receiver).rev().find(is_opening) else { return false };
            receiver = open - 1;
        }
        self.type_of(self.text(receiver)).is_some_and(|ty| ty.ends_with("ByteAddressBuffer"))
    }

    /// The index of the comma, semicolon or closing bracket that ends the expression which starts at `index`.
    fn end_of_expression(&self, mut index: usize) -> usize {
        let last = self.tokens.len() - 1;
        while index < last && !matches!(self.text(index), "," | ";" | ")" | "]" | "}") {
            match self.text(index) {
                "(" | "[" | "{" => index = closing_bracket(self.tokens, index).unwrap_or(last),
                // The comma of `vector<float, 4>` ends nothing.
                "vector" | "matrix" if self.text(index + 1) == "<" => {
                    index = (index..last).find(|&later| self.text(later) == ">").unwrap_or(last);
                }
                _ => {}
            }
            index += 1;
        }
        index.min(last)
    }

    /// In `i *= 0.5`, glslang converts the float to an integer before it multiplies. It gets `i = i * (0.5)` right.
    fn compound_assignment(&mut self, index: usize) {
        let name = self.text(index);
        let operator = self.text(index + 1);
        let is_integer = |ty| shape_after("int", ty).or(shape_after("uint", ty)).is_some();
        if matches!(operator, "+=" | "-=" | "*=" | "/=")
            && matches!(self.previous(index, 1), ";" | "{" | "}" | ")" | "else")
            && self.type_of(name).is_some_and(is_integer)
            && index + 2 < self.tokens.len()
        {
            self.replace(index + 1, format!("= {name} {} ", &operator[..1]));
            self.wrap_expression(index + 2, "(");
        }
    }

    fn number(&mut self, index: usize) {
        let token = self.tokens[index];
        let is_negated = self.previous(index, 1) == "-";
        let is_cast = self.previous(index, 1) == ")" && self.previous(index, 3) == "(";
        let is_beside_remainder = self.previous(index, 1) == "%" || self.text(index + 1) == "%";
        if is_cast && let Some(element) = matrix_element(self.previous(index, 2)) {
            // glslang folds `(float4x4)1` to garbage.
            let element = narrow_type(element).unwrap_or(element.to_owned());
            self.replace(index, format!("(0, ({element}){})", token.text));
        } else if is_float_literal(&token) && is_beside_remainder {
            // It folds `%` of two floats to the first of them.
            self.replace(index, format!("(0, {})", token.text));
        } else if self.has_doubles
            && is_float_literal(&token)
            && let Some(Ok(value)) = token.text.strip_suffix(['f', 'F']).map(str::parse::<f32>)
            && value.is_finite()
        {
            // Where `0.1f` meets a double, it keeps digits that a float does not have.
            self.replace(index, format!("{:?}f", f64::from(value)));
        } else if let Some(value) = integer_value(token.text)
            && value > i32::MAX as u32
            && !(is_negated && token.text == "2147483648")
        {
            // glslang takes `0xffffffff` as the int -1.
            self.replace(index, format!("{}u", token.text));
        }
    }
}

/// glslang lacks the names of the 16-bit types. This gives the type that is the same when those are enabled.
fn narrow_type(name: &str) -> Option<String> {
    let types = [("float16_t", "half"), ("int16_t", "min16int"), ("uint16_t", "min16uint")];
    types.into_iter().find_map(|(exact, narrow)| Some(format!("{narrow}{}", shape_after(exact, name)?)))
}

/// The type of a matrix type's elements.
fn matrix_element(ty: &str) -> Option<&str> {
    matches!(ty.as_bytes(), [_, .., b'1'..=b'4', b'x', b'1'..=b'4']).then(|| &ty[..ty.len() - 3])
}

fn is_float_literal(token: &Token) -> bool {
    token.kind == Kind::Number && token.text.contains('.')
}

/// The value of an integer literal that has no suffix.
fn integer_value(text: &str) -> Option<u32> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None if text.starts_with('0') => u32::from_str_radix(text, 8).ok(),
        None => text.parse().ok(),
    }
}
