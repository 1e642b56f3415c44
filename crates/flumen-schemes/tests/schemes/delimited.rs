//! Delimited text: its grammar against csv-core, splits, and bad rows.

use std::sync::Arc;

use rand::prelude::*;

use crate::driver::{assert_says, csv, file};
use crate::filter::MinimumFilter;

/// The records of `text` as csv-core reads them.
fn reference_records(mut text: &[u8]) -> Vec<Vec<String>> {
    let mut reader = csv_core::Reader::new();
    let mut records = vec![Vec::new()];
    let mut value = vec![0; text.len() + 1];
    let mut len = 0;
    loop {
        let (result, read, written) = reader.read_field(text, &mut value[len..]);
        text = &text[read..];
        len += written;
        match result {
            csv_core::ReadFieldResult::Field { record_end } => {
                records
                    .last_mut()
                    .unwrap()
                    .push(String::from_utf8_lossy(&value[..std::mem::take(&mut len)]).into());
                if record_end {
                    records.push(Vec::new());
                }
            }
            csv_core::ReadFieldResult::End => return records[..records.len() - 1].to_vec(),
            _ => {}
        }
    }
}

fn random_csv(random: &mut StdRng, width: usize) -> String {
    let pieces = [
        "a",
        "bc",
        "é",
        "12",
        " ",
        ",",
        "\n",
        "\r\n",
        "\"\"",
        "x,y,z\n",
        "long enough to cross the edge of a chunk",
    ];
    let ends = *[&["\n"][..], &["\r\n"], &["\r"], &["\n", "\r\n"]]
        .choose(random)
        .unwrap();
    let mut text = String::new();
    for _ in 0..random.random_range(1..40) {
        let value = |column| match random.random_range(0..6) {
            0 if column > 0 => String::new(),
            1 => ["5\" nail", "a\"b\"c", "x\"\""]
                .choose(random)
                .unwrap()
                .to_string(),
            2 | 3 => format!(
                "\"{}\"",
                (0..random.random_range(0..6))
                    .map(|_| *pieces.choose(random).unwrap())
                    .collect::<String>()
            ),
            _ => format!("v{}", random.random_range(0..1000)),
        };
        text += &(0..width).map(value).collect::<Vec<_>>().join(",");
        text += ends.choose(random).unwrap();
    }
    if random.random() {
        text.trim_end_matches(['\r', '\n']).into()
    } else {
        text
    }
}

#[test]
fn any_block_size_and_splits_read_what_csv_core_does() {
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..400 {
        let width = random.random_range(1..5);
        let text = random_csv(&mut random, width);
        let names = &["a", "b", "c", "d"][..width];
        let types: Vec<_> = names
            .iter()
            .map(|name| format!(r#""{name}": "text""#))
            .collect();
        // A comment mark that occurs only inside values changes no row, but bypasses the kernel.
        let comment = if random.random() {
            r#", "comment": "y""#
        } else {
            ""
        };
        let options = format!(
            r#""delimiter": ",", "fields": {names:?}, "types": {{{}}}{comment}"#,
            types.join(",")
        );
        let mut source = csv(&text).with(&options);
        source.request.offsets = true;
        let read = source
            .clone()
            .cut(random.random_range(1..12), random.random_range(1..300))
            .read();
        let values = |row: Vec<Option<String>>| {
            row.into_iter()
                .take(width)
                .map(Option::unwrap_or_default)
                .collect()
        };
        assert_eq!(
            read.cells()
                .into_iter()
                .map(values)
                .collect::<Vec<Vec<_>>>(),
            reference_records(text.as_bytes()),
            "{text:?}"
        );
        assert_eq!(read.rows, source.read().rows, "{text:?}");
    }
}

#[test]
fn splits_guess_right_inside_values_that_look_like_rows() {
    let mut random = StdRng::seed_from_u64(2);
    let rows_inside = format!("\"{}\"", "1,k9,looks like a row\n".repeat(40));
    let notes = [
        "plain",
        "\"two\nlines\"",
        &rows_inside,
        "\"say \"\"hi\"\", then\r\ngo\"",
        "5\" nail",
    ];
    let rows: String = (0..3000)
        .map(|id| format!("{id},k,{}\n", notes.choose(&mut random).unwrap()))
        .collect();
    let read = csv(format!("id,key,note\n{rows}")).cut(23, 1 << 16).read();
    assert_eq!((read.rows.num_rows(), read.wrong_guesses), (3000, 0));
}

#[test]
fn a_wrong_guess_is_caught() {
    let read = csv(format!("a,b\n1,\"{}\"\n2,x\n", "3,y\n".repeat(50_000)))
        .cut(4, 1 << 16)
        .read();
    assert_eq!((read.rows.num_rows(), read.wrong_guesses), (2, 1));
}

#[test]
fn lines_count_as_in_an_editor() {
    for splits in 1..9 {
        let source = csv("Title here\r\n\r\na,b\r\n1,\"x\r\ny\"\r\n\r\n2,z\r\n3\r\n4,w")
            .with(r#""line_field": "line""#);
        let read = source.cut(splits, 7).trapping().read();
        assert_eq!(read.text(), "1|x\r\ny|4; 2|z|7; 4|w|9");
        assert_eq!(
            (read.bad_rows[0].line, &read.bad_rows[0].record[..]),
            (8, "3")
        );
    }
}

#[test]
fn empty_is_null_and_quoted_empty_is_text() {
    assert_eq!(
        csv("a,b,c\n1,\"\",\"\"\n2,,3\n").read().text(),
        "1||∅; 2|∅|3"
    );
}

#[test]
fn text_after_a_closing_quote_is_kept_as_written() {
    let read = file("in.tsv", "name\tn\n\"Weird Al\" Yankovic\t1\n\"Bo\" \t2\n").read();
    assert_eq!(read.text(), "\"Weird Al\" Yankovic|1; Bo|2");
}

#[test]
fn quotes_that_would_swallow_rows_are_refused() {
    csv("item,amount\nnail,1\n\"screw,2\nbolt,3\n").refuses(&["line 3", "never closed"]);
    csv("item,amount\nnail,1\n\"screw,2\nbolt,3\n\"nut\",4\n")
        .trapping()
        .refuses(&["line 3", "never closed"]);
    csv("\"item,amount\nnail,1\n").refuses(&["in.csv", "never closed"]);
}

#[test]
fn backslash_escapes_are_asked_for() {
    let source = csv("a,b\n\"say \\\"hi\\\" \\\\\",1\n");
    source.refuses(&["escape"]);
    assert_eq!(
        source.with(r#""escape": "\\""#).read().text(),
        "say \"hi\" \\|1"
    );
}

#[test]
fn a_row_of_the_wrong_width_is_bad() {
    let text = format!(
        "a,b\n{}1,2,3\n{}",
        "1,2\n".repeat(70_000),
        "1,2\n".repeat(2000)
    );
    let error = csv(&text).cut(4, 1 << 16).try_read().err();
    assert_says(error.as_ref(), &["line 70002", "3 values", "2 fields"]);
    assert!(!error.unwrap().to_string().contains("footer"));
    csv("a,b\n1,2\n3,4\nMade by us\n").refuses(&["line 4", "footer"]);
    csv("a,b\n1,2\n3,4,\n5,6\n7,8\n").refuses(&["line 3"]);
}

#[test]
fn limits_are_refused() {
    csv(format!("a,b\n1,2\n3,\"{}\"\n", "x".repeat(65 << 20))).refuses(&["line 3", "64 MiB"]);
    csv(format!("{}a\n", "a,".repeat(50_000))).refuses(&["50,000"]);
}

#[test]
fn rows_that_the_filter_drops_are_still_checked() {
    let mut source = csv(format!(
        "a,b,c\n{}1,0.5,y\n,3,z\n9,4,w\n",
        "1,2,x\n".repeat(20_000)
    ));
    source.request.filter = Some(Arc::new(MinimumFilter(5)));
    source.request.fields = vec![2, 1];
    source.request.records = true;
    let read = source.read();
    assert_eq!((&read.text()[..], read.passes), ("w|4.0|9,4,w", 2));
}

#[test]
fn lines_keep_all_but_their_ends() {
    let read = file("app.log.1", " a \r\n\n\"b\"\rc\n12").cut(3, 4).read();
    assert_eq!(
        (&read.types()[..], &read.text()[..]),
        ("line: text", " a ; ; \"b\"\rc; 12")
    );
    assert_eq!(file("old.txt", "a\rb\r").read().text(), "a; b");
}
