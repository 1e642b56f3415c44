//! Refuses a sink that would destroy something, before any row is read.

use flumen_base::{Error, Location, Result};
use flumen_tables::{SinkDefinition, SinkPlace, TableSource};
use flumen_taps::{Address, ResolvedAddress, Taps};

/// Fails if a sink would replace what its flow has `written` or `read`, or a folder that holds
/// files which are not Flumen's.
pub(super) fn check_place<'a>(
    sink: &SinkDefinition,
    written: impl IntoIterator<Item = (&'a Address, &'a Location)>,
    read: impl IntoIterator<Item = &'a (dyn TableSource + 'static)>,
    taps: &Taps,
) -> Result<()> {
    let path = sink.sink.name();
    let address = &sink.address;
    let place = ResolvedAddress::of(address.clone());
    for (other, location) in written {
        if ResolvedAddress::of(other.clone()).overlaps(&place) || taps.is_same_file(other, address)
        {
            return Err(Error::mistake(format!(
                "`{path}` is also written at {location}"
            )));
        }
    }

    let is_folder = sink.sink.is_folder();
    let is_files = sink.table.is_none();
    let existing = if is_folder || !is_files {
        None
    } else {
        taps.stat(address)
            .map_err(|error| error.with_hint("end the path with `/` to write a folder"))?
    };
    let place = SinkPlace {
        address: address.clone(),
        place,
        is_folder,
        existing,
    };
    if let Some(source) = read.into_iter().find(|source| source.overlaps(&place)) {
        let message = format!(
            "`{path}` is among what this flow reads as `{}`",
            source.name()
        );
        return Err(Error::mistake(message)
            .with_hint("write it somewhere else, so that no input is lost or read twice"));
    }
    if is_folder && is_files {
        taps.check_folder(address)
    } else {
        Ok(())
    }
}
