//! Parsing and printing of numbers, against the standard library and Arrow.

use arrow::array::Decimal128Array;
use flumen_kernels::{
    NumberPattern, TextCell, ValueWriter, parse_floats, parse_numbers, push_decimal,
};
use rand::prelude::*;
use regex::Regex;

use crate::random::text;

#[test]
fn numbers_parse_as_their_pattern_says() {
    let random = &mut StdRng::seed_from_u64(0);
    let pieces = ["0", "1", "27", "905", "4444444", "-", ".", ".", "x"];
    for (max_whole, scale) in [(3, 1), (7, 0), (4, 4), (12, 0), (11, 6), (19, 19)] {
        let pattern = NumberPattern {
            mark: b'.',
            max_whole,
            max_fraction: scale,
            scale,
        };
        let more = max_whole - 1;
        let reference =
            Regex::new(&format!(r"^(-?(?:0|[1-9]\d{{0,{more}}}))(?:\.(\d+))?$")).unwrap();
        let expected = |text: &str| -> Option<i128> {
            let groups = reference.captures(text)?;
            let fraction = groups.get(2).map_or("", |group| group.as_str());
            (fraction.len() <= scale).then(|| {
                format!("{}{fraction:0<scale$}", &groups[1])
                    .parse()
                    .unwrap()
            })
        };

        let texts: Vec<String> = (0..3000).map(|_| text(random, &pieces, 4)).collect();
        let mut bytes = Vec::new();
        let cells: Vec<_> = texts
            .iter()
            .map(|text| TextCell::append(&mut bytes, text.as_bytes(), 0))
            .collect();
        // The kernels refuse a cell from which they cannot load a whole word.
        bytes.extend([0; 8]);
        let mut values = vec![0_i128; cells.len()];
        let mut refused = Vec::new();
        parse_numbers(&pattern, &bytes, &cells, &mut values, &mut refused);
        assert!(refused.len() < cells.len() - 100);
        for (row, text) in texts.iter().enumerate() {
            assert_eq!(
                pattern.parse_cell(&bytes, cells[row]),
                expected(text),
                "{text}"
            );
            if !refused.contains(&(row as u32)) {
                assert_eq!(Some(values[row]), expected(text), "{text}");
            }
        }
    }
}

#[test]
fn floats_parse_as_the_standard_library_parses_them() {
    let random = &mut StdRng::seed_from_u64(1);
    let pattern = NumberPattern {
        mark: b'.',
        max_whole: 17,
        max_fraction: 22,
        scale: 0,
    };
    let pieces = [
        "0",
        "000",
        "1",
        "27",
        "99999",
        "4503599627370497",
        "-",
        ".",
        ".",
        "5",
        "e",
    ];
    let mut texts: Vec<String> = (0..30_000).map(|_| text(random, &pieces, 5)).collect();
    for _ in 0..100_000 {
        let float = (random.random::<f64>() - 0.5) * 10_f64.powi(random.random_range(-3..16));
        let digits = random.random_range(0..=20);
        texts.extend([float.to_string(), format!("{float:.digits$}")]);
        // These lie right between two floats.
        texts.push(format!("{}.5", random.random_range(1_u64 << 52..1 << 53)));
        texts.push(format!("{}", random.random_range(1_u64 << 53..1 << 54) | 1));
    }
    let mut bytes = Vec::new();
    let cells =
        Vec::from_iter((texts.iter()).map(|text| TextCell::append(&mut bytes, text.as_bytes(), 0)));
    let mut values = vec![0.0; cells.len()];
    let mut refused = Vec::new();
    parse_floats(&pattern, &bytes, &cells, &mut values, &mut refused);

    let plain = Regex::new(r"^-?(0|[1-9][0-9]*)(\.[0-9]+)?$").unwrap();
    for (row, text) in texts.iter().enumerate() {
        if refused.binary_search(&(row as u32)).is_err() {
            assert!(plain.is_match(text), "{text}");
            assert_eq!(
                values[row].to_bits(),
                text.parse::<f64>().unwrap().to_bits(),
                "{text}"
            );
        }
    }
    #[cfg(target_arch = "x86_64")]
    assert!(refused.len() < texts.len() / 4 || !is_x86_feature_detected!("avx2"));
}

#[test]
fn decimals_print_as_arrow_prints_them() {
    let random = &mut StdRng::seed_from_u64(8);
    for scale in [0, 1, 2, 7, 8, 20, 38] {
        let values = (0..3000).map(|_| random.random::<i128>() >> random.random_range(2..128));
        let decimals = values
            .collect::<Decimal128Array>()
            .with_precision_and_scale(38, scale)
            .unwrap();
        for (row, &value) in decimals.values().iter().enumerate() {
            let mut printed = Vec::new();
            ValueWriter::append(&mut printed, |out| push_decimal(out, value, scale as usize));
            assert_eq!(
                String::from_utf8(printed).unwrap(),
                decimals.value_as_string(row)
            );
        }
    }
}
