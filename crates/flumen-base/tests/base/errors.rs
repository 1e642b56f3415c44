//! Errors: their printed and serialised forms, conversions and causes.

use std::error::Error as _;
use std::io;

use arrow_schema::ArrowError;
use flumen_base::{Error, ErrorKind, Location, find_name};
use serde_json::json;

fn line(line: usize) -> Location {
    Location {
        file: "flumen.yaml".into(),
        line,
        column: 5,
    }
}

fn io_cause(error: &Error) -> Option<io::ErrorKind> {
    Some(error.source()?.downcast_ref::<io::Error>()?.kind())
}

#[test]
fn a_cause_is_not_printed_compared_or_serialised() {
    let plain = Error::io("cannot read").with_hint("retry").at(&line(3));
    let caused = plain.clone().with_cause(io::Error::other("the cause"));
    assert!(plain.source().is_none());
    assert_eq!(caused.source().unwrap().to_string(), "the cause");

    assert_eq!(caused, plain);
    assert_ne!(caused, plain.clone().with_hint("give up"));
    let printed = "flumen.yaml:3:5: cannot read\nhint: retry";
    assert_eq!(format!("{caused}"), printed);
    assert_eq!(format!("{caused:?}"), printed);

    let serialised = json!({
        "kind": "Io",
        "message": "cannot read",
        "location": {"file": "flumen.yaml", "line": 3, "column": 5},
        "hint": "retry",
        "unknown_name": null,
    });
    assert_eq!(json!(caused), serialised);
    let received: Error = serde_json::from_value(serialised).unwrap();
    assert_eq!(received, caused);
    assert!(received.source().is_none());
}

#[test]
fn an_io_error_stays_the_cause_through_context_and_clones() {
    let error = Error::from(io::Error::new(io::ErrorKind::StorageFull, "no room"));
    let error = error.context("cannot write").at(&line(1));
    assert_eq!(error.kind(), ErrorKind::Io);
    assert_eq!(error.message(), "cannot write: no room");
    assert_eq!(io_cause(&error.clone()), Some(io::ErrorKind::StorageFull));
}

#[test]
fn an_error_passes_unchanged_through_io_and_arrow() {
    let original = Error::mistake("wrong")
        .with_hint("mend it")
        .with_cause(io::Error::from(io::ErrorKind::NotFound));
    let through_io = Error::from(io::Error::from(original.clone()));
    let through_arrow = Error::from(ArrowError::ExternalError(Box::new(original.clone())));
    let through_both = Error::from(ArrowError::from(io::Error::from(original.clone())));
    for error in [through_io, through_arrow, through_both] {
        assert_eq!(error, original);
        assert_eq!(io_cause(&error), Some(io::ErrorKind::NotFound));
    }
}

#[test]
fn arrow_errors_are_reworded_and_kept_as_causes() {
    for (arrow_error, message) in [
        (ArrowError::DivideByZero, "division by zero"),
        (
            ArrowError::ArithmeticOverflow("1 + 2".into()),
            "overflow: 1 + 2",
        ),
        (ArrowError::CastError("no number".into()), "no number"),
        (ArrowError::SchemaError("odd".into()), "Schema error: odd"),
    ] {
        let original = arrow_error.to_string();
        let error = Error::from(arrow_error);
        assert_eq!(error, Error::data(message));
        let cause = error.source().unwrap().downcast_ref::<ArrowError>();
        assert_eq!(cause.unwrap().to_string(), original);
    }
}

#[test]
fn the_innermost_location_wins() {
    let error = Error::data("bad").at(&line(1)).at(&line(2));
    assert_eq!(error.location(), Some(&line(1)));
    assert_eq!(error.without_location().to_string(), "bad");
}

#[test]
fn a_failed_lookup_suggests_names() {
    let find = |wanted| find_name("field", wanted, ["amount", "ID", "id"]);
    assert_eq!(find("AMOUNT"), Ok(0));
    assert_eq!(find("id"), Ok(2));
    assert_eq!(
        find("Id").unwrap_err().message(),
        "`Id` may mean the field `ID` or `id`"
    );

    let misspelt = find("amuont").unwrap_err();
    assert_eq!(misspelt.unknown_name(), Some("amuont"));
    assert_eq!(misspelt.hint(), Some("did you mean `amount`?"));
    assert_eq!(
        find("zebra").unwrap_err().hint(),
        Some("choose from `amount`, `ID`, `id`")
    );
}
