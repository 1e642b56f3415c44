//! `flumen schema`: prints the JSON Schema of the pipeline file.

use flumen_graph::Result;

use crate::cli::output::print_bytes;

pub(in crate::cli) fn schema() -> Result<()> {
    print_bytes(flumen_spec::JSON_SCHEMA.as_bytes())
}
