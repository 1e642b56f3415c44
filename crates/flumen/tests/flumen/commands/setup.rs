//! The JSON Schema, completions and `--help`.

use crate::project::Project;

#[test]
fn the_json_schema_is_that_of_the_parser() {
    let derived = flumen_spec::derive_json_schema();
    if std::env::var_os("FLUMEN_BLESS").is_some() {
        std::fs::write(
            concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../flumen-spec/flumen.schema.json"
            ),
            &derived,
        )
        .unwrap();
    }
    assert!(
        Project::new().flumen(&["schema"]) == derived,
        "it is out of date: run this test with FLUMEN_BLESS=1"
    );
}

#[test]
fn every_step_of_the_schema_is_one_of_the_parser() {
    let project = Project::new();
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
    assert_eq!(
        project
            .attempt(&["check"])
            .stderr
            .matches("unknown step")
            .count(),
        1
    );
    assert!(steps.len() > 20);
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::new();
    project.put("completions", project.flumen(&["completions", "bash"]));
    let complete = r#". ./completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _flumen flumen "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}""#;
    for (words, expected) in [
        (&["flumen", "wa"][..], "watch\n"),
        (&["flumen", "explain", "--format", "s"], "svg\n"),
    ] {
        let bash = std::process::Command::new("bash")
            .args(["-c", complete, "bash"])
            .args(words)
            .current_dir(project.root())
            .output();
        assert_eq!(String::from_utf8(bash.unwrap().stdout).unwrap(), expected);
    }
}

#[test]
fn every_command_has_examples_that_parse() {
    let project = Project::new();
    let help = project.flumen(&["--help"]);
    let commands = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    for command in commands.filter(|command| *command != "help") {
        let help = project.flumen(&[command, "--help"]);
        let examples: Vec<_> = help
            .lines()
            .skip_while(|line| *line != "Examples:")
            .skip(1)
            .collect();
        assert!(!examples.is_empty(), "{help}");
        for example in examples {
            let line = example
                .trim()
                .split("  ")
                .next()
                .unwrap()
                .trim_start_matches("source <(");
            // With `--help` last, all that stands before it is parsed and nothing is done.
            let line = format!(
                "{} --help",
                line.split(['>', '|']).next().unwrap().trim_end_matches(')')
            );
            let (status, printed) = project.shell(&line);
            assert_eq!(status, 0, "{line}: {printed}");
        }
    }
}
