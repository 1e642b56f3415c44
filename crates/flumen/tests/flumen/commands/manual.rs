//! The examples of the README and of `docs/`. Those in Rust are the crate's doctests.
//!
//! Each page has a scratch folder. A block with `title="NAME"` is written there as that file. In a `console` block, each
//! `$` line is run, and must print the lines below it; a line of `...` stands for any. Any other `yaml` block must parse.

use std::fs;
use std::path::{Path, PathBuf};

use super::without_times;
use crate::project::Project;

fn pages() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = [root.clone(), root.join("docs")]
        .into_iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .collect()
}

/// The text of each fenced block, with what follows its opening fence.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap_or((block, "")))
}

fn fits(expected: &[&str], printed: &[&str]) -> bool {
    match expected {
        [] => printed.is_empty(),
        ["...", rest @ ..] => (0..=printed.len()).any(|skipped| fits(rest, &printed[skipped..])),
        [first, rest @ ..] => {
            printed
                .first()
                .is_some_and(|line| line.trim_end() == *first)
                && fits(rest, &printed[1..])
        }
    }
}

/// A list of steps is put in a flow, and a part of a file in one with a flow.
fn mistakes_in(yaml: &str) -> Vec<flumen::Error> {
    let project = Project::new();
    let flow = "flows:\n  example:\n";
    let whole = match yaml.lines().find(|line| !line.starts_with('#')) {
        Some(first) if first.trim_start().starts_with("- ") => {
            let steps = yaml
                .lines()
                .map(|line| match line.trim_start().starts_with("- read") {
                    true => format!("    - write: out.csv\n    {}\n", line.trim_start()),
                    false => format!(
                        "    {}\n",
                        &line[(first.len() - first.trim_start().len()).min(line.len())..]
                    ),
                });
            format!(
                "{flow}    - read: in.csv\n{}    - write: out.csv\n",
                steps.collect::<String>()
            )
        }
        _ if yaml.contains("flows:") => yaml.into(),
        _ => format!("{yaml}\n{flow}    - read: in.csv\n    - write: out.csv\n"),
    };
    project.put("flumen.yaml", whole);
    flumen::Pipeline::load(
        &project.root().join("flumen.yaml"),
        &[],
        &Default::default(),
    )
    .mistakes
}

#[test]
fn the_examples_do_what_they_say() {
    let (mut faults, mut commands) = (Vec::new(), 0);
    for page in pages() {
        let (project, text, name) = (
            Project::new(),
            fs::read_to_string(&page).unwrap(),
            page.file_name().unwrap().display(),
        );
        for (label, block) in blocks(&text) {
            if let Some((_, title)) = label.split_once("title=") {
                project.put(title.trim_matches('"'), format!("{block}\n"));
            } else if label == "yaml" {
                faults.extend(
                    mistakes_in(block)
                        .iter()
                        .map(|mistake| format!("{name}: {mistake}, in\n{block}")),
                );
            } else if label == "console" {
                for example in format!("\n{block}").split("\n$ ").skip(1) {
                    let (line, expected) = example.split_once('\n').unwrap_or((example, ""));
                    let (_, printed) = project.shell(line);
                    let [expected, masked] =
                        [expected, &printed].map(|text| without_times(text.trim_end()));
                    if !fits(
                        &expected.lines().collect::<Vec<_>>(),
                        &masked.lines().collect::<Vec<_>>(),
                    ) {
                        faults.push(format!("{name}: `{line}` printed\n{printed}"));
                    }
                    commands += 1;
                }
            }
        }
    }
    assert!(faults.is_empty() && commands > 0, "{}", faults.join("\n\n"));
}

#[test]
fn links_lead_somewhere() {
    let (link, mut broken) = (
        regex::Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap(),
        Vec::new(),
    );
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        for found in link.captures_iter(&text.split("\n```").step_by(2).collect::<String>()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            let has_heading = |wanted: regex::Match<'_>| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            if !target.exists() || !found.get(2).is_none_or(has_heading) {
                broken.push(format!(
                    "{}: {}",
                    page.file_name().unwrap().display(),
                    &found[0]
                ));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}
