//! A function's body as text.
//!
//! An unnamed value with one use is written inside that use if it comes just before it, so reading the
//! text makes the same instructions in the same order. A literal is written bare only where the reader
//! is sure to give it the same type.

use std::borrow::Cow;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::literals::widening_conversions;
use super::loops::{self, Counted};
use super::{Annotate, Style, flags, layout_option, names, option, scalar_docs, type_doc};
use crate::read::dropped::is_pure;
use crate::syntax::Doc;
use crate::typing::Takes;
use crate::{
    AXES, Body, Group, Imm, Inst, Label, Local, Module, Op, Region, Scalar, Scan, Ty, Value, number,
};

/// How deep one expression may nest, and how deep in the text it may still hold constructs.
const EXPRESSION_DEPTH: usize = 12;

/// An instruction, with those that are written inside it.
struct Tree<'a> {
    inst: &'a Inst,
    /// For each operand, the tree that computes it.
    inner: Vec<Option<Tree<'a>>>,
    height: usize,
    /// Whether it is an `at` whose operands stand directly in its access.
    is_path: bool,
}

/// A region as it is written: statements, then what stands for its terminator.
struct Lines<'a> {
    statements: Vec<Tree<'a>>,
    end: End<'a>,
}

enum End<'a> {
    /// Reaching the end says it.
    Implied,
    /// An instruction whose results are the region's.
    Result(Tree<'a>),
    /// The terminator's operands are the region's results.
    Values(Tree<'a>),
    Terminator(Tree<'a>),
}

pub(super) struct Printer<'a> {
    module: &'a Module,
    body: &'a Body,
    style: Style,
    annotate: Annotate<'a>,
    /// The last comment that it gave, which is not repeated.
    annotation: Option<String>,
    counted: FxHashMap<Label, Counted>,
    /// The results of the conversions that would give a wider type to bare literals in their operands.
    widening: FxHashSet<Local>,
    /// Whether the operand of such a conversion is being written.
    types_literals: bool,
    uses: SecondaryMap<Local, u32>,
    /// Exits and continues that are not simply the end of their construct's region.
    jumps: SecondaryMap<Label, u32>,
    exited: SecondaryMap<Label, bool>,
    names: FxHashMap<Value, String>,
    labels: FxHashMap<Label, String>,
    numbered: u32,
    /// Regions open.
    depth: usize,
}

impl<'a> Printer<'a> {
    pub fn new(module: &'a Module, body: &'a Body, style: Style, annotate: Annotate<'a>) -> Self {
        let (mut jumps, mut exited) = (SecondaryMap::<Label, u32>::new(), SecondaryMap::new());
        body.region.walk(&mut |inst| {
            if matches!(inst.op, Op::Exit | Op::Continue) {
                jumps[inst.label()] = jumps[inst.label()].wrapping_add(1);
                exited[inst.label()] |= inst.op == Op::Exit;
            }
            for _ in inst.regions.iter().filter(|region| region.terminator().exits(inst.label())) {
                jumps[inst.label()] = jumps[inst.label()].wrapping_sub(1);
            }
        });
        let (names, labels) = names::choose(module, body);
        let uses = body.use_counts();
        let is_temporary =
            |local: Local| style == Style::Nested && uses[local] == 1 && body.locals[local].name.is_none();
        Self {
            module,
            body,
            style,
            annotate,
            annotation: None,
            counted: loops::counted(module, body, &is_temporary),
            widening: widening_conversions(module, body, &is_temporary),
            types_literals: false,
            uses,
            jumps,
            exited,
            names,
            labels,
            numbered: 0,
            depth: 0,
        }
    }

    pub fn statements(&mut self) -> Vec<Doc> {
        let lines = self.lines(&self.body.region, None);
        self.write(lines)
    }

    /// One instruction by itself, with no regions.
    pub fn alone(&mut self, inst: &'a Inst) -> Doc {
        let tree = self.tree(inst, None, &mut Vec::new());
        if !inst.op.is_construct() {
            return self.statement(tree);
        }
        let mut names = Vec::from_iter(inst.results.iter().map(|&local| self.name(local)));
        let (label, mut operands) = (self.label(inst.label()), self.operands(tree));
        if inst.op == Op::Loop {
            let params = inst.regions[0].params.iter().zip(operands);
            operands = vec![Doc::list(
                params.map(|(&param, first)| Doc::list(vec![self.name(param), first])).collect(),
            )];
        }
        let keyword = matches!(inst.op, Op::If | Op::Switch).then(|| Doc::word(":label"));
        let header =
            Doc::form(inst.op, keyword.into_iter().chain([label]).chain(operands).chain([Doc::word("...")]));
        match names.len() {
            0 => header,
            1 => Doc::form("let", [names.remove(0), header]),
            _ => Doc::form("let", [Doc::list(names), header]),
        }
    }

    pub fn name(&mut self, local: Local) -> Doc {
        Doc::word(self.names.entry(local.into()).or_insert_with(|| next_number(&mut self.numbered)))
    }

    fn label(&mut self, label: Label) -> Doc {
        Doc::word(self.labels.entry(label).or_insert_with(|| next_number(&mut self.numbered)))
    }

    fn ty(&self, value: Value) -> Ty {
        self.module.ty(self.body, value)
    }

    fn is_temporary(&self, local: Local) -> bool {
        self.style == Style::Nested && self.uses[local] == 1 && self.body.locals[local].name.is_none()
    }

    /// The operands that are written. A `for` has its whole range, and its `continue`s have none.
    fn written(&self, inst: &'a Inst) -> Cow<'a, [Value]> {
        let counted = matches!(inst.op, Op::Loop | Op::Continue).then(|| self.counted.get(&inst.label()));
        match counted.flatten() {
            None => Cow::Borrowed(&inst.operands),
            Some(_) if inst.op == Op::Continue => Cow::Borrowed(&[]),
            Some(&Counted { end, step }) => {
                let is_usual = matches!(step, Value::Literal(_)) && self.module.known(step) == Some(&[1]);
                [inst.operands[0], end].into_iter().chain((!is_usual).then_some(step)).collect()
            }
        }
    }

    /// Sorts a region of the construct `owner`, or of the function, into trees.
    fn lines(&self, region: &'a Region, owner: Option<Label>) -> Lines<'a> {
        let mut statements: Vec<Tree> = Vec::new();
        let (terminator, insts) = region.insts.split_last().expect("a region ends in a terminator");
        let counts_on = self.written(terminator).len() < terminator.operands.len();
        let mut insts = insts[..insts.len() - usize::from(counts_on)].iter().peekable();
        while let Some(inst) = insts.next() {
            // An `at` just before its access is written as a path inside it, ahead of the other operands.
            let access = insts.next_if(|next| {
                inst.op == Op::At && next.op.accesses_memory() && self.feeds(inst, next.operands[0])
            });
            let tree = self.tree(access.unwrap_or(inst), access.map(|_| inst), &mut statements);
            statements.push(tree);
        }
        let is_natural = owner.map_or(terminator.op == Op::Return, |label| terminator.exits(label));
        let last = statements.last().map(|tree| tree.inst);
        let gives_all = |inst: &Inst| {
            inst.results.iter().map(|&local| Value::from(local)).eq(terminator.operands.iter().copied())
                && inst.results.iter().all(|&local| self.is_temporary(local))
        };
        let end = if is_natural && terminator.operands.is_empty() {
            End::Implied
        } else if is_natural && last.is_some_and(gives_all) {
            End::Result(statements.pop().expect("there is a last statement"))
        } else if is_natural {
            End::Values(self.tree(terminator, None, &mut statements))
        } else if last.is_some_and(|inst| inst.op.is_construct() && !self.exited[inst.label()]) {
            End::Implied
        } else {
            End::Terminator(self.tree(terminator, None, &mut statements))
        };
        Lines { statements, end }
    }

    /// Takes the trees of `inst`'s operands off the end of the statements before it.
    fn tree(&self, inst: &'a Inst, path: Option<&'a Inst>, before: &mut Vec<Tree<'a>>) -> Tree<'a> {
        let mut take = |operand: Value| {
            before.pop_if(|tree| {
                self.feeds(tree.inst, operand)
                    && tree.inst.op != Op::Var
                    && tree.height < EXPRESSION_DEPTH
                    && (tree.inst.regions.is_empty()
                        || self.depth < EXPRESSION_DEPTH && self.is_small(tree.inst))
            })
        };
        let mut inner: Vec<Option<Tree>> =
            self.written(inst).iter().rev().map(|&operand| take(operand)).collect();
        inner.reverse();
        if let Some(at) = path {
            inner[0] = Some(Tree { is_path: true, ..self.tree(at, None, before) });
        }
        let height = inner.iter().flatten().map(|tree| tree.height + 1).max().unwrap_or(1);
        Tree { inst, inner, height, is_path: false }
    }

    fn feeds(&self, inst: &Inst, operand: Value) -> bool {
        matches!(inst.results[..], [only] if operand == only.into() && self.is_temporary(only))
    }

    /// Whether a construct reads well as an operand: it is a choice between expressions.
    fn is_small(&self, inst: &Inst) -> bool {
        let is_expression = |region: &Region| {
            let is_inner = |inner: &Inst| {
                matches!(inner.results[..], [only] if self.is_temporary(only))
                    && (inner.regions.is_empty() || self.is_small(inner))
            };
            region.insts[..region.insts.len() - 1].iter().all(is_inner)
        };
        inst.op == Op::If && inst.regions.iter().all(is_expression)
    }

    fn write(&mut self, lines: Lines<'a>) -> Vec<Doc> {
        let mut docs = Vec::new();
        for tree in lines.statements {
            docs.extend(self.comment(tree.inst));
            docs.push(self.statement(tree));
        }
        docs.extend(match lines.end {
            End::Implied => None,
            End::Result(tree) | End::Terminator(tree) => Some(self.expression(tree)),
            End::Values(tree) => {
                let mut values = self.operands(tree);
                if values.len() == 1 { values.pop() } else { Some(Doc::form("values", values)) }
            }
        });
        docs
    }

    fn comment(&mut self, inst: &Inst) -> Option<Doc> {
        let text = (self.annotate)(inst.span).filter(|text| Some(text) != self.annotation.as_ref())?;
        self.annotation = Some(text.clone());
        Some(Doc::Comment { text: format!(";; {text}"), trailing: false })
    }

    fn statement(&mut self, tree: Tree<'a>) -> Doc {
        let inst = tree.inst;
        if let (Op::Var, &Imm::Type(ty)) = (inst.op, &inst.imm) {
            let header = [self.name(inst.results[0]), type_doc(self.module, ty)];
            return Doc::form("var", header.into_iter().chain(self.operands(tree)));
        }
        let is_dropped = |&local: &Local| {
            inst.regions.is_empty() && self.uses[local] == 0 && self.body.locals[local].name.is_none()
        };
        // The reader warns of a pure value that is dropped without a `let`.
        let is_written_bare = inst.results.iter().all(is_dropped) && !is_pure(self.module, self.body, inst);
        if inst.results.is_empty() || is_written_bare {
            return self.expression(tree);
        }
        let mut names: Vec<Doc> = inst.results.iter().map(|&local| self.name(local)).collect();
        let names = if names.len() == 1 { names.remove(0) } else { Doc::list(names) };
        Doc::form("let", [names, self.expression(tree)])
    }

    fn expression(&mut self, tree: Tree<'a>) -> Doc {
        let inst = tree.inst;
        if inst.op.is_construct() {
            self.depth += 1;
            let doc = self.construct(tree);
            self.depth -= 1;
            return doc;
        }
        let (mut items, options) = (vec![Doc::word(inst.op)], self.options(inst));
        match inst.imm {
            Imm::Label(label) => items.push(self.label(label)),
            Imm::Func(id) => items.push(Doc::word(&self.module.funcs[id].name)),
            Imm::Type(Ty::Scalar(to))
                if inst.op == Op::Convert && options.is_empty() && !may_be_literal(&tree) =>
            {
                items[0] = Doc::word(to)
            }
            Imm::Type(ty) => items.push(type_doc(self.module, ty)),
            Imm::Text(ref text) if inst.op == Op::Print && !text.is_empty() => items.push(Doc::string(text)),
            Imm::Deref(..) => {
                items.push(type_doc(self.module, self.module.pointer_of(self.body, inst.result()).pointee))
            }
            _ => {}
        }
        let outer = self.types_literals;
        self.types_literals |= inst.results.first().is_some_and(|result| self.widening.contains(result));
        items.extend(self.operands(tree));
        self.types_literals = outer;
        let keyed = items.split_off(items.len() - inst.extras().len());
        items.extend(
            inst.extras().iter().zip(keyed).flat_map(|(extra, doc)| [Doc::word(format!(":{extra}")), doc]),
        );
        items.extend(options);
        Doc::list(items)
    }

    fn options(&self, inst: &Inst) -> Vec<Doc> {
        let keyword = |axis: &u8| Doc::word(format!(":{}", AXES[usize::from(*axis)]));
        let mut docs = match (&inst.imm, inst.op.default_imm()) {
            (Imm::Axis(axis), _) => vec![keyword(axis)],
            (Imm::Uniform, _) => vec![Doc::word(":uniform")],
            (Imm::Text(text), _) if inst.op != Op::Print && !text.is_empty() => vec![Doc::string(text)],
            (&Imm::Deref(_, volatile), _) => {
                let layout = layout_option(self.module, self.module.pointer_of(self.body, inst.result()));
                layout.into_iter().chain(flags([("volatile", volatile)])).collect()
            }
            (Imm::Components(chosen), _) => chosen.iter().map(keyword).collect(),
            (Imm::Scan(Scan::Inclusive), _) => option("scan", "inclusive").into(),
            (Imm::Scan(Scan::Exclusive), _) => option("scan", "exclusive").into(),
            (Imm::Scan(Scan::Cluster(size)), _) => option("cluster", size).into(),
            (Imm::Sync(sync), Imm::Sync(default)) => {
                let scope = (sync.scope != default.scope).then(|| option("scope", sync.scope));
                let order = (sync.order != default.order).then(|| option("order", sync.order));
                let memory = (sync.memory != default.memory).then(|| {
                    let mut kinds = Vec::from_iter(sync.memory.iter().map(Doc::word));
                    [Doc::word(":memory"), if kinds.len() == 1 { kinds.remove(0) } else { Doc::list(kinds) }]
                });
                [scope, order, memory].into_iter().flatten().flatten().collect()
            }
            _ => Vec::new(),
        };
        if inst.floats != self.module.floats && self.module.has_freedom(self.body, inst) {
            docs.extend(option("floats", inst.floats));
        }
        docs
    }

    fn operands(&mut self, tree: Tree<'a>) -> Vec<Doc> {
        let inst = tree.inst;
        let mut docs = Vec::new();
        let mut member = inst
            .operands
            .first()
            .map(|&root| self.module.pointer(self.ty(root)).map_or(self.ty(root), |to| to.pointee));
        for (index, (inner, &operand)) in tree.inner.into_iter().zip(self.written(inst).iter()).enumerate() {
            let in_path = index > 0 && matches!(inst.op, Op::At | Op::Extract)
                || inst.op == Op::Insert && (1..inst.operands.len() - 1).contains(&index);
            let keyword = member.filter(|_| in_path).and_then(|ty| {
                member = self.module.member_ty(ty, self.module.path_index(ty, operand));
                self.member_name(ty, operand)
            });
            match (keyword, inner) {
                (Some(name), _) => docs.push(Doc::word(format!(":{name}"))),
                (None, Some(path)) if path.is_path => docs.extend(self.operands(path)),
                (None, Some(inner)) => docs.push(self.expression(inner)),
                (None, None) => docs.push(
                    self.mask(inst, index).unwrap_or_else(|| self.value(operand, self.hint(inst, index))),
                ),
            }
        }
        docs
    }

    /// A wide mask shows its bits better in hexadecimal.
    fn mask(&self, inst: &Inst, index: usize) -> Option<Doc> {
        use Op::*;
        let operand = self.written(inst)[index];
        let is_mask = matches!(inst.op, BitAnd | BitOr | BitXor | AtomicAnd | AtomicOr | AtomicXor)
            && self.hint(inst, index) == Some(self.ty(operand));
        match (self.ty(operand), self.module.known(operand)?) {
            (Ty::Scalar(Scalar::U32 | Scalar::U64), &[bits]) if is_mask && bits >= 0x1000 => {
                Some(Doc::word(format!("{bits:#x}")))
            }
            _ => None,
        }
    }

    fn member_name(&self, ty: Ty, index: Value) -> Option<&'a str> {
        let position = self.module.known_index(index)? as usize;
        match ty {
            Ty::Struct(id) => Some(&self.module.structs[id].fields[position].0),
            Ty::Vector(length, _) if matches!(index, Value::Literal(_)) && self.ty(index) == Ty::I32 => {
                AXES[..length.into()].get(position).copied()
            }
            _ => None,
        }
    }

    /// The type that the reader is sure to give a bare literal in this place.
    fn hint(&self, inst: &Inst, index: usize) -> Option<Ty> {
        let operands = self.written(inst);
        let own = self.ty(operands[index]);
        let takes = inst.op.info().takes;
        let rule = |index: usize| {
            takes.get(index).map(|&(_, rule)| if rule.is_anchor() { Takes::Same } else { rule })
        };
        // The first literal carries the type if no other operand can.
        let is_led = |among: &dyn Fn(usize) -> bool| {
            let speaks = |other: usize| other < index || !matches!(operands[other], Value::Literal(_));
            (0..operands.len()).any(|other| other != index && among(other) && speaks(other))
        };
        match inst.op {
            Op::Return | Op::Continue | Op::Call | Op::Make | Op::Var => Some(own),
            Op::Insert => (index + 1 == operands.len()).then_some(own),
            Op::Loop => Some(own).filter(|_| self.counted.contains_key(&inst.label()) && is_led(&|_| true)),
            op if op.group() == Group::Image => Some(own),
            Op::Vector => own.scalar().map(Ty::from).filter(|_| is_led(&|_| true)),
            _ => match rule(index)? {
                Takes::Same => is_led(&|other| rule(other) == Some(Takes::Same)).then_some(own),
                rule => rule.hint(self.module, inst.op.anchor().map(|anchor| self.ty(inst.operands[anchor]))),
            },
        }
    }

    fn value(&mut self, value: Value, hint: Option<Ty>) -> Doc {
        let literal = match value {
            Value::Local(local) => return self.name(local),
            Value::Literal(id) => self.module.literal(id),
            Value::Constant(_) | Value::Global(_) => {
                return Doc::word(self.module.name_of(self.body, value).unwrap_or_default());
            }
        };
        let ty = type_doc(self.module, literal.ty);
        let mut scalars = scalar_docs(self.module, literal);
        let is_plain = matches!(literal.ty, Ty::Scalar(Scalar::I32 | Scalar::F32 | Scalar::Bool));
        let is_bare = !self.types_literals && hint.map_or(is_plain, |hint| hint == literal.ty);
        match (scalars.len(), literal.ty) {
            (0, _) => Doc::form("undef", [ty]),
            (1, Ty::Scalar(_) | Ty::Vector(..)) if is_bare => scalars.remove(0),
            (1, Ty::Scalar(_)) => Doc::list(vec![ty, scalars.remove(0)]),
            _ => Doc::form("const", [ty].into_iter().chain(scalars)),
        }
    }

    fn region(&mut self, inst: &'a Inst, index: usize) -> Vec<Doc> {
        let lines = self.lines(&inst.regions[index], Some(inst.label()));
        self.write(lines)
    }

    fn needs_label(&self, inst: &Inst) -> bool {
        self.jumps[inst.label()] != 0 || self.body.labels[inst.label()].is_some()
    }

    fn construct(&mut self, tree: Tree<'a>) -> Doc {
        let inst = tree.inst;
        if inst.op == Op::Loop {
            return self.repetition(tree);
        }
        let mut items = vec![Doc::word(inst.op)];
        if inst.op == Op::Block || self.needs_label(inst) {
            items.extend((inst.op != Op::Block).then(|| Doc::word(":label")));
            items.push(self.label(inst.label()));
        }
        let operands = self.operands(tree);
        match inst.op {
            Op::If => return self.conditional(inst, items, operands),
            Op::Switch => {
                let ty = self.module.scalar_of(self.body, inst.operands[0]);
                items.extend(operands);
                for (index, case) in inst.cases().iter().enumerate() {
                    let numbers =
                        Doc::list(case.iter().map(|&bits| Doc::Atom(number::format(ty, bits))).collect());
                    items.push(Doc::form("case", [numbers].into_iter().chain(self.region(inst, index))));
                }
                let default = self.region(inst, inst.cases().len());
                items.extend((!default.is_empty()).then(|| Doc::form("else", default)));
            }
            _ => items.extend(self.region(inst, 0)),
        }
        Doc::list(items)
    }

    /// A `loop`, or the `for` or `while` that it is.
    fn repetition(&mut self, tree: Tree<'a>) -> Doc {
        let (inst, label) = (tree.inst, tree.inst.label());
        let (params, mut lines) = (&inst.regions[0].params, self.lines(&inst.regions[0], Some(label)));
        let negated = lines.statements.first().and_then(|guard| guard.inner.first()?.as_ref());
        let position =
            || inst.regions[0].insts.iter().position(|other| std::ptr::eq(other, lines.statements[0].inst));
        let is_while = params.is_empty()
            && negated.is_some_and(|not| not.inst.op == Op::Not)
            && position().is_some_and(|skipped| loops::test(self.body, inst, skipped).is_some());
        if !is_while && !self.counted.contains_key(&label) {
            let mut items = vec![self.label(label)];
            let params = params.iter().zip(self.operands(tree));
            items.push(Doc::list(
                params.map(|(&param, initial)| Doc::list(vec![self.name(param), initial])).collect(),
            ));
            items.extend(self.write(lines));
            return Doc::form("loop", items);
        }
        // The test's exit and the last `continue` are part of the shorthand.
        let is_named = self.jumps[label] > 2 || self.body.labels[label].is_some();
        let mut items =
            Vec::from_iter(is_named.then(|| [Doc::word(":label"), self.label(label)]).into_iter().flatten());
        let test = lines.statements.remove(0).inner.remove(0).expect("the test is written in its guard");
        items.push(match params[..] {
            [counter] => Doc::list([vec![self.name(counter)], self.operands(tree)].concat()),
            _ => self.operands(test).remove(0),
        });
        items.extend(self.write(Lines { end: End::Implied, ..lines }));
        Doc::form(if is_while { "while" } else { "for" }, items)
    }

    /// Whether `region` does nothing but leave `inst`, with the literal `truth` if one is given.
    fn only_gives(&self, inst: &Inst, index: usize, truth: Option<bool>) -> bool {
        let [exit] = &inst.regions[index].insts[..] else { return false };
        let is_truth = |&value: &Value| {
            matches!(value, Value::Literal(_))
                && self.ty(value) == Ty::BOOL
                && self.module.known(value).map(|bits| bits[0] == 1) == truth
        };
        exit.exits(inst.label())
            && exit.operands.len() == usize::from(truth.is_some())
            && exit.operands.iter().all(is_truth)
    }

    /// An `if`, as whichever of `when`, `unless`, `and`, `or` and `cond` fits. `items` is its head and label.
    fn conditional(&mut self, inst: &'a Inst, mut items: Vec<Doc>, condition: Vec<Doc>) -> Doc {
        let is_plain = items.len() == 1 && self.style == Style::Nested;
        let rejoins = |index: usize| inst.regions[index].terminator().exits(inst.label());
        items.extend(condition);
        for (head, arm, truth) in
            [("when", 0, None), ("unless", 1, None), ("and", 0, Some(false)), ("or", 1, Some(true))]
        {
            if self.only_gives(inst, 1 - arm, truth) && (truth.is_none() || is_plain && rejoins(arm)) {
                items[0] = Doc::word(head);
                let body = self.region(inst, arm);
                if truth.is_some() {
                    items.extend(group(body).spliced(head))
                } else {
                    items.extend(body)
                }
                return Doc::list(items);
            }
        }
        let mut clauses = vec![(items.pop().expect("an `if` has a condition"), self.region(inst, 0))];
        let mut last = inst;
        let otherwise = loop {
            let mut lines = self.lines(&last.regions[1], Some(last.label()));
            let Some(next) = is_plain.then(|| self.else_if(&mut lines, last)).flatten() else {
                break self.write(lines);
            };
            last = next.inst;
            let test = self.operands(next).remove(0);
            clauses.push((test, self.region(last, 0)));
        };
        if clauses.len() == 1 {
            let (test, then) = clauses.remove(0);
            items.extend([test, group(then), group(otherwise)]);
            return Doc::list(items);
        }
        let clauses =
            clauses.into_iter().map(|(test, body)| Doc::list([test].into_iter().chain(body).collect()));
        Doc::form("cond", clauses.chain((!otherwise.is_empty()).then(|| Doc::form("else", otherwise))))
    }

    /// The `if` that is the whole of an else arm, if it can be the next clause of a `cond`.
    fn else_if(&self, lines: &mut Lines<'a>, outer: &Inst) -> Option<Tree<'a>> {
        let fits = |tree: &Tree| {
            let is_named_else =
                self.names.get(&tree.inst.operands.first().copied()?).is_some_and(|name| name == "else");
            (tree.inst.op == Op::If && !self.needs_label(tree.inst) && !is_named_else).then_some(())
        };
        match (&lines.statements[..], &lines.end) {
            ([], End::Result(tree)) => fits(tree)?,
            ([tree], End::Implied)
                if tree.inst.results.is_empty()
                    && (outer.results.is_empty() || !self.exited[tree.inst.label()]) =>
            {
                fits(tree)?
            }
            _ => return None,
        }
        match std::mem::replace(&mut lines.end, End::Implied) {
            End::Result(tree) => Some(tree),
            _ => lines.statements.pop(),
        }
    }
}

fn next_number(numbered: &mut u32) -> String {
    *numbered += 1;
    format!("%{numbered}")
}

/// Several statements as one form.
pub(super) fn group(mut docs: Vec<Doc>) -> Doc {
    let stands_alone = matches!(&docs[..], [only] if !matches!(only.head(), Some("let" | "var")));
    if stands_alone { docs.remove(0) } else { Doc::form("do", docs) }
}

/// Whether the first operand is a literal, or a `vector` that starts with one, which `(f32 ...)` would type
/// rather than convert.
fn may_be_literal(tree: &Tree) -> bool {
    match tree.inner.first() {
        Some(Some(inner)) => inner.inst.op == Op::Vector && may_be_literal(inner),
        _ => matches!(tree.inst.operands[0], Value::Literal(_)),
    }
}
