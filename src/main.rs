use std::process::ExitCode;

fn main() -> ExitCode {
    let thread = std::thread::Builder::new().stack_size(sxir::STACK_BYTES).spawn(sxir::cli::main);
    thread.expect("a thread can be started").join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
