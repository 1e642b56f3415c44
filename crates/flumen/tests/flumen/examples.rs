//! The library's examples give what they say.

use flumen::prelude::*;

macro_rules! examples {
    ($($name:ident in $path:literal;)*) => {$(
        #[expect(dead_code, reason = "its `main` prints what is checked here")]
        #[path = $path]
        mod $name;
    )*};
}

examples! {
    median in "../../examples/median.rs";
    own_table in "../../examples/own_table.rs";
    pagerank in "../../examples/pagerank.rs";
    sessions in "../../examples/sessions.rs";
    tf_idf in "../../examples/tf_idf.rs";
    word_count in "../../examples/word_count.rs";
}

fn engine() -> Engine {
    Engine::with(Settings {
        parallelism: 4,
        ..Settings::default()
    })
    .unwrap()
}

#[test]
fn word_count_has_two_stages() {
    let counts = word_count::counts(&word_count::poem());
    let top: Vec<(String, u32)> = counts.top(2, ["n desc"]).collect(&engine()).unwrap();
    assert_eq!(top, [("the".into(), 4), ("river".into(), 3)]);

    let csv = WriteOptions {
        format: Some("csv".into()),
        ..WriteOptions::default()
    };
    let written = counts.write(Sink::new("counts/", csv));
    let stages = written.explain(&engine()).unwrap().stages;
    let outline: Vec<_> = stages
        .into_iter()
        .map(|stage| (stage.tasks, stage.depends_on))
        .collect();
    assert_eq!(outline, [(4, vec![]), (4, vec![1])]);
}

#[test]
fn tf_idf_finds_each_documents_own_word() {
    let best: Vec<(String, String, f64)> = tf_idf::keywords().collect(&engine()).unwrap();
    let words: Vec<&str> = best.iter().map(|(_, word, _)| word.as_str()).collect();
    assert_eq!(words, ["silt", "snow", "tide"]);
    let (_, _, score) = best[0];
    assert!((score - 2.0 / 6.0 * 3f64.ln()).abs() < 1e-12);
}

#[test]
fn sessions_end_after_half_an_hour() {
    let sessions: Vec<(String, i64, i64)> = sessions::sessions()
        .select(["visitor", "seconds", "pages"])
        .collect(&engine())
        .unwrap();
    assert_eq!(
        sessions,
        [
            ("10.0.0.1".into(), 1260, 3),
            ("10.0.0.1".into(), 0, 1),
            ("10.0.0.2".into(), 30, 2)
        ]
    );
}

#[test]
fn median_is_an_aggregator() {
    let medians: Vec<(String, f64)> = median::medians().collect(&engine()).unwrap();
    assert_eq!(medians, [("/cart".into(), 35.0), ("/home".into(), 12.0)]);
}

#[test]
fn pagerank_converges() {
    let pipe = pagerank::ranks(&engine()).unwrap();
    let ranks: Vec<(String, f64)> = pipe.collect(&engine()).unwrap();
    let pages: Vec<&str> = ranks.iter().map(|(page, _)| page.as_str()).collect();
    assert_eq!(pages, ["c", "a", "b", "d"]);
    for ((_, rank), exact) in ranks.iter().zip([1.577, 1.490, 0.783, 0.15]) {
        assert!((rank - exact).abs() < 0.02, "{ranks:?}");
    }
}

#[test]
fn a_table_of_ones_own_is_skipped_rebuilt_and_guarded() {
    use flumen::State::{Built, Failed, Skipped};

    let library = own_table::Library::default();
    let folder = tempfile::tempdir().unwrap();
    let engine = own_table::engine(&library, folder.path()).unwrap();
    let state = || {
        let report = own_table::cascade().run_with(&engine, &mut |_| {}).unwrap();
        report.flows[0].state
    };
    let mut titles: Vec<String> = (0..250).map(|number| format!("Volume {number}")).collect();
    titles[120] = "Mystic River".into();
    library.put("shelf://library/all", titles.clone());
    assert_eq!([state(), state()], [Built, Skipped]);

    titles[3] = "River of Smoke".into();
    library.put("shelf://library/all", titles);
    assert_eq!(state(), Built);
    let rivers = library.shelf("shelf://library/rivers").unwrap();
    assert_eq!(rivers, ["River of Smoke", "Mystic River"]);

    library.put("shelf://library/rivers", vec!["Mine".into()]);
    assert_eq!(state(), Failed);
}
