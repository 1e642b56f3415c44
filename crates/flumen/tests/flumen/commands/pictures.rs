//! `flumen explain` as SVG and DOT.

use quick_xml::Reader;
use quick_xml::events::Event;

use super::numbers;
use crate::project::Project;

fn project() -> Project {
    let project = Project::new();
    project.put("in.csv", numbers(100)).put(
        "flumen.yaml",
        r#"
flows:
  counts:
    - read: in.csv
    - filter: "key <> '</text>\"&amp;\\\e'"
    - group: {by: key, aggregate: {rows: count(*)}}
    - write: {path: counts/, format: csv}
  <large>: [read: counts/, filter: rows > 1, write: large.csv]
"#,
    );
    project
}

/// The text of a well-formed SVG, and the classes of its paths with the number of curves in each.
fn parse(svg: &str) -> (String, Vec<(String, usize)>) {
    let (mut reader, mut text, mut paths) = (Reader::from_str(svg), String::new(), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Text(part) => text += &part.decode().unwrap(),
            Event::GeneralRef(reference) => text.extend(reference.resolve_char_ref().unwrap()),
            Event::Empty(path) if path.name().as_ref() == b"path" => {
                let value = |name| {
                    String::from_utf8(path.try_get_attribute(name).unwrap().unwrap().value.into())
                        .unwrap()
                };
                paths.push((value("class"), value("d").matches('M').count()));
            }
            Event::Eof => return (text, paths),
            _ => {}
        }
    }
}

#[test]
fn an_svg_has_the_cascade_the_steps_and_the_stages_before_anything_is_built() {
    let project = project();
    let (text, paths) =
        parse(&project.flumen(&["explain", "--format", "svg", "--parallelism", "3"]));
    for words in [
        "Cascade",
        "Steps of counts",
        "Stages of <large>",
        "stage 2  3 tasks",
        r#"key <> '</text>"&amp;\\u{1b}'"#,
    ] {
        assert!(text.contains(words), "no {words:?} in {text}");
    }
    // Each of three partitions sends to each of three.
    assert_eq!(
        paths
            .iter()
            .filter(|(class, _)| class == "wide")
            .collect::<Vec<_>>(),
        [&("wide".into(), 9)]
    );
    assert!(!project.has("counts"));

    let (text, _) = parse(&project.flumen(&["explain", "counts", "--format", "svg"]));
    assert!(!text.contains("Cascade") && !text.contains("<large>"));
}

#[test]
fn dot_has_the_same_and_escapes_it() {
    let dot = project().flumen(&["explain", "--format", "dot", "--parallelism", "3"]);
    for words in [
        "n0_0 -> n0_1;",
        r#"n2_0 -> n2_1 [label=" wide""#,
        r#"key <> '</text>\"&amp;amp;\\\\u{1b}'\l"];"#,
    ] {
        assert!(dot.contains(words), "no {words:?} in {dot}");
    }
}

#[test]
fn the_manuals_picture_is_up_to_date() {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let file = format!("{root}/examples/weather/flumen.yaml");
    let svg = Project::new().flumen(&[
        "explain",
        "-f",
        &file,
        "--format",
        "svg",
        "--parallelism",
        "4",
    ]);
    let path = format!("{root}/docs/plan.svg");
    if std::env::var_os("FLUMEN_BLESS").is_some() {
        std::fs::write(&path, &svg).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == svg,
        "it is out of date: run this test with FLUMEN_BLESS=1"
    );
}
