//! Files inside a `.zip`, and several sheets of a workbook, as the segments of a source.

use std::io::{Cursor, Write};

use rust_xlsxwriter::Workbook;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::project::TestProject;

fn archive(method: CompressionMethod, files: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in files {
        let options = SimpleFileOptions::default().compression_method(method);
        writer.start_file(*name, options).unwrap();
        writer.write_all(content.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// A workbook with a page of notes, and two quarters whose columns and titles differ.
fn quarters() -> Vec<u8> {
    let mut workbook = Workbook::new();
    let notes = workbook.add_worksheet().set_name("Remarks").unwrap();
    notes.write(0, 0, "Counted by hand").unwrap();
    let first = workbook.add_worksheet().set_name("1.10").unwrap();
    first.write_row(0, 0, ["bird", "seen"]).unwrap();
    first.write(1, 0, "wren").unwrap().write(1, 1, 3).unwrap();
    let second = workbook.add_worksheet().set_name("Q2").unwrap();
    second.write(0, 0, "Birds in spring").unwrap();
    second.write_row(2, 0, ["seen", "bird"]).unwrap();
    second.write(3, 0, 8).unwrap().write(3, 1, "kite").unwrap();
    workbook.save_to_buffer().unwrap()
}

#[test]
fn sheets_with_one_header_are_asked_about_and_can_be_read_together() {
    let project = TestProject::new();
    project.put("in.xlsx", quarters());
    project.flow(&["read: in.xlsx", "write: out.csv"]);
    project.refuses(&["run"], 1, &["`1.10`", "`Q2`", "`'*'`"]);

    for (sheet, expected) in [
        (
            "'*'",
            "bird,seen,file,part\nwren,3,in.xlsx,1.10\nkite,8,in.xlsx,Q2\n",
        ),
        (
            "[q2, 1.10]",
            "seen,bird,file,part\n8,kite,in.xlsx,Q2\n3,wren,in.xlsx,1.10\n",
        ),
        ("1.10", "bird,seen,file,part\nwren,3,in.xlsx,1.10\n"),
    ] {
        let read =
            format!("read: {{path: in.xlsx, sheet: {sheet}, sheet_field: part, file_field: file}}");
        project.flow(&[&read, "write: out.csv"]).flumen(&["run"]);
        assert_eq!(project.text("out.csv"), expected);
        project.says(&["run"], &["1 up to date"]);
    }
}

#[test]
fn the_files_of_an_archive_are_read_like_those_of_a_folder() {
    let project = TestProject::new();
    let files = [
        ("b/late.csv", "n;k\n2;y\n"),
        ("early.csv", "k,n\nx,1\n"),
        ("README.txt", "About the counts"),
        ("__MACOSX/._early.csv", "\0"),
    ];
    project.flow(&["read: {path: in.zip, path_field: path}", "write: out.csv"]);
    for method in [CompressionMethod::STORE, CompressionMethod::DEFLATE] {
        project
            .put("in.zip", archive(method, &files))
            .flumen(&["run"]);
        assert_eq!(
            project.text("out.csv"),
            "n,k,path\n2,y,in.zip/b/late.csv\n1,x,in.zip/early.csv\n"
        );
    }
}

#[test]
fn an_archive_of_several_kinds_needs_entry() {
    let project = TestProject::new();
    let files = [
        ("birds.xlsx", quarters()),
        ("sites.csv", b"site\nfen\n".to_vec()),
    ];
    project.put("in.zip", archive(CompressionMethod::DEFLATE, &files));
    project.flow(&["read: in.zip", "write: out.csv"]);
    project.refuses(&["run"], 1, &["`entry`", "`birds.xlsx`, `sites.csv`"]);
    project.flow(&[
        "read: {path: in.zip, entry: '*.xlsx', sheet: '*'}",
        "write: out.csv",
    ]);
    project.flumen(&["run"]);
    assert_eq!(project.text("out.csv"), "bird,seen\nwren,3\nkite,8\n");
}

#[test]
fn a_damaged_archive_is_refused() {
    let project = TestProject::new();
    let mut bytes = archive(CompressionMethod::STORE, &[("a.csv", "n\n777\n")]);
    let digit = bytes
        .windows(3)
        .position(|window| window == b"777")
        .unwrap();
    bytes[digit] = b'1';
    project.flow(&["read: in.zip", "write: out.csv"]);
    project
        .put("in.zip", &bytes)
        .refuses(&["run"], 1, &["in.zip/a.csv", "checksum"]);
    project
        .put("in.zip", &bytes[..digit])
        .refuses(&["run"], 1, &["in.zip", "cut off"]);
}

#[test]
fn equal_files_of_an_archive_each_count_and_follow_its_changes() {
    let project = TestProject::new();
    let pipeline = "flows:
  copy: [{read: in/*.zip}, {write: {path: copy/, format: csv}}]
  total: [{read: in/*.zip}, {sql: SELECT sum(n) AS n FROM input}, {write: total.csv}]
";
    project.put("flumen.yaml", pipeline);
    let deliver = |name: &str, last: &str| {
        let files = [("a.csv", "n\n1\n"), ("b.csv", "n\n1\n"), ("c.csv", last)];
        project
            .put(name, archive(CompressionMethod::DEFLATE, &files))
            .flumen(&["run"]);
        let copied = project.flumen(&["sql", "SELECT sum(n) AS n FROM 'copy/'"]);
        assert_eq!(copied, project.text("total.csv"));
        copied
    };
    assert_eq!(deliver("in/mon.zip", "n\n10\n"), "n\n12\n");
    assert_eq!(deliver("in/tue.zip", "n\n100\n"), "n\n114\n");
    assert_eq!(deliver("in/mon.zip", "n\n20\n"), "n\n124\n");
    project.flumen(&["verify"]);
}
