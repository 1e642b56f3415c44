//! Operations as parts of a graph, and how they are identified across processes and runs.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::{Code, IntoCode};

/// An operation in a graph: its code, and the key by which a plan refers to that code.
///
/// Code cannot be serialised. A plan therefore carries only the [key](Self::key), and each process
/// looks the code up in its own [`Operations`](crate::Operations).
#[derive(Clone)]
pub struct Op {
    name: String,
    code: Code,
    identity: OpIdentity,
    version: Option<String>,
}

#[derive(Clone)]
enum OpIdentity {
    /// The registry made the operation from these options.
    Registered(serde_json::Value),
    /// The program passed a value straight to a step.
    Unnamed {
        /// Identifies the code of a type that has no data.
        code_type: TypeId,
        /// Two values of a type with data may behave differently, so each gets an allocation whose
        /// address tells it apart.
        address: Option<Arc<()>>,
    },
}

impl Op {
    pub(crate) fn registered(
        name: String,
        code: Code,
        options: serde_json::Value,
        version: Option<String>,
    ) -> Self {
        Self {
            name,
            code,
            identity: OpIdentity::Registered(options),
            version,
        }
    }

    pub(crate) fn unnamed<Kind, T: IntoCode<Kind>>(code: T) -> Self {
        let has_data = size_of::<T>() > 0;
        let identity = OpIdentity::Unnamed {
            code_type: TypeId::of::<T>(),
            address: has_data.then(Arc::default),
        };
        Self {
            name: short_type_name::<T>().into(),
            code: code.into_code(),
            identity,
            version: None,
        }
    }

    pub(crate) fn set_version(&mut self, version: &str) {
        self.version = Some(version.into());
    }

    /// The operation's code.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The version that was set with [`Pipe::version`](crate::Pipe::version) or
    /// [`Operations::set_version`](crate::Operations::set_version).
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether the operation holds values that Flumen cannot see, such as a closure's captures.
    ///
    /// Another process cannot recreate such an operation. Without a version, a later run cannot
    /// tell whether it has changed.
    pub fn holds_values(&self) -> bool {
        match &self.identity {
            OpIdentity::Registered(_) => false,
            OpIdentity::Unnamed { address, .. } => address.is_some(),
        }
    }

    /// Whether a later run knows the operation only by its type's name and its version.
    pub fn is_known_by_version(&self) -> bool {
        matches!(self.identity, OpIdentity::Unnamed { .. }) && self.version.is_some()
    }

    /// The key for [`Operations::find`](crate::Operations::find), which is unique within this
    /// executable.
    pub fn key(&self) -> String {
        match &self.identity {
            OpIdentity::Registered(options) => serde_json::json!([self.name, options]).to_string(),
            OpIdentity::Unnamed { code_type, address } => {
                let address = address.as_ref().map(Arc::as_ptr);
                format!("{} {code_type:?} {address:?}", self.name)
            }
        }
    }
}

/// A type's name without its module and type parameters, or "closure" if it involves one.
fn short_type_name<T>() -> &'static str {
    let full_name = std::any::type_name::<T>();
    if full_name.contains("{{closure}}") {
        return "closure";
    }
    let path = full_name
        .split_once('<')
        .map_or(full_name, |(path, _)| path);
    path.rsplit_once("::").map_or(path, |(_, name)| name)
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key())
    }
}

/// Serialises what a later run compares to detect a change. With a version, the result stays the
/// same when the program is rebuilt.
impl Serialize for Op {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (&self.identity, &self.version) {
            (OpIdentity::Unnamed { .. }, Some(version)) => {
                (&self.name, version).serialize(serializer)
            }
            (_, version) => (self.key(), version).serialize(serializer),
        }
    }
}
