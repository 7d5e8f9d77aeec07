//! Implements `serde::Deserializer` for a node, recording each error in the node's document.

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error as _, IntoDeserializer, SeqAccess, Visitor};

use super::document::Node;

impl Node<'_> {
    /// Returns `T::default()` after an error that `T` does not recover from.
    pub fn deserialize<T: serde::de::DeserializeOwned + Default>(self) -> T {
        T::deserialize(self).unwrap_or_default()
    }
}

impl<'de> Deserializer<'de> for Node<'de> {
    type Error = Error;

    /// Visits every scalar as a string. Values are trimmed, and keys are not.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self
            .get_text()
            .ok_or_else(|| Error::custom("not a scalar"))?;
        let result = visitor.visit_borrowed_str(if self.is_key { text } else { text.trim() });
        result.inspect_err(|error| self.add_error(error))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(self.get_items().into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let entries = self.get_entries().into_iter();
        visitor.visit_map(MapDeserializer::new(
            entries.map(|node| (node.to_key(), node)),
        ))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let fields = self.get_fields(keys).into_iter();
        visitor.visit_map(MapDeserializer::new(fields.map(|node| (node.key, node))))
    }

    /// A tuple is the node's file and line, then its value for each remaining element.
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(LocationAccess {
            node: self,
            index: 0,
        })
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple_struct enum identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de> for Node<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

struct LocationAccess<'de> {
    node: Node<'de>,
    index: usize,
}

impl<'de> SeqAccess<'de> for LocationAccess<'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        self.index += 1;
        let element = match self.index {
            1 => seed.deserialize(self.node.get_file().to_string_lossy().into_deserializer()),
            2 => seed.deserialize(self.node.line.into_deserializer()),
            _ => seed.deserialize(self.node),
        };
        element.map(Some)
    }
}
