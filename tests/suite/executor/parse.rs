//! Reads one entry of a PTX text.

use std::collections::HashMap;

use super::arithmetic::Type;
use super::thread::address;

#[derive(Default)]
pub struct Kernel {
    pub block: [u32; 3],
    /// The bytes of each parameter and variable.
    pub parameters: Vec<usize>,
    pub shared: Vec<usize>,
    pub local: Vec<usize>,
    /// The bits of each register.
    pub registers: Vec<u32>,
    pub code: Vec<Instruction>,
}

pub struct Instruction {
    pub text: String,
    /// A predicate register, and the value that it must have.
    pub guard: Option<(usize, bool)>,
    pub name: String,
    pub modifiers: Vec<String>,
    pub types: Vec<Type>,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(usize),
    /// A number, the address of a variable, or the position of a label.
    Immediate(u64),
    /// `[register+offset]`.
    Indirect(usize, u64),
    /// Which of `%tid`, `%ctaid` and `%nctaid`, and along which axis.
    Special(usize, usize),
    Lane,
}

pub fn kernel(text: &str, entry: &str) -> Result<Kernel, String> {
    let start = text.find(&format!(".visible .entry {entry}(")).ok_or("the entry is missing")?;
    let lines = text[start..].lines().skip(1).map(|line| line.split("//").next().unwrap_or_default().trim());
    let (mut kernel, mut names, mut statements) = (Kernel::default(), HashMap::new(), Vec::new());
    let number = |word: &str| word.parse::<usize>().map_err(|_| format!("`{word}` is not a count"));
    for line in lines.take_while(|&line| line != "}") {
        let words: Vec<&str> =
            line.split([' ', ',', ';', ')', '<', '>', '[', ']']).filter(|word| !word.is_empty()).collect();
        let mut declare = |sizes: &mut Vec<usize>, name: &str, size| {
            names.insert(name.to_owned(), Operand::Immediate(address(sizes.len())));
            sizes.push(size);
        };
        match words[..] {
            [] | ["{"] => {}
            [".param", ty, name] => declare(
                &mut kernel.parameters,
                name,
                Type::named(&ty[1..]).ok_or("a parameter has no type")?.bits as usize / 8,
            ),
            [".shared", ".align", "8", ".b8", name, size] => declare(&mut kernel.shared, name, number(size)?),
            [".local", ".align", "8", ".b8", name, size] => declare(&mut kernel.local, name, number(size)?),
            [".reqntid", x, y, z] => {
                kernel.block = [number(x)?, number(y)?, number(z)?].map(|count| count as u32)
            }
            [".reg", ty, prefix, count] => {
                for index in 0..number(count)? {
                    names.insert(format!("{prefix}{index}"), Operand::Register(kernel.registers.len()));
                    kernel.registers.push(Type::named(&ty[1..]).ok_or("a register has no type")?.bits);
                }
            }
            [label] if label.ends_with(':') => {
                names.insert(
                    label.trim_end_matches(':').to_owned(),
                    Operand::Immediate(statements.len() as u64),
                );
            }
            _ => {
                statements.push(line.strip_suffix(';').ok_or_else(|| format!("`{line}` is not a statement"))?)
            }
        }
    }
    for (which, register) in ["tid", "ctaid", "nctaid"].iter().enumerate() {
        names.extend(
            ["x", "y", "z"]
                .iter()
                .enumerate()
                .map(|(axis, name)| (format!("%{register}.{name}"), Operand::Special(which, axis))),
        );
    }
    names.insert("%laneid".to_owned(), Operand::Lane);
    let code = statements
        .iter()
        .map(|statement| instruction(statement, &names).ok_or_else(|| format!("cannot read `{statement}`")));
    Ok(Kernel { code: code.collect::<Result<_, _>>()?, ..kernel })
}

fn instruction(text: &str, names: &HashMap<String, Operand>) -> Option<Instruction> {
    let mut words = text.split([' ', ',']).filter(|word| !word.is_empty()).peekable();
    let guard = match words.next_if(|word| word.starts_with('@')) {
        Some(word) => Some((register(word.trim_start_matches(['@', '!']), names)?, !word.contains('!'))),
        None => None,
    };
    let mut parts = words.next()?.split('.');
    let name = parts.next()?.to_owned();
    let types = parts.clone().filter_map(Type::named).collect();
    let modifiers = parts.filter(|part| Type::named(part).is_none()).map(str::to_owned).collect();
    let operands = words.map(|word| operand(word, names)).collect::<Option<_>>()?;
    Some(Instruction { text: text.to_owned(), guard, name, modifiers, types, operands })
}

fn register(word: &str, names: &HashMap<String, Operand>) -> Option<usize> {
    if let Operand::Register(index) = names.get(word)? { Some(*index) } else { None }
}

fn operand(word: &str, names: &HashMap<String, Operand>) -> Option<Operand> {
    if let Some(inside) = word.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
        return register(base, names).map_or_else(
            || names.get(inside).copied(),
            |base| Some(Operand::Indirect(base, offset.parse::<i32>().ok()? as u64)),
        );
    }
    let hexadecimal = ["0x", "0f", "0d"].iter().find_map(|prefix| word.strip_prefix(prefix));
    let number = hexadecimal.map_or_else(
        || word.parse::<i64>().ok().map(i64::cast_unsigned),
        |digits| u64::from_str_radix(digits, 16).ok(),
    );
    names.get(word).copied().or(number.map(Operand::Immediate))
}
