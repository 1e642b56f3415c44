//! How a plan names an operation, and how a process finds it by that name.

use std::any::TypeId;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};

use crate::{Aggregator, Buffer, Error, Filter, Function, Generator, Pipe, Result, unknown_name};

/// An operation of any kind.
#[derive(Clone)]
#[expect(missing_docs, reason = "each holds the trait of its name")]
pub enum Code {
    Function(Arc<dyn Function>),
    Filter(Arc<dyn Filter>),
    Generator(Arc<dyn Generator>),
    Aggregator(Arc<dyn Aggregator>),
    Buffer(Arc<dyn Buffer>),
}

impl Code {
    /// The fields that it reads; none for all of them.
    pub fn arguments(&self) -> Option<Vec<String>> {
        match self {
            Self::Function(function) => function.arguments(),
            Self::Filter(filter) => filter.arguments(),
            Self::Generator(generator) => generator.arguments(),
            Self::Aggregator(aggregator) => aggregator.arguments(),
            Self::Buffer(_) => None,
        }
    }
}

/// A value that implements one of the operation traits. `Kind` is inferred, and only keeps the traits apart.
pub trait IntoCode<Kind>: 'static {
    /// It, behind its trait.
    fn into_code(self) -> Code;
}

macro_rules! into_code {
    ($($kind:ident),*) => {$(
        impl<T: $kind> IntoCode<&'static dyn $kind> for T {
            fn into_code(self) -> Code {
                Code::$kind(Arc::new(self))
            }
        }
    )*};
}

into_code!(Function, Filter, Generator, Aggregator, Buffer);

/// An operation in a graph: its code, and the key by which a plan refers to it.
#[derive(Clone)]
pub struct Op {
    name: String,
    code: Code,
    identity: Identity,
    version: Option<String>,
}

#[derive(Clone)]
enum Identity {
    /// Made by the registry from these options.
    Registered(serde_json::Value),
    /// A value given to a step. Its type says what it does, unless it holds values: then only its address does.
    Given {
        code_type: TypeId,
        address: Option<Arc<()>>,
    },
}

impl Op {
    pub(crate) fn unnamed<Kind, T: IntoCode<Kind>>(code: T) -> Self {
        let type_name = std::any::type_name::<T>();
        let name = match type_name
            .split('<')
            .next()
            .and_then(|path| path.rsplit("::").next())
        {
            Some(name) if !type_name.contains("{{closure}}") => name,
            _ => "closure",
        };
        let identity = Identity::Given {
            code_type: TypeId::of::<T>(),
            address: (size_of::<T>() > 0).then(Arc::default),
        };
        Self {
            name: name.into(),
            code: code.into_code(),
            identity,
            version: None,
        }
    }

    pub(crate) fn set_version(&mut self, version: &str) {
        self.version = Some(version.into());
    }

    /// Its code.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// The version that the user gave its code.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }

    /// Whether it holds values that Flumen cannot see, as a closure that captures some does. Another process cannot
    /// make such an operation, and without a version a later run cannot tell whether it has changed.
    pub fn holds_values(&self) -> bool {
        matches!(
            self.identity,
            Identity::Given {
                address: Some(_),
                ..
            }
        )
    }

    /// What [`Operations::find`] finds it by. No other operation in this executable has the same key.
    pub fn key(&self) -> String {
        match &self.identity {
            Identity::Registered(options) => serde_json::json!([self.name, options]).to_string(),
            Identity::Given { code_type, address } => {
                format!(
                    "{} {code_type:?} {:?}",
                    self.name,
                    address.as_ref().map(Arc::as_ptr)
                )
            }
        }
    }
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

/// What a later run compares. With a version, nothing in it changes when the program is built again.
impl Serialize for Op {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match (&self.identity, &self.version) {
            (Identity::Given { .. }, Some(version)) => (&self.name, version).serialize(serializer),
            (_, version) => (self.key(), version).serialize(serializer),
        }
    }
}

type Factory = Arc<dyn Fn(&serde_json::Value) -> Result<Code> + Send + Sync>;

/// Operations by name, for `apply` in a pipeline file, for calls in expressions, and for workers.
#[derive(Clone, Default)]
pub struct Operations {
    registered: BTreeMap<String, (Factory, Option<String>)>,
    adopted: HashMap<String, Code>,
}

impl Operations {
    /// Registers an operation that is deserialised from the options of `apply`, or from none in an expression.
    pub fn register<T: DeserializeOwned + IntoCode<Kind>, Kind>(&mut self, name: &str) {
        self.register_with(name, |operation: T| Ok(operation));
    }

    /// Registers an operation that `make` builds from its options.
    pub fn register_with<Options: DeserializeOwned, T: IntoCode<Kind>, Kind>(
        &mut self,
        name: &str,
        make: impl Fn(Options) -> Result<T> + Send + Sync + 'static,
    ) {
        let context = format!("the options of `{name}`");
        let factory = move |options: &serde_json::Value| {
            // A unit struct reads from null, and a struct whose fields all have defaults from an empty map.
            let none = options.as_object().is_some_and(serde_json::Map::is_empty);
            let unit = if none {
                Options::deserialize(serde_json::Value::Null).ok()
            } else {
                None
            };
            let options = unit.map_or_else(|| Options::deserialize(options), Ok);
            Ok(
                make(options.map_err(|error| Error::mistake(error).context(&context))?)?
                    .into_code(),
            )
        };
        self.registered
            .insert(name.to_lowercase(), (Arc::new(factory), None));
    }

    /// Names the version of a registered operation's code: see [`Pipe::version`].
    pub fn set_version(&mut self, name: &str, version: &str) {
        if let Some((_, slot)) = self.registered.get_mut(&name.to_lowercase()) {
            *slot = Some(version.into());
        }
    }

    /// The names of the registered operations.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.registered.keys().map(String::as_str)
    }

    /// A registered operation, made from `options`, a JSON object.
    pub fn get(&self, name: &str, options: serde_json::Value) -> Result<Op> {
        let name = name.to_lowercase();
        let (make, version) = self
            .registered
            .get(&name)
            .ok_or_else(|| unknown_name("operation", &name, self.names()))?;
        Ok(Op {
            code: make(&options)?,
            name,
            identity: Identity::Registered(options),
            version: version.clone(),
        })
    }

    /// Lets [`find`](Self::find) find the operations that were given to the steps of these pipes.
    pub fn adopt<'a>(&mut self, pipes: impl IntoIterator<Item = &'a Pipe>) {
        for op in pipes.into_iter().flat_map(|pipe| pipe.step().ops()) {
            self.adopted.insert(op.key(), op.code);
        }
    }

    /// The code of the operation with this [`Op::key`].
    pub fn find(&self, key: &str) -> Result<Code> {
        if let Some(code) = self.adopted.get(key) {
            return Ok(code.clone());
        }
        match serde_json::from_str::<(String, serde_json::Value)>(key) {
            Ok((name, options)) => Ok(self.get(&name, options)?.code),
            Err(_) => Err(Error::mistake(format!(
                "this process does not have the operation `{}`",
                key.split(' ').next().unwrap_or(key)
            ))
            .with_hint("register it by name, so that every node can make it")),
        }
    }
}
