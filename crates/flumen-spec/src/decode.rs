//! Options, from YAML into the graph's serde types, with parameters replaced and mistakes at their place.

use std::fmt::{self, Display};
use std::str::FromStr;

use flumen_graph::{Error, FieldType, Result, unknown_name};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};

use crate::scope::Scope;
use crate::yaml::{Entry, Kind, Node};

impl Scope<'_> {
    pub(crate) fn decode<T: DeserializeOwned>(&self, node: &Node) -> Result<T> {
        T::deserialize(Decoder {
            node,
            scope: Some(self),
        })
        .map_err(|Mistake(error)| error.at(&node.location))
    }

    pub(crate) fn decode_or_default<T: DeserializeOwned + Default>(
        &self,
        node: Option<&Node>,
    ) -> Result<T> {
        node.map_or_else(|| Ok(T::default()), |node| self.decode(node))
    }

    pub(crate) fn field_type(&self, node: &Node) -> Result<FieldType> {
        self.text(node)?
            .parse()
            .map_err(|error: Error| error.at(&node.location))
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    node: &'a Node,
    /// None where `$` is itself, as in a regular expression.
    scope: Option<&'a Scope<'a>>,
}

#[derive(Debug)]
struct Mistake(Error);

impl Decoder<'_> {
    fn text(self) -> Result<String, Mistake> {
        match self.scope {
            Some(scope) => scope.text(self.node),
            None => self.node.text().map(String::from),
        }
        .map_err(Mistake)
    }

    fn parsed<T: FromStr>(self, expected: &str) -> Result<T, Mistake> {
        let text = self.text()?;
        let parsed = text.to_lowercase().replace('_', "").parse();
        parsed.map_err(|_| {
            Mistake(
                self.node
                    .mistake(format!("expected {expected}, found `{text}`")),
            )
        })
    }

    fn located<T>(self, result: Result<T, Mistake>) -> Result<T, Mistake> {
        result.map_err(|Mistake(error)| Mistake(error.at(&self.node.location)))
    }
}

macro_rules! scalars {
    ($($method:ident => $visit:ident, $expected:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
            self.located(visitor.$visit(self.parsed($expected)?))
        }
    )*};
}

impl<'de> de::Deserializer<'de> for Decoder<'_> {
    type Error = Mistake;

    scalars! {
        deserialize_bool => visit_bool, "`true` or `false`";
        deserialize_u64 => visit_u64, "a whole number, 0 or more";
        deserialize_f64 => visit_f64, "a number";
    }

    /// For the options of users' operations, which become JSON.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        match self.node.kind {
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(_) => self.deserialize_map(visitor),
            _ if self.node.is_null() => visitor.visit_unit(),
            _ => match crate::scope::guess(self.node, &self.text()?).field_type() {
                FieldType::Int => visitor.visit_i64(self.parsed("a number")?),
                FieldType::Decimal | FieldType::Float => self.deserialize_f64(visitor),
                FieldType::Bool => self.deserialize_bool(visitor),
                _ => self.deserialize_string(visitor),
            },
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.located(visitor.visit_string(self.text()?))
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.deserialize_string(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        if self.node.is_null() {
            visitor.visit_none()
        } else {
            self.located(visitor.visit_some(self))
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        self.located(visitor.visit_seq(SeqDeserializer::new(
            self.node.items().iter().map(|node| Self { node, ..self }),
        )))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mistake> {
        let entries = self.node.entries().map_err(Mistake)?.iter().map(|entry| {
            let scope = self.scope.filter(|_| entry.name != "pattern");
            (
                Self {
                    node: &entry.key,
                    ..self
                },
                Self {
                    node: &entry.value,
                    scope,
                },
            )
        });
        self.located(visitor.visit_map(MapDeserializer::new(entries)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        let entries = self.node.entries().map_err(Mistake)?;
        if let Some(other) = entries
            .iter()
            .find(|entry| !keys.contains(&entry.name.as_str()))
        {
            return Err(Mistake(other.unknown_key(keys)));
        }
        // To YAML, `comment: #`, `{decimal: ,}` and `nulls: null` have no value.
        let is_empty = |entry: &&Entry| {
            entry.value.is_null() && (entry.name == "nulls" || entry.value.texts() == [""])
        };
        if let Some(empty) = entries.iter().find(is_empty) {
            let error = empty.key.mistake(format!("`{}` has no value", empty.name));
            return Err(Mistake(error.with_hint(
                "quote a value such as `'#'`, `','` or `'null'`, or leave the option out",
            )));
        }
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Mistake> {
        self.located(visitor.visit_enum(self.text()?.to_lowercase().into_deserializer()))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 char str bytes byte_buf unit unit_struct newtype_struct tuple tuple_struct ignored_any
    }
}

impl IntoDeserializer<'_, Mistake> for Decoder<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl de::Error for Mistake {
    fn custom<T: Display>(message: T) -> Self {
        let message = message.to_string();
        Self(match message.split_once("\nhint: ") {
            Some((message, hint)) => Error::mistake(message).with_hint(hint),
            None => Error::mistake(message),
        })
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self(unknown_name("value", value, known.iter().copied()))
    }

    fn missing_field(key: &'static str) -> Self {
        Self(Error::mistake(format!("`{key}` is missing")))
    }
}

impl Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Mistake {}
