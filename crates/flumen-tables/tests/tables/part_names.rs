//! The names of parts, which users' folders and manifests hold.

use flumen_base::ContentHash;
use flumen_tables::Delivery;
use flumen_tables::history::part_names::{part_name, part_stem, split_folder, without_serial};
use flumen_taps::Address;

fn stem(relative_name: &str, is_part: bool, merge_input: Option<usize>) -> String {
    let address = Address::parse(relative_name, "/".as_ref()).unwrap();
    let delivery = Delivery {
        name: relative_name,
        content: ContentHash::of_bytes(b""),
        relative_name,
        part: is_part.then_some(&address),
        size: None,
        grown_from: None,
        is_empty: false,
    };
    part_stem(Some(&delivery), merge_input)
}

#[test]
fn a_stem_holds_the_path_of_its_input() {
    assert_eq!(part_stem(None, None), "part");
    assert_eq!(stem("01.csv", false, None), "part-01.csv");
    assert_eq!(
        stem("2025/a*b.csv", false, Some(2)),
        "part-002-2025.~a_b.csv"
    );
    assert_eq!(stem("part-01.csv", true, None), "part-01.csv");
    assert_eq!(stem("parts.csv", false, None), "part-parts.csv");
    assert_eq!(
        stem(&"é".repeat(200), false, None).len(),
        "part-".len() + 160
    );
}

#[test]
fn only_a_real_serial_is_taken_off() {
    let name = part_name(
        "day=1/part-a-b.csv",
        7,
        ContentHash::of_bytes(b"rows"),
        "csv.gz",
    );
    assert_eq!(without_serial(&name), "day=1/part-a-b.csv");
    for other in [
        "2025-01-31.csv",
        "part-00000-0123.csv",
        "part-7-0123456789abcdef.csv",
    ] {
        assert_eq!(without_serial(other), other);
    }
}

#[test]
fn a_part_belongs_to_the_folder_above_its_partitions() {
    assert_eq!(
        split_folder("out/sales/y=1/m=2/part-a"),
        Some(("out/sales", "y=1/m=2/part-a"))
    );
    assert_eq!(split_folder("in/01.csv"), None);
    assert_eq!(split_folder("part-a"), None);
}
