//! The members of structs that are text only because their values disagree.

use flumen_graph::Error;

use crate::values::{Evidence, Kind, Marks};

/// Each such member under a field, by its own name, with the error to raise if it is ordered.
pub(super) fn doubts(path: &str, evidence: &Evidence) -> Vec<(String, Error)> {
    let mut found = evidence
        .items
        .iter()
        .flat_map(|items| doubts(path, items))
        .collect::<Vec<_>>();
    for (name, member) in &evidence.members {
        let path = format!("{path}.{name}");
        found.extend(doubt(&path, member).map(|doubt| (name.clone(), doubt)));
        found.extend(doubts(&path, member));
    }
    found
}

fn doubt(path: &str, evidence: &Evidence) -> Option<Error> {
    let example = |marks| evidence.example(marks).map(|example| &example.value);
    let unordered = Marks::DAY_FIRST | Marks::MONTH_FIRST | Marks::EITHER_ORDER | Marks::SHORT_YEAR;
    let (reason, hint) = match evidence.marks.kind() {
        Kind::Text => {
            let (number, text) = (example(Marks::NUMBER)?, example(Marks::TEXT)?);
            let hint = format!(
                "if it means no value, set `nulls: [\"{text}\"]`; else `derive` a field from it, and `cast` that"
            );
            (
                format!("it has numbers such as `{number}`, and text such as `{text}`"),
                hint,
            )
        }
        Kind::Date => (
            format!(
                "it has dates such as `{}`, which would sort as text",
                example(unordered)?
            ),
            "set `date_format`, such as `%d/%m/%Y` or `%m/%d/%Y`".into(),
        ),
        _ => return None,
    };
    Some(Error::data(format!("`{path}` is in doubt: {reason}")).with_hint(hint))
}
