//! The examples and links of the README and of `docs/`. The examples in Rust are doctests instead.
//!
//! Each page gets a temporary folder, and its fenced blocks are taken in order:
//!
//! - A block with `title="NAME"` is written there as that file.
//! - In a `console` block, each `$` line is run, and must print the lines below it. A line of `...`
//!   stands for any lines.
//! - Any other `yaml` block must parse.

use std::fs;
use std::path::{Path, PathBuf};

use flumen::Project;
use regex::Regex;

use super::support::without_times;
use crate::project::{TestProject, repository_path};

const FENCE: &str = "\n```";

fn pages() -> Vec<PathBuf> {
    let mut pages = Vec::new();
    for folder in ["", "docs"] {
        let entries = fs::read_dir(repository_path(folder)).unwrap();
        pages.extend(entries.map(|entry| entry.unwrap().path()));
    }
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages
}

/// For each fenced block, the label after its opening fence, and its text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    let blocks = page.split(FENCE).skip(1).step_by(2);
    blocks.map(|block| block.split_once('\n').unwrap_or((block, "")))
}

/// Whether the printed lines are the expected ones, in which `...` stands for any lines.
fn lines_match(expected: &[&str], printed: &[&str]) -> bool {
    match (expected, printed) {
        ([], _) => printed.is_empty(),
        (["...", rest @ ..], _) => {
            (0..=printed.len()).any(|skipped| lines_match(rest, &printed[skipped..]))
        }
        ([first, rest @ ..], [line, later @ ..]) => {
            line.trim_end() == *first && lines_match(rest, later)
        }
        (_, []) => false,
    }
}

/// Makes a whole pipeline file of an example, which may be only some steps or some keys.
fn as_pipeline(yaml: &str) -> String {
    const START: &str = "flows:\n  example:\n    - read: in.csv\n";
    const WRITE: &str = "    - write: out.csv\n";

    let first = yaml
        .lines()
        .find(|line| !line.starts_with('#'))
        .unwrap_or_default();
    if !first.trim_start().starts_with("- ") {
        return if yaml.contains("flows:") {
            yaml.into()
        } else {
            format!("{yaml}\n{START}{WRITE}")
        };
    }

    let indent = first.len() - first.trim_start().len();
    let mut pipeline = START.to_owned();
    for line in yaml.lines() {
        // A flow may start at another source only after a `write`.
        if line.trim_start().starts_with("- read") {
            pipeline += &format!("{WRITE}    {}\n", line.trim_start());
        } else {
            pipeline += &format!("    {}\n", line.get(indent..).unwrap_or_default());
        }
    }
    pipeline + WRITE
}

fn mistakes_in(yaml: &str) -> Vec<flumen::Error> {
    let project = TestProject::new();
    project.put("flumen.yaml", as_pipeline(yaml));
    let path = project.root().join("flumen.yaml");
    Project::load(&path, &[], Default::default()).mistakes
}

/// Runs a command line with the output that follows it, and describes the difference if any.
fn check_command(project: &TestProject, example: &str) -> Result<(), String> {
    let (line, expected) = example.split_once('\n').unwrap_or((example, ""));
    let (_, printed) = project.shell(line);
    let expected = without_times(expected.trim_end());
    let masked = without_times(printed.trim_end());
    if lines_match(
        &Vec::from_iter(expected.lines()),
        &Vec::from_iter(masked.lines()),
    ) {
        Ok(())
    } else {
        Err(format!("`{line}` printed\n{printed}"))
    }
}

#[test]
fn the_examples_do_what_they_say() {
    let mut failures = Vec::new();
    let mut commands = 0;
    for page in pages() {
        let name = page.file_name().unwrap().display();
        let project = TestProject::new();
        for (label, block) in blocks(&fs::read_to_string(&page).unwrap()) {
            if let Some((_, title)) = label.split_once("title=") {
                project.put(title.trim_matches('"'), format!("{block}\n"));
            } else if label == "yaml" {
                for mistake in mistakes_in(block) {
                    failures.push(format!("{name}: {mistake}, in\n{block}"));
                }
            } else if label == "console" {
                for example in format!("\n{block}").split("\n$ ").skip(1) {
                    commands += 1;
                    if let Err(difference) = check_command(&project, example) {
                        failures.push(format!("{name}: {difference}"));
                    }
                }
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(commands > 0, "the manual has no commands");
}

/// The anchor that GitHub gives to a line that is a heading.
fn anchor_of(line: &str) -> Option<String> {
    let heading = line.strip_prefix('#')?.trim_start_matches('#').trim();
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|c| c.is_alphanumeric() || "-_".contains(c));
    Some(anchor)
}

fn has_anchor(page: &Path, anchor: &str) -> bool {
    let text = fs::read_to_string(page).unwrap();
    text.lines().filter_map(anchor_of).any(|own| own == anchor)
}

#[test]
fn links_lead_somewhere() {
    // A target with a colon is a URL, and is not checked.
    let link = Regex::new(r"\]\((?<path>[^):#]*)(?:#(?<anchor>[^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split(FENCE).step_by(2).collect();
        for found in link.captures_iter(&prose) {
            let target = match &found["path"] {
                "" => page.clone(),
                path => page.with_file_name(path),
            };
            let anchor = found.name("anchor");
            let leads_somewhere =
                target.exists() && anchor.is_none_or(|anchor| has_anchor(&target, anchor.as_str()));
            if !leads_somewhere {
                let name = page.file_name().unwrap().display();
                broken.push(format!("{name}: {}", &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
