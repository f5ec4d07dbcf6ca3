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
const REPLACEMENTS: [(&str, &str); 10] = [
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
    // It lacks this one.
    ("msad4", MSAD4),
    // It converts the argument of a byte buffer's `Store` to a uint. `byte_buffers` refuses those that return a vector.
    (
        "Store",
        "uint# sxir_stored_bits(float# x) { return asuint(x); }
uint# sxir_stored_bits(int# x) { return (uint#)x; }
uint# sxir_stored_bits(uint# x) { return x; }
uint# sxir_stored_bits(bool# x) { return (uint#)x; }
uint2 sxir_stored_bits(double# x) { return 0; }",
    ),
    // It makes invalid SPIR-V for a byte buffer's minimum or maximum of an int. `byte_buffers` looks for these calls.
    ("InterlockedMin", "uint sxir_signed(int x) { return (uint)x; }\nuint sxir_signed(uint x) { return x; }"),
];

/// Adds up the differences between the bytes of `reference` that are not zero, and each four adjacent bytes of `source`.
pub(super) const MSAD4: &str = "uint4 sxir_msad4(uint reference, uint2 source, uint4 sums) {
    uint4 windows = uint4(source.x, (source.xxx >> uint3(8, 16, 24)) | (source.yyy << uint3(24, 16, 8)));
    for (uint shift = 0; shift < 32; shift += 8) {
        int wanted = int((reference >> shift) & 255u);
        if (wanted != 0) sums += uint4(abs(int4((windows >> shift) & 255u) - wanted));
    }
    return sums;
}
";

/// More overloads, for when the 16-bit types are types of their own.
const NARROW_REPLACEMENTS: [(&str, &str); 2] = [
    ("sign", "int# sxir_sign(half# x) { return (int#)sign(x); }"),
    (
        "Store",
        "uint2 sxir_stored_bits(half# x) { return 0; }
uint2 sxir_stored_bits(min16int# x) { return 0; }
uint2 sxir_stored_bits(min16uint# x) { return 0; }",
    ),
];

/// The intrinsics that glslang folds wrongly when their argument is a constant.
const MISFOLDED: [&str; 5] = ["asint", "asuint", "asfloat", "abs", "fmod"];

/// Whether glslang may do arithmetic on constants of type `float`. It does that with a double's precision.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::import) enum FloatConstants {
    /// They are hidden from it. It then rejects a shader that needs such a result as a constant, for an array's length, say.
    #[default]
    Hidden,
    Folded,
}

pub(in crate::import) struct Rewritten {
    pub shader: String,
    /// The text of [`INTRINSICS_FILE`].
    pub intrinsics: String,
}

pub(in crate::import) fn rewrite_for_glslang(
    text: &str,
    tokens: &[Token],
    has_16bit_types: bool,
    float_constants: FloatConstants,
) -> Rewritten {
    let tokens = Vec::from_iter(tokens.iter().copied().filter(|token| token.kind != Kind::Directive));
    let has_doubles = tokens.iter().any(|token| shape_after("double", token.text).is_some());
    let mut rewriter = Rewriter { tokens: &tokens, has_doubles, float_constants, ..Rewriter::default() };
    for (index, token) in tokens.iter().enumerate() {
        rewriter.track_declarations(index);
        if let Some(name) = narrow_type(token.text) {
            rewriter.replace(index, name);
            continue;
        }
        rewriter.float_cast(index);
        match token.kind {
            Kind::Word if rewriter.text(index + 1) == "(" => rewriter.call(index),
            Kind::Word if rewriter.constants.contains_key(token.text) => rewriter.named_constant(index),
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
    let narrow: &[_] = if has_16bit_types { &NARROW_REPLACEMENTS } else { &[] };
    let mut text = "// sxir's versions of the intrinsics that glslang gets wrong.\n".to_owned();
    for (name, definition) in REPLACEMENTS.iter().chain(narrow) {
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
    float_constants: FloatConstants,
    /// The names whose latest declaration is `const`.
    constants: FxHashMap<&'a str, Constant<'a>>,
    /// The constants that a variable or a member has hidden, until the end of its function or struct.
    shadowed: Vec<(&'a str, Constant<'a>)>,
    /// The variables, members and buffers that have been declared, in any scope, to hold integers.
    integer_names: FxHashSet<&'a str>,
    /// The index of the latest name that was declared.
    last_declared: usize,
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
struct Constant<'a> {
    ty: &'a str,
    is_array: bool,
}

#[derive(Clone, Copy)]
struct Declaration<'a> {
    ty: &'a str,
    is_const: bool,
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

    /// Whether the token at `index` names a parameter or a local variable that is not `const`.
    fn is_variable(&self, index: usize) -> bool {
        let name = self.text(index);
        let is_value = self.previous(index, 1) != "." && !matches!(self.text(index + 1), "(" | "::");
        is_value && self.local_types.contains_key(name) && !self.constants.contains_key(name)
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
            self.constants.extend(self.shadowed.drain(..));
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
        let is_const = match self.declaration {
            Some(declaration) if before.text == "," => declaration.is_const,
            _ => self.previous(index, 2) == "const" || self.previous(index, 3) == "const",
        };
        self.declaration = Some(Declaration { ty, is_const, depth: self.depth });
        self.last_declared = index;
        if shape_after("int", ty).or(shape_after("uint", ty)).is_some() {
            self.integer_names.insert(token.text);
        }
        if is_const {
            self.constants.insert(token.text, Constant { ty, is_array: self.text(index + 1) == "[" });
        } else if let Some(constant) = self.constants.remove(token.text) {
            self.shadowed.push((token.text, constant));
        }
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
        if is_on_bytes && matches!(name, "Store" | "InterlockedMin" | "InterlockedMax") {
            self.keep_type_of_value(name, index + 2);
        } else if is_on_bytes && name.starts_with("Interlocked") {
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
        } else if !is_method && name == "mul" {
            // `matrix_products` looks for this factor.
            self.insert_before(index, "(");
            self.replace(close, ") * (0, 1))".to_owned());
        } else if !is_method && name == "saturate" && self.has_doubles {
            // glslang narrows a double here. Unless it is a constant, that leaves a trace, and is refused.
            self.hide(index + 2, close - 1);
        } else if matches!(name, "Store" | "InterlockedMin") {
            // Only a byte buffer's methods of these names are replaced.
        } else if !is_method && MISFOLDED.contains(&name) {
            // Only the `abs` of an integer is misfolded, and a float that is not folded would lose a double's digits.
            let is_float_abs = name == "abs" && self.tokens[index..close].iter().any(is_float_literal);
            if !is_float_abs && !(index + 2..close).any(|argument| self.is_variable(argument)) {
                self.wrap_expression(index + 2, "(0, ");
            }
        } else if !is_method && REPLACEMENTS.iter().any(|(replaced, _)| *replaced == name) {
            self.replaced.insert(name);
            self.replace(index, format!("sxir_{name}"));
        }
    }

    /// Passes the value for a byte buffer's `method` through a function that is overloaded on the value's type.
    fn keep_type_of_value(&mut self, method: &str, first_argument: usize) {
        let comma = self.end_of_expression(first_argument);
        if self.text(comma) != "," {
            return;
        }
        if method == "Store" {
            self.replaced.insert("Store");
            self.wrap_expression(comma + 1, "sxir_stored_bits(");
        } else if self.end_of_expression(comma + 1) == comma + 2
            && self.tokens[comma + 1].kind == Kind::Number
        {
            self.wrap_expression(comma + 1, "(uint)(");
        } else {
            self.replaced.insert("InterlockedMin");
            self.wrap_expression(comma + 1, "sxir_signed(");
        }
    }

    /// Keeps glslang from folding the value that is written with the tokens `first` to `last`.
    fn hide(&mut self, first: usize, last: usize) {
        // If a call's only argument is `(0, x)` and has to be converted, glslang takes it for two arguments.
        let is_only_argument = self.previous(first, 1) == "(" && self.text(last + 1) == ")";
        self.insert_before(first, if is_only_argument { "- -(0, " } else { "(0, " });
        let end = self.tokens[last].range().end;
        self.edits.push((end..end, ")".to_owned()));
    }

    /// Whether the float constant in the tokens `first` to `last` must be hidden, because glslang may do arithmetic on it.
    fn must_hide(&self, first: usize, last: usize) -> bool {
        let mut before = self.previous(first, 1);
        if before == "-" {
            before = self.previous(first, 2);
        }
        let is_alone = matches!(before, "=" | "{" | ",") && matches!(self.text(last + 1), ";" | "}" | ",");
        let is_default_argument = before == "=" && self.text(last + 1) == ")";
        let is_in_attribute = before == "(" && self.previous(first, 3) == "[";
        if is_alone || is_default_argument || is_in_attribute {
            return false;
        }
        self.float_constants == FloatConstants::Hidden || self.statement_has_remainder(first)
    }

    /// Whether there is a `%` in the statement around `index`. glslang folds `%` of two floats to the first of them.
    fn statement_has_remainder(&self, index: usize) -> bool {
        let is_inside = |token: &&Token| !matches!(token.text, ";" | "{" | "}");
        let earlier = self.tokens[..index].iter().rev().take_while(is_inside);
        let later = self.tokens[index..].iter().take_while(is_inside);
        earlier.chain(later).any(|token| token.text == "%")
    }

    fn named_constant(&mut self, index: usize) {
        let constant = self.constants[self.text(index)];
        let is_use = index != self.last_declared && !matches!(self.previous(index, 1), "." | "::");
        let is_whole_array = constant.is_array && self.text(index + 1) != "[";
        if shape_after("float", constant.ty).is_none() || !is_use || is_whole_array {
            return;
        }
        let mut last = index;
        while self.text(last + 1) == "["
            && let Some(close) = closing_bracket(self.tokens, last + 1)
        {
            last = close;
        }
        if self.must_hide(index, last) {
            self.hide(index, last);
        }
    }

    /// Hides the integer constant in `(float)N` or `float(N)`, which glslang would not round.
    fn float_cast(&mut self, index: usize) {
        let before = [self.previous(index, 3), self.previous(index, 2), self.previous(index, 1)];
        let after = self.text(index + 1);
        let is_operand = match before {
            ["(", "float", ")"] => !matches!(after, "(" | "[" | "." | "::" | "++" | "--"),
            [_, "float", "("] => after == ")",
            _ => false,
        };
        let text = self.text(index);
        let is_integer = integer_value(text.trim_end_matches(['u', 'U'])).is_some()
            || self.constants.get(text).is_some_and(|constant| matches!(constant.ty, "int" | "uint"));
        if is_operand && is_integer && self.float_constants == FloatConstants::Hidden {
            let end = self.tokens[index].range().end;
            self.insert_before(index, "(0, ");
            self.edits.push((end..end, ")".to_owned()));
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
        if !matches!(self.previous(index, 1), ";" | "{" | "}" | ")" | "else") {
            return;
        }
        // The target may go on with members and subscripts, as in `a[i].count`.
        let mut end = index + 1;
        let mut is_integer = self.integer_names.contains(self.text(index));
        loop {
            if self.text(end) == "." {
                is_integer |= self.integer_names.contains(self.text(end + 1));
                end += 2;
            } else if self.text(end) == "["
                && let Some(close) = closing_bracket(self.tokens, end)
            {
                end = close + 1;
            } else {
                break;
            }
        }
        let operator = self.text(end);
        if !is_integer || !matches!(operator, "+=" | "-=" | "*=" | "/=") || end + 1 >= self.tokens.len() {
            return;
        }
        // The target is written twice, so it must have no side effects.
        let target = &self.tokens[index..end];
        let has_call = target.windows(2).any(|two| two[0].kind == Kind::Word && two[1].text == "(");
        let assigns = |token: &Token| matches!(token.text, "++" | "--") || token.text.ends_with('=');
        if !has_call && !target.iter().any(assigns) {
            let target = Vec::from_iter(target.iter().map(|token| token.text)).join(" ");
            self.replace(end, format!("= {target} {} ", &operator[..1]));
            self.wrap_expression(end + 1, "(");
        }
    }

    fn number(&mut self, index: usize) {
        let token = self.tokens[index];
        let is_negated = self.previous(index, 1) == "-";
        let is_cast = self.previous(index, 1) == ")" && self.previous(index, 3) == "(";
        let is_typed_float = token.text.ends_with(['f', 'F']) && !token.text.contains(['x', 'X', '#']);
        if is_cast && let Some(element) = matrix_element(self.previous(index, 2)) {
            // glslang folds `(float4x4)1` to garbage.
            let element = narrow_type(element).unwrap_or(element.to_owned());
            self.replace(index, format!("(0, ({element}){})", token.text));
        } else if (is_float_literal(&token) && self.statement_has_remainder(index))
            || (is_typed_float && self.must_hide(index, index))
        {
            self.hide(index, index);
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
    let has_exponent = token.text.contains(['e', 'E']) && !token.text.contains(['x', 'X']);
    token.kind == Kind::Number && (token.text.contains('.') || has_exponent)
}

/// The value of an integer literal that has no suffix.
fn integer_value(text: &str) -> Option<u32> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None if text.starts_with('0') => u32::from_str_radix(text, 8).ok(),
        None => text.parse().ok(),
    }
}
