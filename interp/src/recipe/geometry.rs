//! Recipes for vector and matrix arithmetic. Every sum is taken from its first term.

use sxir_grammar::{Op, Ty};

use super::Operand;
use super::term::{Term, reduce};

type Vector<'r> = Vec<Term<'r>>;
/// Columns.
type Matrix<'r> = Vec<Vector<'r>>;

pub(super) fn define<'r>(op: Op, operands: &[Operand<'r>]) -> Vector<'r> {
    let scalars: Vec<&[Term]> = operands.iter().map(|operand| &operand.scalars[..]).collect();
    match (op, &scalars[..]) {
        (Op::Scale, &[x, &[factor]]) => scale(x, factor),
        (Op::Dot, &[a, b]) => vec![dot(a, b)],
        (Op::Cross, &[a, b]) => [(1, 2), (2, 0), (0, 1)].map(|(i, j)| a[i] * b[j] - b[i] * a[j]).into(),
        (Op::Length, &[x]) => vec![length(x)],
        (Op::Distance, &[a, b]) => vec![length(&difference(a, b))],
        (Op::Normalize, &[x]) => scale(x, x[0].number(1) / length(x)),
        (Op::FaceForward, &[normal, incident, reference]) => {
            let faces = dot(reference, incident).lt(0);
            normal.iter().map(|&n| faces.select(n, -n)).collect()
        }
        (Op::Reflect, &[incident, normal]) => difference(incident, &scale(normal, dot(normal, incident) * 2)),
        (Op::Refract, &[incident, normal, &[eta]]) => {
            let (d, one) = (dot(normal, incident), eta.number(1));
            let k = one - eta * eta * (one - d * d);
            let bent = difference(&scale(incident, eta), &scale(normal, eta * d + k.unary(Op::Sqrt)));
            let reflects = k.lt(0);
            bent.into_iter().map(|x| reflects.select(x.number(0), x)).collect()
        }
        (Op::MatMul, _) => {
            // A vector on the left is one row, and on the right one column.
            let rows = if let Ty::Matrix(..) = operands[0].ty {
                transpose(&columns(&operands[0]))
            } else {
                columns(&operands[0])
            };
            columns(&operands[1]).iter().flat_map(|column| rows.iter().map(|row| dot(row, column))).collect()
        }
        (Op::Outer, &[column, row]) => row.iter().flat_map(|&factor| scale(column, factor)).collect(),
        (Op::Transpose, _) => transpose(&columns(&operands[0])).concat(),
        (Op::Determinant, _) => vec![determinant(&columns(&operands[0]))],
        (Op::Inverse, _) => {
            let m = &columns(&operands[0]);
            let whole = determinant(m);
            (0..m.len())
                .flat_map(|column| (0..m.len()).map(move |row| cofactor(m, row, column) / whole))
                .collect()
        }
        _ => unreachable!("`{op}` has no recipe"),
    }
}

fn scale<'r>(x: &[Term<'r>], factor: Term<'r>) -> Vector<'r> {
    x.iter().map(|&x| x * factor).collect()
}

fn difference<'r>(a: &[Term<'r>], b: &[Term<'r>]) -> Vector<'r> {
    a.iter().zip(b).map(|(&a, &b)| a - b).collect()
}

fn dot<'r>(a: &[Term<'r>], b: &[Term<'r>]) -> Term<'r> {
    reduce(a.iter().zip(b).map(|(&a, &b)| a * b), Op::Add)
}

fn length<'r>(x: &[Term<'r>]) -> Term<'r> {
    dot(x, x).unary(Op::Sqrt)
}

fn columns<'r>(operand: &Operand<'r>) -> Matrix<'r> {
    let rows = if let Ty::Matrix(_, rows, _) = operand.ty { rows.into() } else { operand.scalars.len() };
    operand.scalars.chunks(rows).map(<[Term]>::to_vec).collect()
}

fn transpose<'r>(m: &Matrix<'r>) -> Matrix<'r> {
    (0..m[0].len()).map(|row| m.iter().map(|column| column[row]).collect()).collect()
}

fn determinant<'r>(m: &Matrix<'r>) -> Term<'r> {
    if m.len() == 1 {
        m[0][0]
    } else {
        reduce((0..m.len()).map(|row| m[0][row] * cofactor(m, 0, row)), Op::Add)
    }
}

fn cofactor<'r>(m: &Matrix<'r>, column: usize, row: usize) -> Term<'r> {
    let mut minor = m.clone();
    minor.remove(column);
    for remaining in &mut minor {
        remaining.remove(row);
    }
    if (column + row).is_multiple_of(2) { determinant(&minor) } else { -determinant(&minor) }
}
