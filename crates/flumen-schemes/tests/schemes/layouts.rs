//! Files as people save them: delimiters, titles, headers, encodings.

use crate::driver::{csv, file};

const TYPES: &str = "name: text, amount: decimal(18,2)";
const ROWS: &str = "Zoë|1.50; Al|2.25";

#[test]
fn these_all_read_as_the_clean_file_does() {
    for text in [
        "name,amount\nZoë,1.5\nAl,2.25\n",
        "\u{feff}name,amount\nZoë,1.5\nAl,2.25",
        "name,amount\rZoë,1.5\rAl,2.25\r",
        "name\tamount\r\nZoë\t1.5\nAl\t2.25\r\n",
        "name|amount\nZoë|1.5\nAl|2.25\n",
        "name;amount\nZoë;1,5\nAl;2,25\n",
        "sep=;\nname;amount\nZoë;1,5\nAl;2,25\n",
        "\"name\",\"amount\"\n\"Zoë\",\"1.5\"\n\"Al\",\"2.25\"\n",
        "name, amount\nZoë, \"1.5\"\nAl, 2.25\n",
        "name, amount\nZoë,\"1.5\"\nAl, 2.25\n",
        " name , amount \nZoë, 1.5 \nAl,\u{a0}2.25\n",
        "name,amount,\nZoë,1.5,\nAl,2.25,\n",
        "name,amount\nZoë,1.5,\nAl,2.25,\n",
        "name,amount,,\nZoë,1.5\nAl,2.25\n",
        "\n\nname,amount\n\nZoë,1.5\n\n,\n   \nAl,2.25\n,\n\n",
        "Sales\nname,amount\nZoë,1.5\nAl,2.25\n",
        "Sales by person\nExported 2024-05-01\n\nname,amount\nZoë,1.5\nAl,2.25\n",
        "Sales, by person, in euros\n\nname;amount\nZoë;1,5\nAl;2,25\n",
        "Sales by person,\n,\nname,amount\nZoë,1.5\nAl,2.25\n",
        "# Exported: 2024-05-01, 12:00\n# Source: us\nname,amount\nZoë,1.5\nAl,2.25\n",
        "Source,us\n\nUpdated,2024-05-01\n\nname,amount\nZoë,1.5\nAl,2.25\n",
        "\"Source\",\"us\",\n\n\"Updated\",\"2024-05-01\",\n\n\"name\",\"amount\",\n\
         \"Zoë\",\"1.5\",\n\"Al\",\"2.25\",\n",
    ] {
        for splits in [1, 3] {
            let read = csv(text)
                .cut(splits, 16)
                .try_read()
                .unwrap_or_else(|error| panic!("{text:?}: {error}"));
            assert_eq!(
                (&read.types()[..], &read.text()[..]),
                (TYPES, ROWS),
                "{text:?}"
            );
        }
        let mut pasted = csv(text);
        pasted.options = pasted.read().profiles[0].options();
        assert_eq!(
            pasted.read().text(),
            ROWS,
            "{text:?} with {:?}",
            pasted.options
        );
    }
}

#[test]
fn the_first_row_stays_the_header_unless_a_later_one_plainly_is() {
    for (text, types) in [
        (",a,b\nx,y,z\nu,v,w\n", "column_1: text, a: text, b: text"),
        (
            "id,,name\nx,y,z\nu,v,w\n",
            "id: text, column_2: text, name: text",
        ),
        (
            "a,,\n1,2,3\n4,5,6\n",
            "a: int, column_2: int, column_3: int",
        ),
        ("a,b\n\nx,y\nu,v\n", "a: text, b: text"),
        ("a,a,a_2,A\n1,2,3,4\n", "a: int, a_3: int, a_2: int, A: int"),
        ("#,name\n1,x\n2,y\n", "#: int, name: text"),
        ("path\na|b\nc\nd;e\n", "path: text"),
        ("amount\n1,5\n2,25\n3\n", "amount: decimal(18,2)"),
        (
            "name;price, EUR\nAl;1,5\n",
            "name: text, price, EUR: decimal(18,1)",
        ),
        (
            "Births by land\n\n,2019,2020\nA,5,6\nB,7,8\n",
            "column_1: text, 2019: int, 2020: int",
        ),
        (
            "Who,,How much,\nname,city,low,high\nAl,Rome,1,2\n",
            "name: text, city: text, low: int, high: int",
        ),
        (
            "a,b\r\r\nx,1\r\r\ny,lost\r\r\nz,2\r\r\n",
            "a: text, b: text",
        ),
        ("a,b\n\nx,n/a\ny,1\nz,2\n", "a: text, b: text"),
        ("a,b\n", "a: text, b: text"),
        ("", ""),
    ] {
        assert_eq!(
            csv(text).try_read().map(|read| read.types()),
            Ok(types.into()),
            "{text:?}"
        );
    }
    csv("a,b\n1,2,3\n4,5,6\n").refuses(&["line 2", "3 values"]);
}

#[test]
fn tables_as_statistics_offices_publish_them() {
    for (text, options, types, rows) in [
        (
            "\"Data Source\",\"Indicators\",\n\n\"Last Updated Date\",\"2024-06-28\",\n\n\
             \"Country\",\"Code\",\"1960\",\"1961\",\n\"Aruba\",\"ABW\",\"\",\"5.5\",\n\
             \"Namibia\",\"NA\",\"7\",\"8\",\n",
            "",
            "Country: text, Code: text, 1960: int, 1961: decimal(18,1)",
            "Aruba|ABW|∅|5.5; Namibia|NA|7|8.0",
        ),
        (
            "Tabelle: 12411-0010\nBevölkerung: Bundesländer, Stichtag;;\n\
             Fortschreibung (Anzahl);;\n;31.12.2021;31.12.2022\nBayern;13176989;13369393\n\
             Berlin;-;3755251\n__________\n© Amt, 2024\nStand: 01.05.2024\n",
            r#""footer": 3, "nulls": ["-"]"#,
            "column_1: text, 31.12.2021: int, 31.12.2022: int",
            "Bayern|13176989|13369393; Berlin|∅|3755251",
        ),
        (
            "freq,unit,geo\\TIME\t2019 \t2020 \nA,PC,BE\t1.5 \t: \nA,PC,DE\t2 \t3 \n",
            r#""nulls": [":"]"#,
            "freq,unit,geo\\TIME: text, 2019: decimal(18,1), 2020: int",
            "A,PC,BE|1.5|∅; A,PC,DE|2.0|3",
        ),
        (
            "Table 1,,\r\nPopulation by region,,\r\n,,\r\nRegion,Men,Women\r\n,,\r\n\
             North,\"1,234,567\",\"1,200.5\"\r\nSouth,900,12\r\n",
            "",
            "Region: text, Men: int, Women: decimal(18,1)",
            "North|1234567|1200.5; South|900|12.0",
        ),
        (
            "\"Folkmängd efter region och år\"\n\n\"region\";\"år\";\"antal\"\n\
             \"01 Län\";\"2023\";2 454 821\n\"03 Län\";\"2023\";404 589\n",
            "",
            "region: text, år: int, antal: int",
            "01 Län|2023|2454821; 03 Län|2023|404589",
        ),
        (
            "Series Id:,X100\nArea:,City average\nYears:,2014 to 2024\n\nYear,Jan,Feb\n\
             2014,233.9,234.7\n2015,233.7,234.7\n",
            "",
            "Year: int, Jan: decimal(18,1), Feb: decimal(18,1)",
            "2014|233.9|234.7; 2015|233.7|234.7",
        ),
    ] {
        let read = csv(text)
            .with(options)
            .try_read()
            .unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!((&read.types()[..], &read.text()[..]), (types, rows));
    }
}

#[test]
fn spaces_are_padding_only_if_every_row_has_them() {
    assert_eq!(
        csv("a, b, c\n1, x,\"y, z\"\n2, v, \"w, u\"\n")
            .read()
            .text(),
        "1|x|y, z; 2|v|w, u"
    );
    assert_eq!(csv("a,b\n1, x\n").read().text(), "1| x");
}

#[test]
fn the_run_says_what_it_skipped() {
    let notes = csv("Sales by person\n\nname,amount\nZoë,1.5\n,\n\nAl,2.25\nTotal,3.75\n")
        .read()
        .notes();
    for words in [
        "in.csv: skipped 1 title row",
        "`Sales by person`",
        "skipped 2 empty rows",
        "a total or notes, from line 8",
    ] {
        assert!(notes.contains(words), "{notes}");
    }
    assert!(csv("1,2.5\n3,4.5\n").read().notes().contains("`fields`"));
    assert_eq!(csv("name,amount\nTotally,1\n").read().notes(), "");
}

#[test]
fn options_say_what_cannot_be_worked_out() {
    for (text, options) in [
        ("x,y\n\"\nname,amount\nZoë,1.5\nAl,2.25\n", r#""skip": 2"#),
        (
            "name,amount\nZoë,1.5\nAl,2.25\n\nSource: us\n\n\n",
            r#""footer": 2"#,
        ),
        (
            "# it's \"a\nname,amount\nZoë,1.5\n#,\"x\nAl,2.25\n",
            r##""comment": "#""##,
        ),
        (
            "Zoë 1.5\nAl 2.25\n",
            r#""fields": ["name", "amount"], "delimiter": " ""#,
        ),
        ("Zoë;1,5\nAl;2,25\n", r#""fields": ["name", "amount"]"#),
        ("name§amount\nZoë§1.5\n\"Al\"§2.25\n", r#""delimiter": "§""#),
        ("name,amount\n'Zoë',1.5\nAl,'2.25'\n", r#""quote": "'""#),
    ] {
        let read = csv(text)
            .with(options)
            .cut(2, 9)
            .try_read()
            .unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(
            (&read.types()[..], &read.text()[..]),
            (TYPES, ROWS),
            "{text:?}"
        );
    }
    assert_eq!(
        csv("a,b\n\"x,1\n").with(r#""quote": """#).read().text(),
        "\"x|1"
    );
}

#[test]
fn mistaken_options_are_refused() {
    for (options, word) in [
        (r#""format": "cvs""#, "did you mean `csv`"),
        (r#""delimiter": """#, "delimiter"),
        (r#""quote": "ab""#, "quote"),
        (r#""encoding": "klingon""#, "unknown encoding"),
        (r#""decimal": ";""#, "decimal mark"),
        (r#""decimal": ",", "thousands": ",""#, "same mark"),
        (r#""date_format": "dd/mm/yyyy""#, "%d/%m/%Y"),
        (r#""fields": ["a", "a"]"#, "twice"),
        (r#""types": {"amont": "int"}"#, "did you mean `amount`"),
        (r#""file_field": "amount""#, "file_field"),
    ] {
        csv("name,amount\nAl,1\n").with(options).refuses(&[word]);
    }
    file("in.dat", "a,b\n").refuses(&["in.dat", "format"]);
}

#[test]
fn encodings() {
    let clean = "name,amount\nZoë,1.5\nAl,2.25\n";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_eq!(
            csv(utf16(&format!("\u{feff}{clean}"), bytes))
                .cut(2, 5)
                .read()
                .text(),
            ROWS
        );
    }
    csv(utf16("name,amount\nAl,1\n", u16::to_le_bytes)).refuses(&["encoding"]);

    let latin = csv(b"name,amount\nZo\xeb,1.5\nAl,2.25\n");
    latin.refuses(&["line 2", "encoding"]);
    assert_eq!(latin.clone().trapping().read().text(), "Al|2.25");
    assert_eq!(
        latin.with(r#""encoding": "windows-1252""#).read().text(),
        ROWS
    );
    csv(b"a\nok\n\x81 \n")
        .with(r#""encoding": "shift_jis""#)
        .refuses(&["line 3", "Shift_JIS"]);
}

#[test]
fn a_footer_is_counted_in_lines_however_they_end() {
    for text in [
        "a,b\r1,x\r2,y\rTotal,3\r\n",
        "a,b\r\n1,x\r\n2,y\rTotal,3\r\n",
        "a,b\n1,x\n2,y\r\nTotal,3\r\r\n",
    ] {
        assert_eq!(
            csv(text).with(r#""footer": 1"#).read().text(),
            "1|x; 2|y",
            "{text:?}"
        );
    }
    assert_eq!(csv("a,b\r\n1,x\r\n\x1a").read().text(), "1|x");
    assert_eq!(csv("a\r\n1\r\n2\r\n\x1a\x1a\x1a").read().text(), "1; 2");
}

#[test]
fn an_odd_first_record_is_no_header() {
    assert_eq!(
        csv("geo,value\n\nAL,:\nAT,5\nBE,7\n")
            .with(r#""nulls": [":"]"#)
            .read()
            .text(),
        "AL|∅; AT|5; BE|7"
    );
    let log = file("a.jsonl", "[INFO] starting\n{\"a\":1}\n{\"a\":2}\n");
    assert_eq!(log.trapping().read().text(), "1; 2");
}
