//! Parsing and printing of numbers, against the standard library and Arrow.

use arrow::array::Decimal128Array;
use flumen_kernels::{NumberPattern, TextCell, ValueWriter, parse_numbers, push_decimal};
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
