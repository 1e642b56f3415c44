//! The registry in which a process finds operations by name or by key.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::{Code, Error, IntoCode, Op, Pipe, Result, unknown_name};

/// A registry of operations.
///
/// A registered operation can be named by `apply` in a pipeline file, called in an expression, and
/// recreated on a worker. Names are not case-sensitive.
#[derive(Clone, Default)]
pub struct Operations {
    /// By name, in lower case.
    registered: BTreeMap<String, Registration>,
    /// The code of operations that were found in a graph, by [`Op::key`].
    adopted: HashMap<String, Code>,
}

#[derive(Clone)]
struct Registration {
    factory: Arc<CodeFactory>,
    version: Option<String>,
}

type CodeFactory = dyn Fn(&serde_json::Value) -> Result<Code> + Send + Sync;

impl Operations {
    /// Registers an operation that is deserialised from its options. `apply` gives it the step's
    /// other keys, and a call in an expression gives it none.
    pub fn register<T: DeserializeOwned + IntoCode<Kind>, Kind>(&mut self, name: &str) {
        self.register_with(name, |operation: T| Ok(operation));
    }

    /// Registers an operation that `make` builds from deserialised options.
    pub fn register_with<Options: DeserializeOwned, T: IntoCode<Kind>, Kind>(
        &mut self,
        name: &str,
        make: impl Fn(Options) -> Result<T> + Send + Sync + 'static,
    ) {
        let context = format!("the options of `{name}`");
        let factory = move |options: &serde_json::Value| {
            let options = deserialize_options(options)
                .map_err(|error| Error::mistake(error).context(&context))?;
            Ok(make(options)?.into_code())
        };
        let registration = Registration {
            factory: Arc::new(factory),
            version: None,
        };
        self.registered.insert(name.to_lowercase(), registration);
    }

    /// Gives a registered operation's code a version: see [`Pipe::version`]. An unknown name is
    /// ignored.
    pub fn set_version(&mut self, name: &str, version: &str) {
        if let Some(registration) = self.registered.get_mut(&name.to_lowercase()) {
            registration.version = Some(version.into());
        }
    }

    /// The names of the registered operations.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.registered.keys().map(String::as_str)
    }

    /// Creates a registered operation from `options`, which is a JSON object.
    pub fn get(&self, name: &str, options: serde_json::Value) -> Result<Op> {
        let name = name.to_lowercase();
        let Some(Registration { factory, version }) = self.registered.get(&name) else {
            return Err(unknown_name("operation", &name, self.names()));
        };
        let code = factory(&options)?;
        Ok(Op::registered(name, code, options, version.clone()))
    }

    /// Remembers the operations in the steps of these pipes, so that [`find`](Self::find) finds
    /// them even though they were never registered.
    pub fn adopt<'a>(&mut self, pipes: impl IntoIterator<Item = &'a Pipe>) {
        for op in pipes.into_iter().flat_map(|pipe| pipe.step().ops()) {
            self.adopted.insert(op.key(), op.code().clone());
        }
    }

    /// Returns the code of the operation with this [`Op::key`].
    pub fn find(&self, key: &str) -> Result<Code> {
        if let Some(code) = self.adopted.get(key) {
            return Ok(code.clone());
        }
        // The key of a registered operation is its name and options, as JSON.
        if let Ok((name, options)) = serde_json::from_str::<(String, serde_json::Value)>(key) {
            return Ok(self.get(&name, options)?.code().clone());
        }
        let name = key.split(' ').next().unwrap_or(key);
        let message = format!("this process does not have the operation `{name}`");
        Err(Error::mistake(message)
            .with_hint("register it by name, so that every node can make it"))
    }
}

fn deserialize_options<T: DeserializeOwned>(options: &serde_json::Value) -> serde_json::Result<T> {
    // "No options" is an empty map, but a unit struct deserialises only from null.
    let is_empty = options.as_object().is_some_and(serde_json::Map::is_empty);
    if is_empty && let Ok(unit) = T::deserialize(serde_json::Value::Null) {
        return Ok(unit);
    }
    T::deserialize(options)
}
