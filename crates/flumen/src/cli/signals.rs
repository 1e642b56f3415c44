//! Ctrl-C and `kill`: the program stops its tasks and tidies up before it ends.

use std::io;
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;

use flumen_engine::Interrupt;
use tokio::signal::unix::{SignalKind, signal};

/// Only jobs heed an interrupt, so the program is ended after this long, or at a second signal. The next run then
/// tidies up.
const GRACE: Duration = Duration::from_secs(4);

static STATUS: OnceLock<u8> = OnceLock::new();

/// What the first signal raises, from now on.
pub(super) fn interrupt() -> Interrupt {
    static INTERRUPT: LazyLock<Interrupt> = LazyLock::new(|| {
        let interrupt = Interrupt::default();
        // If this fails, a signal ends the program at once, which is safe too.
        let _ = listen(interrupt.clone());
        interrupt
    });
    INTERRUPT.clone()
}

/// The exit status that a shell gives a program which the signal ended, if there has been one.
pub(super) fn status() -> Option<u8> {
    STATUS.get().copied()
}

fn listen(interrupt: Interrupt) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (ctrl_c, kill) = (SignalKind::interrupt(), SignalKind::terminate());
    let (mut ctrl_cs, mut kills) = {
        let _inside = runtime.enter();
        (signal(ctrl_c)?, signal(kill)?)
    };
    let mut next = async move || {
        tokio::select! {
            _ = ctrl_cs.recv() => ctrl_c,
            _ = kills.recv() => kill,
        }
    };
    let wait = move || {
        let status = 128 + runtime.block_on(next()).as_raw_value();
        STATUS.get_or_init(|| status as u8);
        interrupt.raise();
        let _ = runtime.block_on(async { tokio::time::timeout(GRACE, next()).await });
        std::process::exit(status)
    };
    std::thread::Builder::new()
        .name("flumen-signals".into())
        .spawn(wait)
        .map(drop)
}
