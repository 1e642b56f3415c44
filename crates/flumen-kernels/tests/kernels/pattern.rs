//! Splitting and matching, against the regex crate.

use arrow::array::Array;
use flumen_kernels::{ByteSet, GreedyMatcher, tokens};
use rand::prelude::*;
use regex::Regex;

use crate::random::{text, texts};

#[test]
fn tokens_are_those_of_a_regular_expression() {
    for (seed, pattern) in (0..60).zip([" ", "[ ,]", "[a,]+", r"\x00"].into_iter().cycle()) {
        let random = &mut StdRng::seed_from_u64(seed);
        let texts = texts(
            random,
            &[" ", ",", "a", "é", "\0", "a-token-of-over-sixteen-bytes"],
            seed as usize * 2,
            20,
        );
        let reference = Regex::new(pattern).unwrap();
        let each = (0..).zip(&texts).flat_map(|(row, text)| {
            reference
                .split(text.unwrap_or_default())
                .map(move |token| (row, token))
        });
        let found = tokens(&texts, &ByteSet::of_separator(pattern).unwrap());
        assert!(
            found
                .parents
                .into_iter()
                .zip(found.tokens.iter().flatten())
                .eq(each.filter(|(_, token)| !token.is_empty())),
            "seed {seed}"
        );
    }
    assert!(
        ["ab", "é", r"\s", "[^a]", " *", " {2}", ""]
            .iter()
            .all(|pattern| ByteSet::of_separator(pattern).is_none())
    );
}

#[test]
fn a_greedy_match_is_the_regular_expressions() {
    let parts = [
        r"(\S+)",
        r"(\d*)",
        "([^ ]+)",
        "([^a]{2,})",
        "(.)",
        "(.*)",
        r"(\w{1,2})",
        "(a|ab|1)",
        "(é|1a)",
        " ",
        "a",
        "é",
        " ?",
        "^",
        "$",
        "(a([ab]+))",
        "(?i:a)",
        "(a+?)",
        "(ab)*",
        r"\b",
        "([ 1Aa_d-f]+)",
        r"(?-u:\w)+",
    ];
    let random = &mut StdRng::seed_from_u64(1);
    let mut matched = 0;
    for _ in 0..400 {
        let pattern = text(random, &parts, 4);
        let Some(matcher) = GreedyMatcher::new(&pattern) else {
            continue;
        };
        let reference = Regex::new(&pattern).unwrap();
        let texts = texts(
            random,
            &[
                "a",
                "A",
                "b",
                "1",
                " ",
                "é",
                "\u{a0}",
                "٣",
                "\n",
                "a_word_of_21_letters",
            ],
            6,
            70,
        );
        let found = matcher.matches(&texts);
        for row in (0..texts.len()).filter(|&row| found.is_found(row)) {
            let text = texts.iter().nth(row).flatten().unwrap();
            let start = texts.value_offsets()[row] as usize;
            let groups = reference
                .captures(text)
                .unwrap_or_else(|| panic!("{pattern:?} on {text:?}"));
            for (number, group) in groups.iter().enumerate().skip(1) {
                let expected = group.map(|group| start + group.start()..start + group.end());
                assert_eq!(
                    found.group(row, number),
                    expected,
                    "{pattern:?} on {text:?}"
                );
            }
            matched += 1;
        }
    }
    assert!(matched > 3000, "{matched}");
}
