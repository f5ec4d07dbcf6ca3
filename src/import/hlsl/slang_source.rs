//! Deals with the HLSL that means something else in Slang, before slangc sees it.
//!
//! slangc's preprocessor keeps no line numbers, so the shader cannot be rewritten. Slang's declarations may come in any
//! order, though, so overloads with HLSL's meaning can be added at the shader's end.

use rustc_hash::FxHashSet;

use super::source::MSAD4;
use crate::import::tokens::{Kind, Token, closing_bracket};

/// In Slang, `~` of a bool is its negation. In HLSL, the bool becomes an int first.
const COMPLEMENT: &str = "int operator~(bool x) { return ~int(x); }
vector<int, N> operator~<let N : int>(vector<bool, N> x) { return ~vector<int, N>(x); }
";

/// In Slang, these methods compare as unsigned whatever they are given. `byte_buffers` looks for `sxir_signed`.
const SIGNED_ATOMICS: &str = "uint sxir_signed(int x) { return uint(x); }
#define SXIR_OVERLOADS(NAME) \\
[ForceInline] void NAME(uint a, int x) { NAME(a, sxir_signed(x)); } \\
[ForceInline] void NAME(uint a, int x, out uint old) { NAME(a, sxir_signed(x), old); } \\
[ForceInline] void NAME(uint a, int x, out int old) { uint bits; NAME(a, sxir_signed(x), bits); old = int(bits); }
extension RWByteAddressBuffer { SXIR_OVERLOADS(InterlockedMin) SXIR_OVERLOADS(InterlockedMax) }
";

/// The overloads that the shader with these tokens needs.
pub(in crate::import) fn overloads_for_slangc(tokens: &[Token]) -> String {
    let mut text = "\n\n".to_owned();
    if tokens.iter().any(|token| token.text == "~") {
        text += COMPLEMENT;
    }
    let has_pair = |first, second| tokens.windows(2).any(|two| two[0].text == first && two[1].text == second);
    if has_pair(".", "InterlockedMin") || has_pair(".", "InterlockedMax") {
        text += SIGNED_ATOMICS;
    }
    if has_pair("msad4", "(") && !has_pair("uint4", "msad4") {
        text += &MSAD4.replace("sxir_msad4", "msad4");
    }
    text
}

/// Finds a cast such as `(Particle)1`, and returns its first four tokens. HLSL gives every member that value, and slangc
/// only the first. The two agree on a cast of zero, and on a cast of a struct.
pub(in crate::import) fn cast_to_struct<'a>(tokens: &'a [Token<'a>]) -> Option<&'a [Token<'a>]> {
    let mut structs = FxHashSet::default();
    // The variables, members, functions and buffers whose type, or whose elements' type, is a struct.
    let mut struct_values = FxHashSet::default();
    for (index, four) in tokens.windows(4).enumerate() {
        match [four[0].text, four[1].text, four[2].text, four[3].text] {
            ["struct", name, ..] => {
                structs.insert(name);
            }
            ["typedef", ty, name, ";"] if structs.contains(ty) => {
                structs.insert(name);
            }
            [ty, ">", name, _] | [ty, name, ..] if structs.contains(ty) => {
                struct_values.insert(name);
            }
            ["(", ty, ")", first] if structs.contains(ty) => {
                // The same tokens are in `sizeof(Particle)`, and in a function's heading.
                let follows_name = tokens[..index]
                    .last()
                    .is_some_and(|before| before.kind == Kind::Word && before.text != "return");
                let is_zero = matches!(first.trim_end_matches(['f', 'u']), "0" | "0." | "0.0" | "false");
                let is_struct = struct_values.contains(operand_name(&tokens[index + 3..]));
                if !follows_name && !is_zero && !is_struct {
                    return Some(four);
                }
            }
            _ => {}
        }
    }
    None
}

/// Whether the expression that `tokens` end in the middle of is the whole right side of `+=`, `-=`, `*=` or `/=`.
pub(in crate::import) fn ends_in_compound_assignment(tokens: &[Token]) -> bool {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate().rev() {
        let follows_name = tokens[..index].last().is_some_and(|before| before.kind == Kind::Word);
        match token.text {
            ")" | "]" => depth += 1,
            "(" | "[" if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            "+=" | "-=" | "*=" | "/=" => return true,
            "(" if follows_name => return false,
            "[" | ";" | "," | "=" | "{" | "}" => return false,
            _ => {}
        }
    }
    false
}

/// The last name in the operand that `tokens` start with. For `a.b[i].c[j]`, that is `c`.
fn operand_name<'a>(tokens: &[Token<'a>]) -> &'a str {
    let mut index = tokens.iter().take_while(|token| token.text == "(").count();
    let mut name = "";
    while let Some(token) = tokens.get(index) {
        match token.text {
            "[" | "(" => index = closing_bracket(tokens, index).unwrap_or(tokens.len()),
            "." | "Load" | "Consume" => {}
            _ if token.kind == Kind::Word => name = token.text,
            _ => break,
        }
        index += 1;
    }
    name
}
