//! Making a [`PythonFunction`] of what an interpreter says about a function.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use flumen_base::Result;
use flumen_graph::{PythonFunction, PythonLaunch, PythonSession, PythonTarget};
use uuid::Uuid;

use crate::pool::with_worker;
use crate::protocol::{FunctionDescription, WorkerRequest};

/// A session whose workers import each module afresh. No worker starts until one is needed.
pub fn new_session(folder: &Path, interpreter: Option<PathBuf>) -> PythonSession {
    PythonSession {
        id: Uuid::new_v4().to_string(),
        folder: folder.into(),
        interpreter,
    }
}

/// Has a worker import the function that is named as `module:function`, and describe it.
pub fn find_function(
    session: &PythonSession,
    name: &str,
    arguments: serde_json::Map<String, serde_json::Value>,
) -> Result<PythonFunction> {
    let target = PythonTarget::Named {
        name: name.into(),
        arguments,
    };
    let never_stop = &|| Ok(());
    let (description, _) = with_worker(session, usize::MAX, never_stop, |worker| {
        worker.ask(
            &WorkerRequest::Describe { target: &target },
            &[],
            never_stop,
        )
    })?;
    Ok(described_function(session, name, target, description))
}

/// A function that an interpreter has already described.
pub fn described_function(
    session: &PythonSession,
    name: &str,
    target: PythonTarget,
    description: FunctionDescription,
) -> PythonFunction {
    let launch = PythonLaunch {
        id: Uuid::new_v4().to_string(),
        session: session.clone(),
        target,
        modules: description.modules,
        timeout: None,
    };
    PythonFunction {
        name: name.into(),
        kind: description.kind,
        fingerprint: description.fingerprint,
        uncomparable: description.uncomparable,
        launch: Arc::new(launch),
    }
}
