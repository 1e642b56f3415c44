//! `flumen explain` as SVG and DOT.

use quick_xml::Reader;
use quick_xml::events::Event;

use super::support::numbers;
use crate::project::{TestProject, assert_contains, is_blessing, repository_path};

fn project() -> TestProject {
    let project = TestProject::new();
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

/// What a well-formed SVG shows.
#[derive(Default)]
struct SvgContent {
    text: String,
    /// For each wide edge, the number of its lines.
    wide_edges: Vec<usize>,
}

fn parse(svg: &str) -> SvgContent {
    let mut reader = Reader::from_str(svg);
    let mut content = SvgContent::default();
    loop {
        match reader.read_event().unwrap() {
            Event::Text(part) => content.text += &part.decode().unwrap(),
            Event::GeneralRef(reference) => {
                content.text.extend(reference.resolve_char_ref().unwrap())
            }
            Event::Empty(path) if path.name().as_ref() == b"path" => {
                let value = |name| {
                    let attribute = path.try_get_attribute(name).unwrap().unwrap();
                    String::from_utf8(attribute.value.into()).unwrap()
                };
                if value("class") == "wide" {
                    content.wide_edges.push(value("d").matches('M').count());
                }
            }
            Event::Eof => return content,
            _ => {}
        }
    }
}

#[test]
fn an_svg_has_the_cascade_the_steps_and_the_stages_before_anything_is_built() {
    let project = project();
    let svg = parse(&project.flumen(&["explain", "--format", "svg", "--parallelism", "3"]));
    assert_contains(
        &svg.text,
        &[
            "Cascade",
            "Steps of counts",
            "Stages of <large>",
            "stage 2  3 tasks",
            r#"key <> '</text>"&amp;\\u{1b}'"#,
        ],
    );
    // Each of three partitions sends to each of three.
    assert_eq!(svg.wide_edges, [9]);
    assert!(!project.has("counts"));

    let text = parse(&project.flumen(&["explain", "counts", "--format", "svg"])).text;
    assert!(!text.contains("Cascade") && !text.contains("<large>"));
}

#[test]
fn dot_has_the_same_and_escapes_it() {
    let dot = project().flumen(&["explain", "--format", "dot", "--parallelism", "3"]);
    assert_contains(
        &dot,
        &[
            "n0_0 -> n0_1;",
            r#"n2_0 -> n2_1 [label=" wide""#,
            r#"key <> '</text>\"&amp;amp;\\\\u{1b}'\l"];"#,
        ],
    );
}

#[test]
fn the_manuals_picture_is_up_to_date() {
    let file = repository_path("examples/weather/flumen.yaml");
    let svg = TestProject::new().flumen(&[
        "explain",
        "-f",
        file.to_str().unwrap(),
        "--format",
        "svg",
        "--parallelism",
        "4",
    ]);
    let path = repository_path("docs/plan.svg");
    if is_blessing() {
        std::fs::write(&path, &svg).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == svg,
        "the picture is out of date: run this test with FLUMEN_BLESS=1"
    );
}
