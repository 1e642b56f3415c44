//! The JSON Schema, completions and `--help`.

use std::process::Command;

use crate::project::{ProgramOutput, TestProject, is_blessing, repository_path};

#[test]
fn the_json_schema_is_that_of_the_parser() {
    let derived = flumen_spec::derive_json_schema();
    if is_blessing() {
        let path = repository_path("crates/flumen-spec/flumen.schema.json");
        std::fs::write(path, &derived).unwrap();
    }
    assert!(
        TestProject::new().flumen(&["schema"]) == derived,
        "the schema is out of date: run this test with FLUMEN_BLESS=1"
    );
}

#[test]
fn every_step_of_the_schema_is_one_of_the_parser() {
    let project = TestProject::new();
    let schema = project.json(&["schema"]);
    let steps: Vec<_> = schema["definitions"]["Step"]["properties"]
        .as_object()
        .unwrap()
        .keys()
        .collect();
    let flows: String = steps
        .iter()
        .map(|step| format!("  {step}: [{step}: x]\n"))
        .collect();
    project.put(
        "flumen.yaml",
        format!("flows:\n{flows}  other: [frob: x]\n"),
    );
    // Only `frob` is unknown.
    let mistakes = project.attempt(&["check"]).stderr;
    assert_eq!(mistakes.matches("unknown step").count(), 1);
    assert!(steps.len() > 20);
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = TestProject::new();
    project.put("completions", project.flumen(&["completions", "bash"]));
    // Calls the completion function as bash does when Tab is pressed after the script's arguments.
    let complete = r#"
        . ./completions
        COMP_WORDS=("$@")
        COMP_CWORD=$(($# - 1))
        _flumen flumen "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    "#;
    for (words, expected) in [
        (&["flumen", "wa"][..], "watch\n"),
        (&["flumen", "explain", "--format", "s"], "svg\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete, "bash"])
            .args(words)
            .current_dir(project.root());
        assert_eq!(ProgramOutput::of(&mut bash).stdout, expected);
    }
}

/// The lines of a help text that follow a heading.
fn lines_after<'a>(help: &'a str, heading: &str) -> impl Iterator<Item = &'a str> {
    help.lines()
        .skip_while(move |line| *line != heading)
        .skip(1)
}

/// The call of `flumen` in an example, without its description and the shell's syntax around it.
fn command_line_of(example: &str) -> &str {
    let without_description = example.trim().split("  ").next().unwrap();
    let without_redirection = without_description.split(['>', '|']).next().unwrap();
    without_redirection
        .trim_start_matches("source <(")
        .trim_end_matches(')')
}

#[test]
fn every_command_has_examples_that_parse() {
    let project = TestProject::new();
    let overview = project.flumen(&["--help"]);
    let commands =
        lines_after(&overview, "Commands:").map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = project.flumen(&[command, "--help"]);
        let examples: Vec<&str> = lines_after(&help, "Examples:").collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            // With `--help` last, all that stands before it is parsed and nothing is done.
            let line = format!("{} --help", command_line_of(example));
            let (status, printed) = project.shell(&line);
            assert_eq!(status, 0, "{line}: {printed}");
        }
    }
}
