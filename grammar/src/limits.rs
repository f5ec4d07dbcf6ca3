//! Every limit on a module's size. `docs/language.md` states them for users.

/// Bytes of text in one file.
pub const SOURCE_BYTES: usize = 256 << 20;
/// Brackets open at once. lexpr sets this one.
pub const TEXT_DEPTH: usize = 127;
/// Bytes in a name, a number or a string.
pub const ATOM_BYTES: usize = 1024;
/// Constructs and calls open at once, as SPIR-V allows.
pub const NESTING: usize = 1023;
/// Instructions in a function once all its calls are expanded.
pub const EXPANDED_INSTS: usize = 2_000_000;
/// Arrays and structs inside one another.
pub const TYPE_DEPTH: usize = 32;
/// Fields of a struct, with those of the structs inside it.
pub const STRUCT_FIELDS: usize = 16_000;
/// Scalars in one value. Memory is not a value, and may hold many more.
pub const VALUE_SCALARS: u64 = 16_384;
/// Bytes in a buffer, or in any type.
pub const BUFFER_BYTES: u64 = 1 << 31;
/// Buffers, images or samplers at one binding.
pub const DESCRIPTORS: u32 = 1 << 20;
/// Invocations in a workgroup.
pub const WORKGROUP_LANES: u64 = 1024;
/// Errors reported for one file.
pub const ERRORS: usize = 20;
