//! What a person sees: the commands around `run`, the terminal, the pictures, the report and the manual.

mod browser;
mod check;
mod init;
mod manual;
mod metrics;
mod pictures;
mod report;
mod session;
mod setup;
mod show;
mod terminal;
mod watch;

use std::sync::LazyLock;

use regex::Regex;

/// With every time as `[time]`.
fn without_times(text: &str) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\b\d+(\.\d)? (ms|s|min \d\d s)\b").unwrap());
    TIME.replace_all(text, "[time]").into()
}

/// A header and so many rows, with seven keys.
fn numbers(rows: usize) -> String {
    (0..rows).fold("n,key\n".to_owned(), |text, n| {
        text + &format!("{n},k{}\n", n % 7)
    })
}
