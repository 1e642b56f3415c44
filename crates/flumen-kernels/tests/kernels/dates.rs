//! Parsing and printing of dates, against chrono.

use arrow::datatypes::Date32Type;
use chrono::NaiveDate;
use flumen_kernels::{TextCell, ValueWriter, parse_date, parse_dates, push_date};
use rand::prelude::*;

#[test]
fn dates_parse_as_chrono_parses_them() {
    let random = &mut StdRng::seed_from_u64(0);
    let mut bytes = Vec::new();
    let mut cells = Vec::new();
    let mut expected = Vec::new();
    for _ in 0..5000 {
        let year = random.random_range(1890..2210);
        let month = random.random_range(0..14);
        let day = random.random_range(0..33);
        let text = format!("{year}-{month:02}-{day:02}");
        cells.push(TextCell::append(&mut bytes, text.as_bytes(), 0));
        let date = NaiveDate::from_ymd_opt(year, month, day);
        let is_supported = (1900..2200).contains(&year);
        expected.push(if is_supported {
            date.map(Date32Type::from_naive_date)
        } else {
            None
        });
    }
    let mut days = vec![0; cells.len()];
    let mut refused = Vec::new();
    parse_dates(&bytes, &cells, &mut days, &mut refused);
    for (row, cell) in cells.iter().enumerate() {
        assert_eq!(
            parse_date(cell.text(&bytes).try_into().unwrap()),
            expected[row]
        );
        let is_parsed = !refused.contains(&(row as u32));
        assert_eq!(is_parsed.then_some(days[row]), expected[row]);
    }
}

#[test]
fn dates_print_as_chrono_prints_them() {
    let random = &mut StdRng::seed_from_u64(1);
    for _ in 0..5000 {
        let days = random.random_range(-1_000_000..4_000_000);
        let mut printed = Vec::new();
        ValueWriter::append(&mut printed, |out| push_date(out, days.into()));
        let reference = NaiveDate::from_epoch_days(days).unwrap();
        assert_eq!(String::from_utf8(printed).unwrap(), reference.to_string());
    }
}
