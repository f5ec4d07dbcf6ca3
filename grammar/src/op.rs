//! The table of operations. The reader, the printer, the verifier, help and the reference page all
//! read it; what an operation computes is in `sxir-interp`.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

use crate::typing::{Gives, Takes};
use crate::{Imm, Memories, Order, Scalar, Scan, Scope, Sync, Ty, Word, words};

#[derive(Debug)]
pub struct OpInfo {
    pub name: &'static str,
    pub group: Group,
    /// One line of prose.
    pub summary: &'static str,
    /// Each operand's name and rule.
    pub takes: &'static [(&'static str, Takes)],
    pub gives: Gives,
    pub effect: Effect,
    pub options: Options,
}

/// What an operation does besides giving its results, which is what decides whether it may move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing, so it may run anywhere. Its result may still be an undefined value.
    Pure,
    /// Nothing, but some operands are a fault, so it may not run where it would not have.
    Partial,
    /// Nothing, but its result tells where in the dispatch it runs.
    Position,
    /// It makes a variable.
    Allocates,
    Reads,
    Writes,
    Atomic,
    /// It orders memory, and may wait for other lanes.
    Synchronises,
    /// Its result depends on which lanes run it together.
    Convergent,
    /// Whatever its callee does.
    Calls,
    Construct,
    Terminator,
}

/// The part of an instruction's text that is not operands, and becomes its [`Imm`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Options {
    None,
    /// A type, before the operands.
    Type,
    /// Optionally `:x`, `:y` or `:z`.
    Axis,
    /// Two to four of `:x :y :z :w`.
    Components,
    /// `:scope`, `:order` and `:memory`.
    Sync,
    /// `:scan` or `:cluster`.
    Scan,
    /// Keywords, each with an operand.
    Extras,
    /// Optionally `:uniform`.
    Uniform,
    /// Optionally a string.
    Text,
    /// A syntax of its own.
    Special,
}

words! {
    pub enum Group {
        Control = "Control",
        Arithmetic = "Arithmetic",
        Comparison = "Comparison and choice",
        Bits = "Bits",
        Conversion = "Conversion and packing",
        Maths = "Maths",
        Geometry = "Vectors and matrices",
        Composite = "Composites",
        Memory = "Memory",
        Atomic = "Atomics and barriers",
        Image = "Images",
        Position = "Position in the dispatch",
        Subgroup = "Subgroups",
        Warp = "Subgroups with explicit masks",
        Stage = "Graphics stages",
        Debug = "Debugging",
    }
}

macro_rules! operations {
    ($($group:ident {$(
        #[doc = $summary:literal]
        $op:ident $name:literal ($($operand:ident: $takes:expr),*) -> $gives:expr, $effect:ident $(, $options:ident)?;
    )*})*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Op { $($(#[doc = $summary] $op,)*)* }

        const ALL: &[Op] = &[$($(Op::$op,)*)*];

        static TABLE: &[OpInfo] = &[$($(OpInfo {
            name: $name,
            group: Group::$group,
            summary: $summary.trim_ascii(),
            takes: &[$((stringify!($operand), { use Takes::*; $takes })),*],
            gives: { use Gives::*; $gives },
            effect: Effect::$effect,
            options: [$(Options::$options,)? Options::None][0],
        },)*)*];
    };
}

const BOOL: Ty = Ty::BOOL;
const U32: Ty = Ty::U32;
const U64: Ty = Ty::U64;
const BALLOT: Ty = Ty::BALLOT;
const F32X2: Ty = Ty::Vector(2, Scalar::F32);
const F32X4: Ty = Ty::Vector(4, Scalar::F32);

operations! {
    Control {
        /// A region that `exit` can leave early.
        Block "block" () -> Custom, Construct, Special;
        /// Runs one of two regions.
        If "if" (condition: Is(BOOL)) -> Custom, Construct, Special;
        /// Runs the one region whose case holds the selector. There is no fall-through.
        Switch "switch" (selector: Index) -> Custom, Construct, Special;
        /// Runs its region again at each `continue`; reaching the end leaves it.
        Loop "loop" (initial: Rest) -> Custom, Construct, Special;
        /// Leaves an enclosing construct, giving it its results.
        Exit "exit" (values: Rest) -> Nothing, Terminator, Special;
        /// Starts the next trip of an enclosing loop, with new values for its parameters.
        Continue "continue" (values: Rest) -> Nothing, Terminator, Special;
        /// Leaves the function.
        Return "return" (values: Rest) -> Nothing, Terminator;
        /// A fault if any lane gets here.
        Unreachable "unreachable" () -> Nothing, Terminator;
        /// Drops the fragment. The invocation may end, or go on as a helper.
        Discard "discard" () -> Nothing, Terminator;
        /// Drops the fragment and ends the invocation.
        Terminate "terminate" () -> Nothing, Terminator;
        /// Calls a function. There is no recursion.
        Call "call" (arguments: Rest) -> Custom, Calls, Special;
    }
    Arithmetic {
        /// Sum. Integers wrap.
        Add "+" (a: Number, b: Same) -> Same, Pure;
        /// Difference. Integers wrap.
        Sub "-" (a: Number, b: Same) -> Same, Pure;
        /// Product, component by component. Integers wrap.
        Mul "*" (a: Number, b: Same) -> Same, Pure;
        /// Quotient. Integers round toward zero; a zero divisor, or the least integer over -1, is a fault.
        Div "/" (a: Number, b: Same) -> Same, Partial;
        /// Remainder with the dividend's sign, faulting as `/` does. For floats, a - b·trunc(a/b).
        Rem "rem" (a: Number, b: Same) -> Same, Partial;
        /// Remainder with the divisor's sign, faulting as `/` does. For floats, a - b·floor(a/b).
        Mod "mod" (a: Number, b: Same) -> Same, Partial;
        /// Negation, also written `(- x)`. Integers wrap.
        Neg "neg" (x: Number) -> Same, Pure;
        /// Magnitude. The least integer stays as it is.
        Abs "abs" (x: Signed) -> Same, Pure;
        /// -1, 0 or 1. A float zero or NaN stays as it is.
        Sign "sign" (x: Signed) -> Same, Pure;
        /// The lesser. -0.0 is less than 0.0, and a NaN loses to a number.
        Min "min" (a: Number, b: Same) -> Same, Pure;
        /// The greater. 0.0 is greater than -0.0, and a NaN loses to a number.
        Max "max" (a: Number, b: Same) -> Same, Pure;
        /// min(max(x, low), high); an undefined value if low > high.
        Clamp "clamp" (x: Number, low: Same, high: Same) -> Same, Pure;
        /// The upper half of the double-width product.
        MulHigh "mul-high" (a: Integer, b: Same) -> Same, Pure;
        /// The wrapped sum, and 1 if it carried.
        AddCarry "add-carry" (a: Unsigned, b: Same) -> Both, Pure;
        /// The wrapped difference, and 1 if it borrowed.
        SubBorrow "sub-borrow" (a: Unsigned, b: Same) -> Both, Pure;
        /// Sum, or the nearest that the type holds.
        AddSaturating "add-saturating" (a: Integer, b: Same) -> Same, Pure;
        /// The dot product of two sets of four bytes, each signed if its word is. It is an i32 if either word is.
        PackedDot "packed-dot" (a: Index, b: Index) -> Custom, Pure;
    }
    Comparison {
        /// Equal. False for a NaN.
        Eq "=" (a: Basic, b: Same) -> Bools, Pure;
        /// Not equal. True for a NaN.
        Ne "!=" (a: Basic, b: Same) -> Bools, Pure;
        /// Less. False for a NaN.
        Lt "<" (a: Number, b: Same) -> Bools, Pure;
        /// Less or equal. False for a NaN.
        Le "<=" (a: Number, b: Same) -> Bools, Pure;
        /// Greater. False for a NaN.
        Gt ">" (a: Number, b: Same) -> Bools, Pure;
        /// Greater or equal. False for a NaN.
        Ge ">=" (a: Number, b: Same) -> Bools, Pure;
        /// Whether a float is not a number.
        IsNan "is-nan" (x: Float) -> Bools, Pure;
        /// Whether a float is infinite.
        IsInf "is-inf" (x: Float) -> Bools, Pure;
        /// Logical negation.
        Not "not" (x: Logical) -> Same, Pure;
        /// Whether any component is true.
        Any "any" (x: BoolVector) -> Element, Pure;
        /// Whether every component is true.
        All "all" (x: BoolVector) -> Element, Pure;
        /// One of two values, both already computed. The one not chosen may be undefined.
        Select "select" (condition: Condition, then: Anything, otherwise: Same) -> Same, Pure;
    }
    Bits {
        /// Bitwise and. On bools, an `and` that evaluates both operands.
        BitAnd "bit-and" (a: Bits, b: Same) -> Same, Pure;
        /// Bitwise or. On bools, an `or` that evaluates both operands.
        BitOr "bit-or" (a: Bits, b: Same) -> Same, Pure;
        /// Bitwise exclusive or.
        BitXor "bit-xor" (a: Bits, b: Same) -> Same, Pure;
        /// Every bit flipped.
        BitNot "bit-not" (x: Integer) -> Same, Pure;
        /// Shift left; an undefined value unless 0 <= count < the width.
        Shl "shl" (x: Integer, count: Counts) -> Same, Pure;
        /// Shift right, keeping a signed integer's sign; an undefined value unless 0 <= count < the width.
        Shr "shr" (x: Integer, count: Counts) -> Same, Pure;
        /// How many bits are set.
        BitCount "bit-count" (x: Integer) -> Same, Pure;
        /// The bits in the opposite order.
        BitReverse "bit-reverse" (x: Integer) -> Same, Pure;
        /// The position of the lowest set bit, or all ones if there is none.
        FindLsb "find-lsb" (x: Integer) -> Same, Pure;
        /// The position of the highest set bit (clear bit, for a negative), or all ones if there is none.
        FindMsb "find-msb" (x: Integer) -> Same, Pure;
        /// A field of bits, sign-extended if signed; an undefined value if it passes the top.
        BitExtract "bit-extract" (x: Integer, offset: Is(U32), count: Is(U32)) -> Same, Pure;
        /// `x` with a field replaced by the low bits of `field`; an undefined value if it passes the top.
        BitInsert "bit-insert" (x: Integer, field: Same, offset: Is(U32), count: Is(U32)) -> Same, Pure;
    }
    Conversion {
        /// The same number in another scalar type, also written `(f32 x)`. A float that no integer holds is a fault.
        Convert "convert" (x: Basic) -> Custom, Partial, Type;
        /// The same bits as another type of the same size. Lower components are the lower bits.
        Bitcast "bitcast" (x: Number) -> Custom, Pure, Type;
        /// Rounded to f16 and back, with zero for anything below f16's normal range.
        QuantizeF16 "quantize-f16" (x: Single) -> Same, Pure;
        /// Four floats in [0, 1] as bytes.
        PackUnorm4x8 "pack-unorm4x8" (x: Is(F32X4)) -> Is(U32), Pure;
        /// Four floats in [-1, 1] as signed bytes.
        PackSnorm4x8 "pack-snorm4x8" (x: Is(F32X4)) -> Is(U32), Pure;
        /// Two floats in [0, 1] as 16-bit integers.
        PackUnorm2x16 "pack-unorm2x16" (x: Is(F32X2)) -> Is(U32), Pure;
        /// Two floats in [-1, 1] as signed 16-bit integers.
        PackSnorm2x16 "pack-snorm2x16" (x: Is(F32X2)) -> Is(U32), Pure;
        /// Two floats as f16s.
        PackHalf2x16 "pack-half2x16" (x: Is(F32X2)) -> Is(U32), Pure;
        /// Four bytes as floats in [0, 1].
        UnpackUnorm4x8 "unpack-unorm4x8" (x: Is(U32)) -> Is(F32X4), Pure;
        /// Four signed bytes as floats in [-1, 1].
        UnpackSnorm4x8 "unpack-snorm4x8" (x: Is(U32)) -> Is(F32X4), Pure;
        /// Two 16-bit integers as floats in [0, 1].
        UnpackUnorm2x16 "unpack-unorm2x16" (x: Is(U32)) -> Is(F32X2), Pure;
        /// Two signed 16-bit integers as floats in [-1, 1].
        UnpackSnorm2x16 "unpack-snorm2x16" (x: Is(U32)) -> Is(F32X2), Pure;
        /// Two f16s as floats.
        UnpackHalf2x16 "unpack-half2x16" (x: Is(U32)) -> Is(F32X2), Pure;
    }
    Maths {
        /// Rounded down.
        Floor "floor" (x: Float) -> Same, Pure;
        /// Rounded up.
        Ceil "ceil" (x: Float) -> Same, Pure;
        /// Rounded toward zero.
        Trunc "trunc" (x: Float) -> Same, Pure;
        /// Rounded to the nearest whole number, ties away from zero.
        Round "round" (x: Float) -> Same, Pure;
        /// Rounded to the nearest whole number, ties to even.
        RoundEven "round-even" (x: Float) -> Same, Pure;
        /// x - floor(x).
        Fract "fract" (x: Float) -> Same, Pure;
        /// The fraction and the whole part, both with the sign of x.
        Modf "modf" (x: Float) -> Both, Pure;
        /// A significand in [0.5, 1) and its exponent. Zero, infinity and NaN give themselves and 0.
        Frexp "frexp" (x: Float) -> WithExponent, Pure;
        /// x·2^exponent, rounded once.
        Ldexp "ldexp" (x: Float, exponent: Exponents) -> Same, Pure;
        /// a·b + c, rounded once.
        Fma "fma" (a: Float, b: Same, c: Same) -> Same, Pure;
        /// a·(1 - t) + b·t.
        Mix "mix" (a: Float, b: Same, t: Same) -> Same, Pure;
        /// 0.0 if x < edge, else 1.0.
        Step "step" (edge: Float, x: Same) -> Same, Pure;
        /// t·t·(3 - 2t), where t is (x - low)/(high - low) clamped to [0, 1].
        Smoothstep "smoothstep" (low: Float, high: Same, x: Same) -> Same, Pure;
        /// Square root.
        Sqrt "sqrt" (x: Float) -> Same, Pure;
        /// 1/sqrt(x).
        InverseSqrt "inverse-sqrt" (x: Float) -> Same, Pure;
        /// Degrees as radians.
        Radians "radians" (x: Short) -> Same, Pure;
        /// Radians as degrees.
        Degrees "degrees" (x: Short) -> Same, Pure;
        /// Sine.
        Sin "sin" (x: Short) -> Same, Pure;
        /// Cosine.
        Cos "cos" (x: Short) -> Same, Pure;
        /// Tangent.
        Tan "tan" (x: Short) -> Same, Pure;
        /// Inverse sine.
        Asin "asin" (x: Short) -> Same, Pure;
        /// Inverse cosine.
        Acos "acos" (x: Short) -> Same, Pure;
        /// Inverse tangent.
        Atan "atan" (x: Short) -> Same, Pure;
        /// The angle of the point (x, y), in [-π, π].
        Atan2 "atan2" (y: Short, x: Same) -> Same, Pure;
        /// Hyperbolic sine.
        Sinh "sinh" (x: Short) -> Same, Pure;
        /// Hyperbolic cosine.
        Cosh "cosh" (x: Short) -> Same, Pure;
        /// Hyperbolic tangent.
        Tanh "tanh" (x: Short) -> Same, Pure;
        /// Inverse hyperbolic sine.
        Asinh "asinh" (x: Short) -> Same, Pure;
        /// Inverse hyperbolic cosine.
        Acosh "acosh" (x: Short) -> Same, Pure;
        /// Inverse hyperbolic tangent.
        Atanh "atanh" (x: Short) -> Same, Pure;
        /// e^x.
        Exp "exp" (x: Short) -> Same, Pure;
        /// 2^x.
        Exp2 "exp2" (x: Short) -> Same, Pure;
        /// Natural logarithm.
        Log "log" (x: Short) -> Same, Pure;
        /// Logarithm to base 2.
        Log2 "log2" (x: Short) -> Same, Pure;
        /// x^y, with C's special cases.
        Pow "pow" (x: Short, y: Same) -> Same, Pure;
    }
    Geometry {
        /// Every component times one scalar.
        Scale "scale" (x: FloatComposite, factor: Element) -> Same, Pure;
        /// The sum of the products of the components, added from the first.
        Dot "dot" (a: FloatVector, b: Same) -> Element, Pure;
        /// Cross product.
        Cross "cross" (a: FloatTriple, b: Same) -> Same, Pure;
        /// sqrt(dot(x, x)).
        Length "length" (x: Float) -> Element, Pure;
        /// length(a - b).
        Distance "distance" (a: Float, b: Same) -> Element, Pure;
        /// x·inverse-sqrt(dot(x, x)).
        Normalize "normalize" (x: Float) -> Same, Pure;
        /// The normal if dot(reference, incident) < 0, else its negation.
        FaceForward "face-forward" (normal: Float, incident: Same, reference: Same) -> Same, Pure;
        /// incident - 2·dot(normal, incident)·normal.
        Reflect "reflect" (incident: Float, normal: Same) -> Same, Pure;
        /// The refracted direction for a ratio of indices `eta`, or zero on total reflection.
        Refract "refract" (incident: Float, normal: Same, eta: Element) -> Same, Pure;
        /// Matrix times matrix, matrix times column vector, or row vector times matrix.
        MatMul "mat-mul" (a: FloatComposite, b: Factor) -> Custom, Pure;
        /// A column times a row.
        Outer "outer" (column: FloatVector, row: Factor) -> Custom, Pure;
        /// Rows as columns.
        Transpose "transpose" (m: Matrix) -> Custom, Pure;
        /// The determinant, by cofactors down the first column.
        Determinant "determinant" (m: Square) -> Element, Pure;
        /// The adjugate over the determinant.
        Inverse "inverse" (m: Square) -> Same, Pure;
    }
    Composite {
        /// A vector of the components of its operands, which may be vectors themselves.
        Vector "vector" (parts: Rest) -> Custom, Pure;
        /// A matrix from its columns, an array from its elements, or a struct from its fields.
        Make "make" (members: Rest) -> Custom, Pure, Type;
        /// The member at a path. Only a vector's index may be computed; out of range it is a fault.
        Extract "extract" (composite: Anything, path: Rest) -> Custom, Partial;
        /// A copy with the member at a path replaced by the last operand.
        Insert "insert" (composite: Anything, path: Rest) -> Custom, Partial;
        /// A vector of chosen components.
        Swizzle "swizzle" (v: Basic) -> Custom, Pure, Components;
    }
    Memory {
        /// A new local variable, undefined unless given a value. Its result is a pointer.
        Var "var" (initial: Rest) -> Custom, Allocates, Special;
        /// A pointer to the member at a path. An index past a fixed length is a fault, even if unused.
        At "at" (pointer: Pointer, path: Rest) -> Custom, Partial;
        /// The value behind a pointer.
        Load "load" (pointer: Readable) -> Pointee, Reads;
        /// Writes a value through a pointer.
        Store "store" (pointer: Writable, value: Pointee) -> Nothing, Writes;
        /// How many elements a runtime array has in the buffer that is bound.
        ArrayLength "array-length" (pointer: RuntimeArray) -> Is(U32), Pure;
        /// One of the buffers, images or samplers at a binding with a `:count`. `:uniform` promises that all invocations pick the same.
        Pick "pick" (several: Several, index: Index) -> Custom, Partial, Uniform;
        /// A pointer to the value of this type at a device address. Using it is a fault unless it is aligned, and inside a buffer.
        Deref "deref" (address: Is(U64)) -> Custom, Pure, Special;
    }
    Atomic {
        /// Reads atomically.
        AtomicLoad "atomic-load" (pointer: Atomic) -> Pointee, Atomic, Sync;
        /// Writes atomically.
        AtomicStore "atomic-store" (pointer: Atomic, value: Pointee) -> Nothing, Atomic, Sync;
        /// Writes, and gives the old value.
        AtomicExchange "atomic-exchange" (pointer: Atomic, value: Pointee) -> Pointee, Atomic, Sync;
        /// Writes `value` if memory has the bits of `expected`, and gives the old value.
        AtomicCompareExchange "atomic-compare-exchange" (pointer: Atomic, expected: Pointee, value: Pointee) -> Pointee, Atomic, Sync;
        /// Adds, and gives the old value.
        AtomicAdd "atomic-add" (pointer: Atomic, value: Pointee) -> Pointee, Atomic, Sync;
        /// Subtracts, and gives the old value.
        AtomicSub "atomic-sub" (pointer: AtomicInteger, value: Pointee) -> Pointee, Atomic, Sync;
        /// Keeps the lesser, and gives the old value.
        AtomicMin "atomic-min" (pointer: Atomic, value: Pointee) -> Pointee, Atomic, Sync;
        /// Keeps the greater, and gives the old value.
        AtomicMax "atomic-max" (pointer: Atomic, value: Pointee) -> Pointee, Atomic, Sync;
        /// Bitwise and, giving the old value.
        AtomicAnd "atomic-and" (pointer: AtomicInteger, value: Pointee) -> Pointee, Atomic, Sync;
        /// Bitwise or, giving the old value.
        AtomicOr "atomic-or" (pointer: AtomicInteger, value: Pointee) -> Pointee, Atomic, Sync;
        /// Bitwise exclusive or, giving the old value.
        AtomicXor "atomic-xor" (pointer: AtomicInteger, value: Pointee) -> Pointee, Atomic, Sync;
        /// Waits for the workgroup or patch, all of which must get here together, or for the subgroup's active lanes.
        Barrier "barrier" () -> Nothing, Synchronises, Sync;
        /// Orders this lane's accesses, without waiting.
        Fence "fence" () -> Nothing, Synchronises, Sync;
    }
    Image {
        /// A texel of a storage image or subpass input; an undefined value outside it.
        ImageRead "image-read" (image: Image, address: OfImage) -> Custom, Reads, Extras;
        /// Writes a texel, unless it is outside the image.
        ImageWrite "image-write" (image: Image, address: OfImage, texel: OfImage) -> Custom, Writes, Extras;
        /// A pointer to a texel, for an atomic. Using it is a fault outside the image.
        Texel "texel" (image: Image, address: OfImage) -> Custom, Pure, Extras;
        /// A texel of a texture, unfiltered; an undefined value outside it.
        Fetch "fetch" (texture: Image, address: OfImage) -> Custom, Reads, Extras;
        /// The filtered value at a place. Outside a fragment shader it needs `:lod`, or `:dx` and `:dy`.
        Sample "sample" (texture: Image, place: OfImage) -> Custom, Convergent, Extras;
        /// The same, with the place and `:compare` divided by the place's last component.
        SampleProjected "sample-projected" (texture: Image, place: OfImage) -> Custom, Convergent, Extras;
        /// One component of each of the four texels that a linear filter would mix.
        Gather "gather" (texture: Image, place: OfImage) -> Custom, Reads, Extras;
        /// The level that `sample` would use, and the same before it is clamped.
        QueryLod "query-lod" (texture: Image, place: OfImage) -> Custom, Convergent, Extras;
        /// The texels along each axis, and then the layers if it has them.
        ImageSize "image-size" (image: Image) -> Custom, Pure, Extras;
        /// How many mip levels a texture has.
        ImageLevels "image-levels" (texture: Image) -> Custom, Pure, Extras;
        /// How many samples each texel has.
        ImageSamples "image-samples" (image: Image) -> Custom, Pure, Extras;
    }
    Position {
        /// This invocation's place in the whole dispatch.
        GlobalId "global-id" () -> Axes, Position, Axis;
        /// This invocation's place in its workgroup.
        LocalId "local-id" () -> Axes, Position, Axis;
        /// `local-id` as one number, with x running fastest.
        LocalIndex "local-index" () -> Is(U32), Position;
        /// This workgroup's place in the dispatch.
        WorkgroupId "workgroup-id" () -> Axes, Position, Axis;
        /// How many workgroups the dispatch has.
        WorkgroupCount "workgroup-count" () -> Axes, Position, Axis;
        /// How many invocations a workgroup has.
        WorkgroupSize "workgroup-size" () -> Axes, Position, Axis;
        /// This invocation's place in its subgroup.
        LaneId "lane-id" () -> Is(U32), Position;
        /// This subgroup's place in its workgroup.
        SubgroupId "subgroup-id" () -> Is(U32), Position;
        /// How many subgroups a workgroup has.
        SubgroupCount "subgroup-count" () -> Is(U32), Position;
        /// How many lanes a full subgroup has.
        SubgroupSize "subgroup-size" () -> Is(U32), Position;
    }
    Subgroup {
        /// True in the lowest active lane only.
        Elect "elect" () -> Is(BOOL), Convergent;
        /// Whether the operand is true in every active lane.
        VoteAll "vote-all" (x: Is(BOOL)) -> Is(BOOL), Convergent;
        /// Whether the operand is true in any active lane.
        VoteAny "vote-any" (x: Is(BOOL)) -> Is(BOOL), Convergent;
        /// Whether the operand is equal in all active lanes, as `=` has it: a NaN never is.
        VoteEqual "vote-equal" (x: Basic) -> Is(BOOL), Convergent;
        /// One bit for each active lane whose operand is true.
        Ballot "ballot" (x: Is(BOOL)) -> Is(BALLOT), Convergent;
        /// This lane's bit of a ballot, which must be the same in all active lanes.
        InverseBallot "inverse-ballot" (ballot: Is(BALLOT)) -> Is(BOOL), Convergent;
        /// One lane's bit of a ballot; an undefined value past the subgroup's size.
        BallotBit "ballot-bit" (ballot: Is(BALLOT), lane: Is(U32)) -> Is(BOOL), Position;
        /// How many lanes a ballot holds; with `:scan`, how many up to this one.
        BallotCount "ballot-count" (ballot: Is(BALLOT)) -> Is(U32), Position, Scan;
        /// The lowest lane of a ballot; an undefined value if it has none.
        BallotLowest "ballot-lowest" (ballot: Is(BALLOT)) -> Is(U32), Position;
        /// The highest lane of a ballot; an undefined value if it has none.
        BallotHighest "ballot-highest" (ballot: Is(BALLOT)) -> Is(U32), Position;
        /// A ballot of just this lane.
        MaskEq "mask-eq" () -> Is(BALLOT), Position;
        /// A ballot of the lanes before this one, active or not.
        MaskLt "mask-lt" () -> Is(BALLOT), Position;
        /// A ballot of this lane and those before it.
        MaskLe "mask-le" () -> Is(BALLOT), Position;
        /// A ballot of the lanes after this one, up to the subgroup's size.
        MaskGt "mask-gt" () -> Is(BALLOT), Position;
        /// A ballot of this lane and those after it.
        MaskGe "mask-ge" () -> Is(BALLOT), Position;
        /// One lane's value. All active lanes must name the same lane.
        Broadcast "broadcast" (x: Basic, lane: Is(U32)) -> Same, Convergent;
        /// The lowest active lane's value.
        BroadcastFirst "broadcast-first" (x: Basic) -> Same, Convergent;
        /// Another lane's value; an undefined value if that lane is not active, as in all shuffles.
        Shuffle "shuffle" (x: Basic, lane: Is(U32)) -> Same, Convergent;
        /// The value in lane `lane-id` xor `bits`.
        ShuffleXor "shuffle-xor" (x: Basic, bits: Is(U32)) -> Same, Convergent;
        /// The value in lane `lane-id` - `delta`.
        ShuffleUp "shuffle-up" (x: Basic, delta: Is(U32)) -> Same, Convergent;
        /// The value in lane `lane-id` + `delta`.
        ShuffleDown "shuffle-down" (x: Basic, delta: Is(U32)) -> Same, Convergent;
        /// The value `delta` lanes on, going round within each `cluster` lanes, which is a power of two.
        Rotate "rotate" (x: Basic, delta: Is(U32), cluster: Is(U32)) -> Same, Convergent;
        /// The value in one lane of this lane's quad of four. All of the quad must name the same lane.
        QuadBroadcast "quad-broadcast" (x: Basic, lane: Is(U32)) -> Same, Convergent;
        /// The value across the quad: `bits` is 1 for horizontally, 2 for vertically, 3 for diagonally.
        QuadSwap "quad-swap" (x: Basic, bits: Is(U32)) -> Same, Convergent;
        /// The sum over the active lanes, lowest first.
        SubgroupAdd "subgroup-add" (x: Number) -> Same, Convergent, Scan;
        /// The product over the active lanes, lowest first.
        SubgroupMul "subgroup-mul" (x: Number) -> Same, Convergent, Scan;
        /// The least over the active lanes.
        SubgroupMin "subgroup-min" (x: Number) -> Same, Convergent, Scan;
        /// The greatest over the active lanes.
        SubgroupMax "subgroup-max" (x: Number) -> Same, Convergent, Scan;
        /// Bitwise and over the active lanes.
        SubgroupAnd "subgroup-and" (x: Bits) -> Same, Convergent, Scan;
        /// Bitwise or over the active lanes.
        SubgroupOr "subgroup-or" (x: Bits) -> Same, Convergent, Scan;
        /// Bitwise exclusive or over the active lanes.
        SubgroupXor "subgroup-xor" (x: Bits) -> Same, Convergent, Scan;
    }
    Warp {
        /// `ballot` in a subgroup of at most 32. It is a fault unless `mask` is exactly the active lanes.
        WarpBallot "warp-ballot" (mask: Is(U32), x: Is(BOOL)) -> Is(U32), Convergent;
        /// `shuffle`, with a mask as for `warp-ballot`.
        WarpShuffle "warp-shuffle" (mask: Is(U32), x: Is(U32), lane: Is(U32)) -> Is(U32), Convergent;
        /// A subgroup barrier, with a mask as for `warp-ballot`.
        WarpBarrier "warp-barrier" (mask: Is(U32)) -> Nothing, Synchronises;
    }
    Stage {
        /// How a value changes from one pixel to the next on its right.
        Ddx "ddx" (x: Single) -> Same, Convergent;
        /// `ddx`, from this pixel's own row or column.
        DdxFine "ddx-fine" (x: Single) -> Same, Convergent;
        /// `ddx`, which may be the same for the whole quad.
        DdxCoarse "ddx-coarse" (x: Single) -> Same, Convergent;
        /// How a value changes from one pixel to the next below it.
        Ddy "ddy" (x: Single) -> Same, Convergent;
        /// `ddy`, from this pixel's own row or column.
        DdyFine "ddy-fine" (x: Single) -> Same, Convergent;
        /// `ddy`, which may be the same for the whole quad.
        DdyCoarse "ddy-coarse" (x: Single) -> Same, Convergent;
        /// abs(ddx) + abs(ddy).
        Fwidth "fwidth" (x: Single) -> Same, Convergent;
        /// `fwidth`, from this pixel's own row or column.
        FwidthFine "fwidth-fine" (x: Single) -> Same, Convergent;
        /// `fwidth`, which may be the same for the whole quad.
        FwidthCoarse "fwidth-coarse" (x: Single) -> Same, Convergent;
        /// An input, interpolated inside both the pixel and the primitive.
        InterpolateAtCentroid "interpolate-at-centroid" (input: Interpolant) -> Pointee, Reads;
        /// An input, interpolated at one of the pixel's samples.
        InterpolateAtSample "interpolate-at-sample" (input: Interpolant, sample: Is(Ty::I32)) -> Pointee, Reads;
        /// An input, interpolated at an offset from the pixel's centre.
        InterpolateAtOffset "interpolate-at-offset" (input: Interpolant, offset: Is(F32X2)) -> Pointee, Reads;
        /// Drops the fragment, and goes on as a helper for its neighbours' derivatives.
        Demote "demote" () -> Nothing, Writes;
        /// Whether this invocation is now a helper.
        IsHelper "is-helper" () -> Is(BOOL), Reads;
        /// Sends a geometry shader's outputs on as a vertex.
        EmitVertex "emit-vertex" () -> Nothing, Writes;
        /// Ends a geometry shader's strip.
        EndPrimitive "end-primitive" () -> Nothing, Writes;
    }
    Debug {
        /// On the interpreter, prints a line for each lane: the text, with a value for each `{}`, and then any others.
        Print "print" (values: Rest) -> Custom, Writes, Text;
        /// On the interpreter, a fault in any lane where the condition is false.
        Assert "assert" (condition: Is(BOOL)) -> Nothing, Writes, Text;
        /// On the interpreter, gives the text as a warning, once in a dispatch. The run goes on.
        Warn "warn" () -> Nothing, Writes, Text;
    }
}

impl Word for Op {
    const ALL: &'static [Self] = ALL;

    fn word(self) -> &'static str {
        self.info().name
    }

    fn from_word(word: &str) -> Option<Self> {
        static BY_NAME: LazyLock<FxHashMap<&str, Op>> =
            LazyLock::new(|| ALL.iter().map(|&op| (op.word(), op)).collect());
        BY_NAME.get(word).copied()
    }
}

impl std::fmt::Display for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.word())
    }
}

impl Op {
    /// The operations that are only on matrices.
    pub const OF_MATRICES: [Self; 5] =
        [Self::MatMul, Self::Outer, Self::Transpose, Self::Determinant, Self::Inverse];

    pub fn info(self) -> &'static OpInfo {
        &TABLE[self as usize]
    }

    pub fn effect(self) -> Effect {
        self.info().effect
    }

    pub fn group(self) -> Group {
        self.info().group
    }

    pub fn is_construct(self) -> bool {
        self.effect() == Effect::Construct
    }

    pub fn is_terminator(self) -> bool {
        self.effect() == Effect::Terminator
    }

    /// Whether it may be dropped when nothing uses its results.
    pub fn is_removable(self) -> bool {
        use Effect::*;
        matches!(self.effect(), Pure | Partial | Position | Allocates | Reads | Convergent)
    }

    /// Whether its result or its effect depends on how lanes are grouped into subgroups.
    pub fn involves_subgroups(self) -> bool {
        matches!(self.group(), Group::Subgroup | Group::Warp)
            || matches!(self, Self::LaneId | Self::SubgroupId | Self::SubgroupCount | Self::SubgroupSize)
    }

    /// Whether it is one of the functions that no device rounds correctly.
    #[inline]
    pub fn is_transcendental(self) -> bool {
        use Op::*;
        matches!(self, Sin | Cos | Tan | Asin | Acos | Atan | Atan2)
            || matches!(self, Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Exp | Exp2 | Log | Log2 | Pow)
    }

    /// Whether it works on numbers and bools alone, and the same in any lane.
    pub fn only_computes(self) -> bool {
        use Group::*;
        matches!(self.group(), Arithmetic | Comparison | Bits | Conversion | Maths | Geometry)
    }

    /// Whether `:floats` means something for it, given float operands or results.
    pub fn takes_freedom(self) -> bool {
        use Group::*;
        matches!(self.group(), Arithmetic | Comparison | Conversion | Maths | Geometry)
            && !matches!(self, Self::Select | Self::Bitcast | Self::Transpose)
    }

    /// Whether a path may follow its first operand, which is a pointer.
    pub fn accesses_memory(self) -> bool {
        matches!(self, Self::Load | Self::Store | Self::ArrayLength) || self.effect() == Effect::Atomic
    }

    /// Whether the text may give it more than two operands, to be combined from the left.
    pub fn chains(self) -> bool {
        use Op::*;
        matches!(self, Add | Sub | Mul | Min | Max | BitAnd | BitOr | BitXor)
    }

    /// Whether its first two operands may be swapped.
    pub fn commutes(self) -> bool {
        use Op::*;
        matches!(self, Add | Mul | Min | Max | BitAnd | BitOr | BitXor | Eq | Ne | MulHigh | Fma | Dot)
    }

    /// The operation that a reduction or an atomic combines values with.
    pub fn combiner(self) -> Option<Self> {
        use Op::*;
        Some(match self {
            SubgroupAdd | AtomicAdd => Add,
            AtomicSub => Sub,
            SubgroupMul => Mul,
            SubgroupMin | AtomicMin => Min,
            SubgroupMax | AtomicMax => Max,
            SubgroupAnd | AtomicAnd => BitAnd,
            SubgroupOr | AtomicOr => BitOr,
            SubgroupXor | AtomicXor => BitXor,
            _ => return None,
        })
    }

    /// Its immediate when the text gives no options.
    pub fn default_imm(self) -> Imm {
        let sync = |scope, order| Imm::Sync(Sync { scope, order, memory: Memories::ALL });
        match (self.info().options, self) {
            (Options::Sync, Self::Barrier) => sync(Scope::Workgroup, Order::AcquireRelease),
            (Options::Sync, Self::Fence) => sync(Scope::Device, Order::AcquireRelease),
            (Options::Sync, _) => sync(Scope::Device, Order::Relaxed),
            (Options::Scan, _) => Imm::Scan(Scan::Reduce),
            (Options::Extras, _) => Imm::Extras(Vec::new()),
            (Options::Text, _) => Imm::Text(String::new()),
            _ => Imm::None,
        }
    }

    /// How it is written, such as `(clamp x low high)`.
    pub fn usage(self) -> String {
        let special = match self {
            Self::Block => "LABEL body...",
            Self::If => "[:label LABEL] condition then else",
            Self::Switch => "[:label LABEL] selector (case (N...) body...)... (else body...)",
            Self::Loop => "LABEL ((name value)...) body...",
            Self::Exit | Self::Continue => "LABEL values...",
            Self::Call => "FUNC arguments...",
            Self::Var => "name [TYPE] [value]",
            Self::Print => "[\"TEXT\"] values...",
            Self::Insert => "composite path... value",
            Self::Deref => "TYPE address [:layout LAYOUT] [:volatile]",
            _ => "",
        };
        if !special.is_empty() {
            return format!("({self} {special})");
        }
        let mut words = vec![self.to_string()];
        words.extend((self.info().options == Options::Type).then(|| "TYPE".to_owned()));
        for (index, (name, takes)) in self.info().takes.iter().enumerate() {
            words.push(format!("{name}{}", if *takes == Takes::Rest { "..." } else { "" }));
            words.extend((index == 0 && self.accesses_memory()).then(|| "path...".to_owned()));
        }
        words.extend(match self.info().options {
            Options::Axis => Some("[:x]".to_owned()),
            Options::Components => Some(":x :y...".to_owned()),
            Options::Sync => Some("[SYNC]".to_owned()),
            Options::Scan => Some("[SCAN]".to_owned()),
            Options::Uniform => Some("[:uniform]".to_owned()),
            Options::Text => Some("[\"TEXT\"]".to_owned()),
            Options::None | Options::Type | Options::Extras | Options::Special => None,
        });
        words.extend(self.extras().iter().map(|extra| format!("[:{extra} value]")));
        format!("({})", words.join(" "))
    }
}
