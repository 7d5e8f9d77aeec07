//! Field types for structs that are deserialized from a `Node`.

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};

use crate::model::Name;
use crate::support::errors::ConfigErrors;
use crate::support::value::parse_boolean;

/// A marker type that selects how a value is parsed and validated.
pub trait Format {
    type Value: Clone + Debug + PartialEq;

    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Value, D::Error>;
}

/// Declares each `Name: Type = parser;` as a [`Format`] for scalars.
macro_rules! scalar_formats {
    ($($name:ident: $type:ty = $parser:expr;)+) => {$(
        #[derive(Debug, Clone, PartialEq)]
        pub struct $name;

        impl $crate::support::yaml::Format for $name {
            type Value = $type;

            fn deserialize<'de, D: serde::Deserializer<'de>>(source: D) -> Result<$type, D::Error> {
                $crate::support::yaml::deserialize_scalar(source, $parser)
            }
        }
    )+};
}
pub(crate) use scalar_formats;

scalar_formats! {
    Boolean: bool = parse_boolean;
    Text: String = |text| Ok(text.into());
}

/// Runs `parser` inside the visitor, so that the deserializer can record its error.
pub fn deserialize_scalar<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parser: fn(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    struct ScalarVisitor<T>(fn(&str) -> Result<T, String>);

    impl<T> Visitor<'_> for ScalarVisitor<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a single value")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }
    }
    deserializer.deserialize_str(ScalarVisitor(parser))
}

/// A list, or a single item, in format `F`.
#[derive(Debug, Clone, PartialEq)]
pub struct List<F>(PhantomData<F>);

impl<F: Format> Format for List<F> {
    type Value = Vec<F::Value>;

    fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self::Value, D::Error> {
        let items = Vec::<Lenient<F>>::deserialize(deserializer)?;
        let values: Option<_> = items.into_iter().map(|item| item.0).collect();
        values.ok_or_else(|| de::Error::custom("an item is invalid"))
    }
}

/// `None` for an invalid value, whose error the deserializer has recorded.
struct Lenient<F: Format>(Option<F::Value>);

impl<'de, F: Format> Deserialize<'de> for Lenient<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(F::deserialize(deserializer).ok()))
    }
}

/// For `#[serde(deserialize_with)]`: a map whose keys have format `K`. An entry with an invalid
/// key is kept, so that its value is still validated.
pub fn deserialize_map<'de, K: Format<Value = Name>, V: Deserialize<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Name, V>, D::Error> {
    struct MapVisitor<K, V>(PhantomData<(K, V)>);

    impl<'de, K: Format<Value = Name>, V: Deserialize<'de>> Visitor<'de> for MapVisitor<K, V> {
        type Value = BTreeMap<Name, V>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
            let mut map = BTreeMap::new();
            while let Some((key, value)) = entries.next_entry()? {
                let (_file, _line, text, Lenient(name)): (
                    IgnoredAny,
                    IgnoredAny,
                    Name,
                    Lenient<K>,
                ) = key;
                map.insert(name.unwrap_or(text), value);
            }
            Ok(map)
        }
    }
    deserializer.deserialize_map(MapVisitor::<K, V>(PhantomData))
}

#[derive(Debug)]
pub struct SourceLocation {
    pub file: PathBuf,
    pub line: usize,
}

/// An optional value in format `F`, and its location. Equality ignores the location.
#[derive(Debug, Clone)]
pub struct Field<F: Format>(Option<(F::Value, Arc<SourceLocation>)>);

impl<F: Format> Field<F> {
    pub fn get(&self) -> Option<F::Value> {
        self.as_ref().cloned()
    }

    pub fn as_ref(&self) -> Option<&F::Value> {
        self.0.as_ref().map(|(value, _)| value)
    }

    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn get_location(&self) -> Option<&SourceLocation> {
        self.0.as_ref().map(|(_, location)| &**location)
    }

    /// Converts the value and keeps its location.
    pub fn map<G: Format>(self, convert: impl FnOnce(F::Value) -> G::Value) -> Field<G> {
        Field(self.0.map(|(value, location)| (convert(value), location)))
    }

    /// Adds an error at the field's location, if the field is set.
    pub fn report_error(&self, errors: &mut ConfigErrors, message: impl fmt::Display) {
        if let Some(location) = self.get_location() {
            errors.add_error_at_line(&location.file, location.line, message);
        }
    }
}

impl<F: Format> Default for Field<F> {
    fn default() -> Self {
        Self(None)
    }
}

impl<F: Format> PartialEq for Field<F> {
    fn eq(&self, other: &Self) -> bool {
        self.as_ref() == other.as_ref()
    }
}

impl<'de, F: Format> Deserialize<'de> for Field<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (file, line, Lenient::<F>(value)) = Deserialize::deserialize(deserializer)?;
        let location = Arc::new(SourceLocation { file, line });
        Ok(Self(value.map(|value| (value, location))))
    }
}
