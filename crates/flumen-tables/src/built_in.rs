//! The connectors that come with Flumen. A new kind of table is added to this list.

use std::sync::Arc;

use crate::connector::Connector;
use crate::files::FileAccess;

/// Their names, which are also those of the Cargo features that hold them.
pub(crate) const BUILT_IN: [&str; 3] = ["delta", "postgres", "sqlite"];

/// The connectors for one run. They hold what its tables share, such as a database's snapshot.
#[cfg_attr(not(feature = "delta"), expect(unused_variables))]
pub(crate) fn built_in(access: &FileAccess) -> Vec<Arc<dyn Connector>> {
    vec![
        #[cfg(feature = "delta")]
        Arc::new(crate::delta::DeltaConnector::new(access.clone())),
        #[cfg(feature = "postgres")]
        Arc::new(crate::postgres::PostgresConnector::default()),
        #[cfg(feature = "sqlite")]
        Arc::new(crate::sqlite::SqliteConnector::default()),
    ]
}
