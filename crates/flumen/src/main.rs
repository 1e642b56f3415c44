//! The `flumen` program.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    print_panics_of_main_thread_only();
    flumen::App::new().main()
}

/// A library may panic on a damaged file. On any thread but the main one, the engine catches the
/// panic and reports it as an error, so Rust's own message would only be noise.
fn print_panics_of_main_thread_only() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if std::thread::current().name() == Some("main") {
            default_hook(panic);
        }
    }));
}
