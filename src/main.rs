use std::process::ExitCode;

/// Importing and passes make millions of small lists, and so does SPIRV-Tools, which gets this allocator too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(sxir::STACK_BYTES).spawn(sxir::cli::main);
    thread.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
