//! Which rows of a table are its records, and which are titles, headers, totals and notes.

use std::io::Write;

use flate2::write::GzEncoder;

use crate::driver::{ReadResult, TestSource, csv, file};

/// The names of the fields, and the rows.
fn table(read: &ReadResult) -> String {
    let fields = read.table.schema.fields().iter();
    let names: Vec<_> = fields.map(|field| field.name().as_str()).collect();
    format!("{} = {}", names.join("|"), read.text())
}

/// The text as a plain file cut in several ways, and compressed.
fn sources(text: &str) -> [TestSource; 5] {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(text.as_bytes()).unwrap();
    let gzip = file("in.csv.gz", gzip.finish().unwrap());
    let small = 8.max(text.len() / 20);
    [
        csv(text),
        csv(text).cut(3, small),
        csv(text).cut(11, 1 << 16),
        gzip.clone().cut(1, small),
        gzip,
    ]
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        for source in sources(text) {
            let read = source.try_read().map(|read| table(&read));
            assert_eq!(read.as_deref(), Ok(*expected), "{text:?}");
        }
        let mut pasted = csv(text);
        pasted.options = pasted.read().profiles[0].options();
        assert_eq!(table(&pasted.read()), *expected, "{:?}", pasted.options);
    }
}

#[track_caller]
fn check_asks(cases: &[(&str, &[&str])]) {
    for (text, words) in cases {
        for source in sources(text) {
            let read = source.try_read().map(|read| table(&read));
            let message = read.expect_err(text).to_string();
            assert!(words.iter().all(|word| message.contains(word)), "{message}");
        }
    }
}

#[test]
fn a_total_and_notes_at_the_end_are_left_out() {
    for ending in [
        "TOTAL:,12,7.5\n",
        "\nGrand total,12,7.50",
        "\"All ports\",\"12\",\"$7.50\"\n",
        "Coast total,12,2.5\n",
        "Итого,12,\n",
        ",12,7.5\n,,\n",
        "Total,12,7.5\n1. Provisional,,\nAsk us, or write\n",
        "Source: the harbour office,,\n",
        "\nNotes:\nCounted in May\n",
        ",,\nCounted on the first of May,,\n",
    ] {
        check(&[(
            &format!("port,boats,tons\nAyr,3,1.5\nRye,4,2.0\nLee,5,4.0\n{ending}"),
            "port|boats|tons = Ayr|3|1.5; Rye|4|2.0; Lee|5|4.0",
        )]);
    }
    check(&[
        ("n,port\n5,Ayr\n4,Rye\n9,Total\n", "n|port = 5|Ayr; 4|Rye"),
        ("n,port\n5,Ayr\n4,Rye\n9,\n", "n|port = 5|Ayr; 4|Rye"),
        (
            "day;sum\n2024-05-01;1.200,5\n2024-05-02;3,25\nSumme;1.203,75\n",
            "day|sum = 2024-05-01|1200.50; 2024-05-02|3.25",
        ),
        (
            "year,port,n\n2024,Ayr,3\n2024,Rye,4\n2024,Total,7\n",
            "year|port|n = 2024|Ayr|3; 2024|Rye|4",
        ),
        (
            "port,share\nAyr,33.3\nRye,33.3\nLee,33.3\nTotal,100.0\n",
            "port|share = Ayr|33.3; Rye|33.3; Lee|33.3",
        ),
    ]);
}

#[test]
fn a_last_row_that_only_resembles_a_total_is_a_record() {
    check(&[
        ("k,n\na,1\nb,2\n,4\n", "k|n = a|1; b|2; ∅|4"),
        ("id,k\n1,a\n2,b\n3,\n", "id|k = 1|a; 2|b; 3|∅"),
        ("k,n\na,10\nb,20\n,30\n", "k|n = a|10; b|20; ∅|30"),
        (
            "id,k,n\n1,a,5\n2,b,4\n3,,9\n",
            "id|k|n = 1|a|5; 2|b|4; 3|∅|9",
        ),
        ("k,n\n,1\nb,2\n,3\n", "k|n = ∅|1; b|2; ∅|3"),
        ("k,n\na,0\nb,0\n,0\n", "k|n = a|0; b|0; ∅|0"),
        ("k,n\na,1\nb,2\nc,3\n", "k|n = a|1; b|2; c|3"),
        (
            "k,n\na,1\nb,2\nAll Saints,9\n",
            "k|n = a|1; b|2; All Saints|9",
        ),
        ("k,n\nTotal,5\nb,2\n", "k|n = Total|5; b|2"),
        ("k,n\nTotal,5\nTotal,5\n", "k|n = Total|5; Total|5"),
        (
            "k,v\nEni,Italy\nTotal,France\n",
            "k|v = Eni|Italy; Total|France",
        ),
        ("k,n\na,1\nb,2\n\nCy Dee,\n", "k|n = a|1; b|2; Cy Dee|∅"),
    ]);
}

#[test]
fn a_row_that_may_be_a_total_is_asked_about_until_footer_says() {
    let unclear = "k,n\na,1\nb,2\nTotal,4\n";
    check_asks(&[
        (unclear, &["line 4", "`Total`", "footer: 0"]),
        ("k,n\na,1\nb,2\nTotal,3\nTax,1\n", &["line 4", "more rows"]),
        ("k,n,m\na,1,5\nb,2,6\nc,3,7\n,6,6\n", &["line 5", "footer"]),
        ("k,n\na,1\nSubtotal,1\nb,2\nSubtotal,2\n", &["line 5"]),
    ]);
    let read = |text, options| csv(text).with(options).read().text();
    assert_eq!(read(unclear, r#""footer": 0"#), "a|1; b|2; Total|4");
    assert_eq!(read(unclear, r#""footer": 1"#), "a|1; b|2");
    assert_eq!(read("k,n\na,1\nSum,1\n", r#""footer": 0"#), "a|1; Sum|1");
}

#[test]
fn a_total_far_below_the_sample_is_left_out_and_changes_no_type() {
    let text = format!("day,n\n{}Total,60000\n", "2024-05-01,2\n".repeat(30_000));
    for source in sources(&text) {
        let read = source.read();
        assert_eq!(read.types(), "day: date, n: int");
        assert_eq!((read.rows.num_rows(), read.passes), (30_000, 1));
        assert!(read.notes().contains("line 30002"), "{}", read.notes());
        assert_eq!(read.profiles[0].grown(1 << 20), None);
    }
}

#[test]
fn a_repeated_header_is_no_record() {
    check(&[
        ("k,n\na,1\nk,n\r\nb,2\n\u{feff}k,n\n", "k|n = a|1; b|2"),
        ("k,n\na,1\nk,n\nb,2\nTotal,3\n", "k|n = a|1; b|2"),
        ("k,v\nk,x\nx,v\n", "k|v = k|x; x|v"),
        ("k,n\na,1\n\"k\",\"n\"\n", "k|n = a|1"),
        ("word\nword\n", "word = word"),
    ]);
    let notes = csv("k,n\na,1\nk,n\n").read().notes();
    assert!(notes.contains("1 row that repeats the header"), "{notes}");
}

#[test]
fn a_first_row_of_values_is_a_record() {
    check(&[
        ("1,2.5\n3,4.5\n", "column_1|column_2 = 1|2.5; 3|4.5"),
        ("Ann,5\nBob,6\n", "column_1|column_2 = Ann|5; Bob|6"),
        ("Ann,$5\nBob,$6\n", "column_1|column_2 = Ann|$5; Bob|$6"),
        (
            "7,Ann,\n8,Bob,5\n",
            "column_1|column_2|column_3 = 7|Ann|∅; 8|Bob|5",
        ),
        ("2024-05-01,x\n", "column_1|column_2 = 2024-05-01|x"),
        ("17\n4\n", "column_1 = 17; 4"),
        ("id,10,20\n1,5,6\n", "id|10|20 = 1|5|6"),
        ("port,2023,2024\nAyr,5,6\n", "port|2023|2024 = Ayr|5|6"),
        ("port,2023,2024\n", "port|2023|2024 = "),
        ("port,Jan 2024\nAyr,5\n", "port|Jan 2024 = Ayr|5"),
        (
            "age,0,5,10,15\nAyr,9,2,7,1\n",
            "age|0|5|10|15 = Ayr|9|2|7|1",
        ),
        (
            "dose,0.1,0.2,0.3,0.4\nAyr,1,2,4,9\n",
            "dose|0.1|0.2|0.3|0.4 = Ayr|1|2|4|9",
        ),
        (
            "port,1990,2000,2010\nAyr,1995,2001,2003\n",
            "port|1990|2000|2010 = Ayr|1995|2001|2003",
        ),
        (",0,1\n0,7,3\n1,9,4\n", "column_1|0|1 = 0|7|3; 1|9|4"),
    ]);
    check_asks(&[
        ("Ann,NA\nBob,5\nCy,6\n", &["line 1", "skip: 0", "`fields`"]),
        ("q,1,2,3\nAl,5,2,7\n", &["header or a record"]),
        ("q,1,2\nAl,5,2\n", &["header or a record"]),
        (
            "Al,a@x.org\nBo,b@x.org\nCy,c@x.org\n",
            &["header or a record"],
        ),
        ("Al,Rome\nBo,Rome\nCy,Rome\n", &["header or a record"]),
        (
            "Boats on May 1, 2024\nport,kind\nAyr,tug\n",
            &["title", "skip: 1"],
        ),
        ("Contacts,\nname,city\nAnn,Rome\n", &["title", "skip: 1"]),
    ]);
    let header = csv("Ann,5\nBob,6\n").with(r#""skip": 0"#).read();
    assert_eq!(table(&header), "Ann|5 = Bob|6");
}

#[test]
fn a_header_may_have_two_rows() {
    check(&[
        (
            "port,In,,Out,\n,boats,tons,boats,tons\nAyr,1,2,3,4\n",
            "port|In_boats|In_tons|Out_boats|Out_tons = Ayr|1|2|3|4",
        ),
        (
            "port,In,In,Out\nport,boats,tons,boats\nAyr,1,2,3\n",
            "port|In_boats|In_tons|Out_boats = Ayr|1|2|3",
        ),
        (
            "Harbour report\n\nport,Boats,\n,2023,2024\nAyr,1,2\n",
            "port|2023|2024 = Ayr|1|2",
        ),
        ("t,speed\ns,m/s\n1,2\n3,4\n", "t|speed = 1|2; 3|4"),
        ("port,n\n-----,--\nAyr,2\n", "port|n = Ayr|2"),
        ("port,load\n,(kg)\nAyr,2\n", "port|load = Ayr|2"),
        (
            "port,n,m\nAyr,shut,shut\nRye,1,2\n",
            "port|n|m = Ayr|shut|shut; Rye|1|2",
        ),
    ]);
}

#[test]
fn titles_and_preambles_are_skipped_but_tables_are_not() {
    check(&[
        ("Boats on May 1, 2024\nport,n\nAyr,1\n", "port|n = Ayr|1"),
        (
            "Boats, ships, and tugs, 2024\nport,n\nAyr,1\nRye,2\n",
            "port|n = Ayr|1; Rye|2",
        ),
        (
            "Holder;Ann\nBank;Ours\nFrom;01.05.2024\nTo;31.05.2024\nCurrency;EUR\n\n\
             day;text;sum\n13.05.2024;fee;-2,50\n",
            "day|text|sum = 2024-05-13|fee|-2.50",
        ),
        (
            "Holder:,Ann\nBalance:,5\ntext,sum\nfee,2\n",
            "text|sum = fee|2",
        ),
    ]);
    check_asks(&[
        (
            "port,boats,\nAyr,1,\nRye,2,\n,,\nport,tugs,crew\nAyr,1,4\n",
            &["line 1", "line 5", "skip: 4"],
        ),
        (
            "a,b,c\nd,e,f\ng,h,i\nj,k,l\n\nport,tugs,crew,age\nAyr,1,4,9\n",
            &["line 1", "line 6"],
        ),
    ]);
}

#[test]
fn rows_may_all_be_narrower_or_wider_than_the_header() {
    check(&[
        (
            "a,b,c,d\nx,1\n\"y\",\"2\"\r\n",
            "a|b|c|d = x|1|∅|∅; y|2|∅|∅",
        ),
        (
            "\"n\" ,\"m\"\n\"1\",5,6\n\"2\",7,8\n",
            "column_1|n|m = 1|5|6; 2|7|8",
        ),
    ]);
    check_asks(&[
        ("k,n\nAl,1,5\nBo,2,25\n", &["line 2", "`fields`"]),
        ("k;n\nAl;1;5\nBo;2;25\n", &["line 2", "`fields`"]),
        ("k,price, EUR\nAl,1\nBo,2\n", &["line 2", "2 values"]),
        ("a,b,c\nx,1,2\ny,1\nz,1\n", &["line 3", "2 values"]),
    ]);
}

#[test]
fn a_value_under_a_blank_name_adds_a_column_wherever_it_is() {
    let many = "Ayr,1,,\n".repeat(20_000);
    let early = csv(format!("port,n,,\nRye,2,,\"7\"\n{many}")).read();
    for source in sources(&format!("port,n,,\n{many}Rye,2,,\"7\"\n")) {
        let late = source.read();
        assert_eq!(late.types(), early.types());
        assert_eq!(late.rows.slice(20_000, 1), early.rows.slice(0, 1));
    }
}

#[test]
fn what_a_failed_download_leaves_is_refused() {
    check_asks(&[
        (
            "\n<!-- a -->\n<HTML lang=en>\n<p>Log in</p>\n",
            &["html page"],
        ),
        ("{\"error\": \"no such table\"}", &["JSON", "`format`"]),
    ]);
}

#[test]
fn totals_above_or_among_the_records_are_asked_about_until_they_are_kept() {
    let many: String = (0..500).map(|n| format!("port {n},{}\n", n % 7)).collect();
    let large = format!("k,n\nAll ports,1494\n{many}");
    let cases: &[(&str, &[&str])] = &[
        ("k,n\nTotal,7\na,3\nb,4\n", &["line 2", "rows below it"]),
        ("k;n\nGesamt;7,5\na;3\nb;4,5\n", &["line 2", "keep_totals"]),
        (
            "k,n\nTotal,9\nNorth,7\nAyr,3\nRye,4\nSouth,2\nLee,2\n",
            &["line 2", "seems to be the total"],
        ),
        (&large, &["line 2", "seems to be the total"]),
        (
            "k,n\na,3\nb,4\nSubtotal,7\nc,1\nd,2\n",
            &["line 4", "rows above it"],
        ),
        (
            "y,sex,n\n2023,Total,9\n2023,F,5\n2023,M,4\n2024,Total,8\n2024,F,4\n2024,M,4\n",
            &["line 2"],
        ),
        ("k,n\na,3.25\nb,4.50\n,7.75\nc,1.00\n", &["line 4"]),
    ];
    check_asks(cases);
    for (text, _) in cases {
        for options in [r#""keep_totals": true"#, r#""footer": 0"#] {
            let rows = csv(text).with(options).read().rows.num_rows();
            assert_eq!(rows, text.lines().count() - 1);
        }
    }
    let noted = "k,n\na,3\nb,4\nTotal,7\nSource: the office,\n";
    let kept = csv(noted).with(r#""keep_totals": true"#).read();
    assert_eq!(kept.text(), "a|3; b|4; Total|7");
    let with_average = csv("k,n\na,3\nb,4\nTotal,7\nMean,3.5\n").with(r#""footer": 2"#);
    assert_eq!(with_average.read().text(), "a|3; b|4");
}

#[test]
fn an_inner_row_that_only_resembles_a_total_is_a_record() {
    check(&[
        (
            "film,m\nTotal Recall,261\nHeat,187\nUp,135\n",
            "film|m = Total Recall|261; Heat|187; Up|135",
        ),
        (
            "firm,n\nEni,3\nShell,9\nTotal,5\nBP,4\nOMV,2\n",
            "firm|n = Eni|3; Shell|9; Total|5; BP|4; OMV|2",
        ),
        ("k,n\na,1\nb,2\n,3\nc,4\n", "k|n = a|1; b|2; ∅|3; c|4"),
    ]);
}

#[test]
fn a_second_table_is_asked_about() {
    let two = "port,boats\nAyr,1\nRye,2\n\ncrew,age\nAnn,31\nBo,45\n";
    check_asks(&[
        (two, &["second table", "line 5", "`skip: 4`", "`footer`"]),
        (
            "name,city\nAnn,Rome\nBo,Oslo\n,\nShips,\nship,flag\nAda,Malta\n",
            &["line 6"],
        ),
        (
            "North,\nport,n\nAyr,1\nRye,2\n,\nSouth,\nport,n\nLee,3\n",
            &["line 7"],
        ),
        ("port,n\nAyr,1\nRye,2\nn,port\n3,Lee\n", &["line 4"]),
    ]);
    let read = |options| table(&csv(two).with(options).read());
    assert_eq!(read(r#""skip": 4"#), "crew|age = Ann|31; Bo|45");
    assert_eq!(read(r#""footer": 3"#), "port|boats = Ayr|1; Rye|2");
    check(&[
        ("k,n\na,1\nb,2\n\nc,3\nd,4\n", "k|n = a|1; b|2; c|3; d|4"),
        ("k,v\nb,x\na,y\n\nc,z\nd,w\n", "k|v = b|x; a|y; c|z; d|w"),
    ]);
}

#[test]
fn a_first_row_of_words_that_is_like_its_columns_is_asked_about() {
    let asked: &[&str] = &["line 1", "header or a record"];
    check_asks(&[
        ("Ann,Rome\nBo,Oslo\nCy,Rome\n", asked),
        ("NO,Norway\nSE,Sweden\nDK,Denmark\n", asked),
        ("bolt,AB-12\nnut,C-345\npin,XY-6\n", asked),
        ("Ann,Rome\nBo,Oslo\nCy,Bern\nDi,Graz\nEd,Linz\n", asked),
    ]);
    check(&[
        (
            "name,city\nAnn,Rome\nBo,Oslo\n",
            "name|city = Ann|Rome; Bo|Oslo",
        ),
        (
            "ID,NAME\nSE,Sweden\nDK,Denmark\n",
            "ID|NAME = SE|Sweden; DK|Denmark",
        ),
        ("q1,q2\nyes,no\nno,no\n", "q1|q2 = yes|no; no|no"),
    ]);
}

#[test]
fn a_title_as_wide_as_the_table_is_asked_about() {
    check_asks(&[
        ("Report,2024\nport,n\nAyr,1\nRye,2\n", &["title", "skip: 1"]),
        ("Report,2024\nname,city\nAnn,Rome\n", &["title", "skip: 1"]),
        ("Version,3\nport,n\nAyr,1\n", &["title", "skip: 1"]),
        (
            "As of,2024-05-01\nRegion,North\nport,n\nAyr,1\nRye,2\n",
            &["title", "skip: 2"],
        ),
    ]);
    check(&[(
        "port,2024\nAyr,1\nRye,shut\nLee,3\n",
        "port|2024 = Ayr|1; Rye|shut; Lee|3",
    )]);
}
