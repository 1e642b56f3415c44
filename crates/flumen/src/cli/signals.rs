//! Handles Ctrl-C and `kill`, so that the program stops its tasks and cleans up before it exits.

use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use flumen_exec::Interrupt;
use tokio::signal::unix::{SignalKind, signal};

/// How long the program gets to stop by itself. Only running jobs check for an interrupt, so after
/// this time, or at a second signal, the process just exits. The next run then cleans up.
const GRACE_PERIOD: Duration = Duration::from_secs(4);

static EXIT_STATUS: OnceLock<u8> = OnceLock::new();

/// The interrupt that the first signal raises. The first call installs the handlers.
pub(super) fn interrupt() -> Interrupt {
    static INTERRUPT: LazyLock<Interrupt> = LazyLock::new(|| {
        let interrupt = Interrupt::default();
        // If this fails, a signal ends the program at once, which is safe too.
        let _ = install_handlers(interrupt.clone());
        interrupt
    });
    INTERRUPT.clone()
}

/// If a signal has arrived, the status that a shell reports for a program which that signal ended.
pub(super) fn exit_status() -> Option<u8> {
    EXIT_STATUS.get().copied()
}

fn install_handlers(interrupt: Interrupt) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // The handlers are registered before the thread starts, so that no early signal is missed.
    let entered = runtime.enter();
    let mut sigint = signal(SignalKind::interrupt())?;
    let mut sigterm = signal(SignalKind::terminate())?;
    drop(entered);

    let mut next_signal = async move || {
        tokio::select! {
            _ = sigint.recv() => SignalKind::interrupt(),
            _ = sigterm.recv() => SignalKind::terminate(),
        }
    };
    let handle_signals = move || {
        let status = 128 + runtime.block_on(next_signal()).as_raw_value();
        let _ = EXIT_STATUS.set(status as u8);
        interrupt.raise();
        let _ = runtime.block_on(async { tokio::time::timeout(GRACE_PERIOD, next_signal()).await });
        std::process::exit(status)
    };
    std::thread::Builder::new()
        .name("flumen-signals".into())
        .spawn(handle_signals)?;
    Ok(())
}
