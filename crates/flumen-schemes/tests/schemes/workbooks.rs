//! What a sheet shows and its cells do not say, and the choice among sheets.

use std::io::{Cursor, Read, Write};

use rust_xlsxwriter::{Format, Workbook, Worksheet};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::driver::{TestSource, file};

/// Fills a sheet from lines of cells between bars. Whatever parses as a number is one.
fn sheet(name: &str, lines: &[&str]) -> Worksheet {
    let mut sheet = Worksheet::new();
    sheet.set_name(name).unwrap();
    for (line, row) in lines.iter().zip(0..) {
        for (text, column) in line.split('|').zip(0..) {
            match text.parse::<f64>() {
                Ok(number) => sheet.write(row, column, number).unwrap(),
                Err(_) => sheet.write(row, column, text).unwrap(),
            };
        }
    }
    sheet
}

fn bytes(sheets: impl IntoIterator<Item = Worksheet>) -> Vec<u8> {
    let mut workbook = Workbook::new();
    for sheet in sheets {
        workbook.push_worksheet(sheet);
    }
    workbook.save_to_buffer().unwrap()
}

fn workbook(sheets: impl IntoIterator<Item = Worksheet>) -> TestSource {
    file("in.xlsx", bytes(sheets))
}

fn merge_down(sheet: &mut Worksheet, rows: [u32; 2], column: u16, value: &str) {
    sheet
        .merge_range(rows[0], column, rows[1], column, value, &Format::new())
        .unwrap();
    if let Ok(number) = value.parse::<f64>() {
        sheet.write(rows[0], column, number).unwrap();
    }
}

#[test]
fn a_label_that_is_merged_down_is_in_each_of_its_rows() {
    let mut table = sheet("R&D", &["year|crop|tons", "||1", "||2", "||3", "2022||4"]);
    merge_down(&mut table, [1, 3], 0, "2021");
    merge_down(&mut table, [1, 2], 1, "rye");
    let source = workbook([sheet("Empty", &[]), table]);
    assert_eq!(
        source.read().text(),
        "2021|rye|1; 2021|rye|2; 2021|∅|3; 2022|∅|4"
    );
    let once = source.with(r#""merged": "once""#);
    assert_eq!(once.read().text(), "2021|rye|1; ∅|∅|2; ∅|∅|3; 2022|∅|4");
}

#[test]
fn an_amount_that_is_merged_down_is_asked_about() {
    let mut table = sheet("Orders", &["buyer|item|postage", "|cup|", "|jug|"]);
    merge_down(&mut table, [1, 2], 0, "Ines");
    merge_down(&mut table, [1, 2], 2, "6");
    let source = workbook([table]);
    source.refuses(&["merged cell C2", "`merged: repeat`"]);
    let read = |option| source.clone().with(option).read().text();
    assert_eq!(read(r#""merged": "repeat""#), "Ines|cup|6; Ines|jug|6");
    assert_eq!(read(r#""merged": "labels""#), "Ines|cup|6; Ines|jug|∅");
}

#[test]
fn a_number_is_read_as_its_format_shows_it() {
    for (number, format, shown) in [
        (812.0, "00000", "00812"),
        (1_234_567.0, r"000\-00\-0000", "001-23-4567"),
        (812.5, "00000", "812.5"),
        (812.0, "0.00", "812"),
        (0.1 + 0.2, "General", "0.3"),
        (1_234_567_890_123_456.0, "0", "1234567890123456"),
        (-364.0, "yyyy-mm-dd", "1898-12-31"),
        (-1.25, "yyyy-mm-dd hh:mm", "1899-12-28T18:00:00"),
    ] {
        let mut table = sheet("Values", &["name|value", "a"]);
        table
            .write_with_format(1, 1, number, &Format::new().set_num_format(format))
            .unwrap();
        assert_eq!(
            workbook([table]).read().text(),
            format!("a|{shown}"),
            "{format}"
        );
    }
}

#[test]
fn front_matter_is_passed_over_but_not_a_table_that_mentions_sheets() {
    let tables = || {
        [
            sheet("Rain", &["town|mm", "Ayr|9"]),
            sheet("Wind", &["mast|knots", "B|4"]),
        ]
    };
    for (first, expected) in [
        (
            sheet(
                "Start",
                &["No.|Sheet|Topic", "1|Rain|By town", "2|Wind|By mast"],
            ),
            "Ayr|9",
        ),
        (
            sheet("Cover", &["Published|yearly", "Contact|the office"]),
            "Ayr|9",
        ),
        (
            sheet("Summary", &["kind|days", "Rain|120", "Wind|80"]),
            "Rain|120; Wind|80",
        ),
        (
            sheet("Log", &["kind|by", "Rain|Al", "Rain|Bo", "Wind|Al"]),
            "Rain|Al; Rain|Bo; Wind|Al",
        ),
    ] {
        assert_eq!(
            workbook([first].into_iter().chain(tables())).read().text(),
            expected
        );
    }
}

#[test]
fn a_sheet_with_nearly_the_same_header_is_asked_about() {
    let may = sheet("May", &["town|mm", "Ayr|9"]);
    let june = sheet("June", &["Town|mm|remark", "Ayr|2|dry"]);
    let source = workbook([may, june]);
    source.refuses(&["`May`", "`June`", "`sheet`"]);
    assert_eq!(source.with(r#""sheet": ["May"]"#).read().text(), "Ayr|9");
}

#[test]
fn a_huge_shared_string_is_refused() {
    let mut original =
        ZipArchive::new(Cursor::new(bytes([sheet("S", &["name", "HUGE"])]))).unwrap();
    let mut copy = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..original.len() {
        let mut part = original.by_index(index).unwrap();
        let mut text = String::new();
        part.read_to_string(&mut text).unwrap();
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::STORE);
        copy.start_file(part.name().unwrap(), options).unwrap();
        copy.write_all(text.replace("HUGE", &"x".repeat(65 << 20)).as_bytes())
            .unwrap();
    }
    file("in.xlsx", copy.finish().unwrap().into_inner())
        .refuses(&["a text in the workbook", "64 MiB"]);
}

/// The files were written by odfpy and xlwt.
#[test]
fn opendocument_and_old_workbooks_read_alike_under_any_name() {
    let ods: &[u8] = include_bytes!("data/harvest.ods");
    let xls: &[u8] = include_bytes!("data/harvest.xls");
    for (name, content) in [
        ("in.ods", ods),
        ("in.xls", xls),
        ("download", ods),
        ("in.xlsx", xls),
    ] {
        assert_eq!(
            file(name, content).read().text(),
            "Fife|2023-09-01|0.3|00417|06:15:00; Fife|2023-09-02|1.5|52210|18:00:00",
            "{name}"
        );
    }
}

#[test]
fn an_opendocument_error_that_is_stored_as_zero_is_text() {
    let row = |kind: &str, content: &str| {
        format!(
            r#"<table:table-row><table:table-cell office:value-type={kind}>{content}</table:table-cell></table:table-row>"#
        )
    };
    let zero = r#""float" office:value="0""#;
    let comment = "<office:annotation><text:p>#TODO</text:p></office:annotation>";
    let rows = [
        row(r#""string""#, "<text:p>ratio</text:p>"),
        row(zero, &format!("{comment}<text:p>0</text:p>")),
        row(zero, "<text:p>#DIV/0!</text:p>"),
        row(zero, "<text:p>Err:502</text:p>"),
    ];
    assert_eq!(opendocument(&rows).read().text(), "0; #DIV/0!; Err:502");
}

#[test]
fn an_opendocument_cell_with_no_value_type_keeps_its_text() {
    let cell = |content: &str| format!("<table:table-cell>{content}</table:table-cell>");
    let text = |text: &str| cell(&format!("<text:p>{text}</text:p>"));
    let row = |repeats: u32, cells: &[&str]| {
        let cells = cells.concat();
        format!(
            r#"<table:table-row table:number-rows-repeated="{repeats}">{cells}</table:table-row>"#
        )
    };
    let seven = r#"<table:table-cell office:value-type="float" office:value="7"/>"#;
    let drawing = cell("<draw:rect><text:p>Draft</text:p></draw:rect>");
    let spaced = text(r#"R&amp;D<text:s text:c="2"/><text:span>lab</text:span>"#);
    let rows = [
        row(1, &[&text("team"), &text("size"), &text("site")]),
        row(2, &[&spaced, seven, &text("Ayr")]),
        row(1, &[&text("Sales"), seven, &drawing]),
        row(1, &[&text("Legal"), seven, &text("Rye")]),
    ];
    assert_eq!(
        opendocument(&rows).read().text(),
        "R&D  lab|7|Ayr; R&D  lab|7|Ayr; Sales|7|∅; Legal|7|Rye"
    );
}

/// An OpenDocument workbook with these `table-row` elements, of which the first is the header.
fn opendocument(rows: &[String]) -> TestSource {
    let content = format!(
        r#"<office:spreadsheet><table:table table:name="S">{}</table:table></office:spreadsheet>"#,
        rows.concat()
    );
    let mut book = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        ("mimetype", "application/vnd.oasis.opendocument.spreadsheet"),
        ("META-INF/manifest.xml", "<manifest:manifest/>"),
        ("content.xml", content.as_str()),
    ] {
        let options =
            SimpleFileOptions::default().compression_method(zip::CompressionMethod::STORE);
        book.start_file(name, options).unwrap();
        book.write_all(text.as_bytes()).unwrap();
    }
    let book = file("in.ods", book.finish().unwrap().into_inner());
    book.with(r#""skip": 0, "footer": 0"#)
}

/// pyxlsbwriter wrote the file, whose last column was then given the number format `00000`.
#[test]
fn a_binary_workbook_keeps_its_dates_and_codes() {
    let read = file("in.xlsb", include_bytes!("data/harvest.xlsb")).read();
    assert_eq!(read.text(), "2023-09-01|0.3|00417; 2023-09-02|1.5|52210");
}

#[test]
fn a_sheet_that_may_go_on_with_the_table_is_asked_about() {
    for second in [
        &["oats|3", "rye|4"][..],
        &["crop|tons|field|sown", "oats|3|east|May"],
        &["crop|tons", "oats|3", "rye|4", "Subtotal|7", "peas|1"],
    ] {
        let sheets = [sheet("A", &["crop|tons", "hay|1"]), sheet("B", second)];
        workbook(sheets).refuses(&["`A`", "`B`", "`sheet`"]);
    }
}

#[test]
fn a_subtotal_in_a_sheet_is_asked_about() {
    let lines = [
        "|crop|tons",
        "|oats|3",
        "|rye|4.5",
        "|Cereals total|7.5",
        "|peas|1",
    ];
    let source = workbook([sheet("2024", &lines)]);
    source.refuses(&["line 4", "keep_totals"]);
    let kept = source.with(r#""keep_totals": true, "sheet": "2024""#);
    assert_eq!(kept.read().rows.num_rows(), 4);
}

#[test]
fn a_total_of_formulas_that_were_never_worked_out_is_left_out() {
    let lines = ["crop|tons", "oats|3", "rye|4", "Total|=SUM(B2:B3)"];
    assert_eq!(
        workbook([sheet("A", &lines)]).read().text(),
        "oats|3; rye|4"
    );
}

#[test]
fn sheets_that_are_named_for_periods_are_asked_about_whatever_their_headers() {
    let book = |first, second| {
        workbook([
            sheet(first, &["shop|sold", "Ayr|1", "Rye|2"]),
            sheet(second, &["store|units", "Ayr|3", "Rye|4"]),
        ])
    };
    book("2023", "2024").refuses(&["`2023`", "`2024`", "`sheet`"]);
    book("Jan", "Feb 2024").refuses(&["`Jan`", "`sheet`"]);
    assert_eq!(book("Sales", "Stock").read().text(), "Ayr|1; Rye|2");
}

#[test]
fn a_subtotal_or_a_second_table_far_down_a_sheet_is_asked_about() {
    let rows = ["Ayr|2"; 300];
    for (between, words) in [
        (&["Coast total|600"][..], ["line 302", "adds up"]),
        (&["", "crew|age"], ["line 303", "second table"]),
    ] {
        let lines = [&["port|n"], &rows[..], between, &rows].concat();
        workbook([sheet("A", &lines)]).refuses(&words);
    }
}
