//! The separator search, against a plain loop.

use flumen_kernels::{
    Separators, find_separators, find_separators_narrowly, find_separators_portably,
};
use rand::prelude::*;

/// Finds the separators one byte at a time.
fn reference_separators(text: &[u8]) -> Vec<u32> {
    let mut found = Vec::new();
    let mut inside = false;
    let mut may_open = true;
    for (at, &byte) in text.iter().enumerate() {
        if byte == b'"' && (inside || may_open) {
            inside = !inside;
            may_open = true;
            continue;
        }
        may_open = matches!(byte, b',' | b'\n' | b'\r');
        if may_open && !inside && !text[at..].starts_with(b"\r\n") {
            found.push(at as u32);
        }
    }
    found
}

#[test]
fn all_searches_find_the_separators_that_a_plain_loop_finds() {
    let mut random = StdRng::seed_from_u64(3);
    let mut found = Separators::default();
    for _ in 0..5000 {
        let alphabet = *[
            &b"\",\n\ra"[..],
            b"\"\",aaaaaaaa\n",
            b",,,,,,,\n",
            b"aaaaaaaaaaaaaaaaaaaa\",\r\n",
        ]
        .choose(&mut random)
        .unwrap();
        let text: Vec<u8> = (0..random.random_range(0..300))
            .map(|_| *alphabet.choose(&mut random).unwrap())
            .collect();
        let expected = reference_separators(&text);
        for find in [
            find_separators,
            find_separators_narrowly,
            find_separators_portably,
        ] {
            find(&mut found, &text, b',', Some(b'"'));
            assert_eq!(
                found.positions(),
                expected,
                "{:?}",
                String::from_utf8_lossy(&text)
            );
            assert_eq!(
                found.records,
                expected
                    .iter()
                    .filter(|at| text[**at as usize] != b',')
                    .count()
            );
        }
    }
}
