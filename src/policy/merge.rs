//! Merges policy entries key by key: across files, and from globs down to exact names.

use std::collections::BTreeMap;

use crate::model::Name;
use crate::support::yaml::{Field, Format, SourceLocation};

/// Called with the old and the new location when a value replaces a different one.
pub type ConflictHandler<'a> = &'a mut dyn FnMut(&SourceLocation, &SourceLocation);

pub trait Merge: Default {
    /// Copies each key that is set in `overrides`.
    fn merge_from(&mut self, overrides: &Self, on_conflict: ConflictHandler<'_>);

    /// Merges `layers`, which are in ascending order of precedence.
    fn from_layers<'a>(layers: impl IntoIterator<Item = &'a Self>) -> Self
    where
        Self: 'a,
    {
        let mut merged = Self::default();
        for layer in layers {
            merged.merge_from(layer, &mut |_, _| {});
        }
        merged
    }
}

impl<F: Format + Clone> Merge for Field<F> {
    fn merge_from(&mut self, overrides: &Self, on_conflict: ConflictHandler<'_>) {
        let Some(new) = overrides.get_location() else {
            return;
        };
        if let Some(old) = self.get_location().filter(|_| *self != *overrides) {
            on_conflict(old, new);
        }
        self.clone_from(overrides);
    }
}

impl<M: Merge> Merge for BTreeMap<Name, M> {
    fn merge_from(&mut self, overrides: &Self, on_conflict: ConflictHandler<'_>) {
        for (name, entry) in overrides {
            let merged = self.entry(name.clone()).or_default();
            merged.merge_from(entry, on_conflict);
        }
    }
}

/// Derives `Deserialize`, with optional camelCase keys, and [`Merge`] for each struct.
macro_rules! mergeable {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)+ }
    )+) => {$(
        $(#[$meta])*
        #[derive(Debug, Default, PartialEq, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name { $($(#[$field_meta])* pub $field: $type,)+ }

        impl Merge for $name {
            fn merge_from(&mut self, overrides: &Self, on_conflict: ConflictHandler<'_>) {
                $(self.$field.merge_from(&overrides.$field, on_conflict);)+
            }
        }
    )+};
}
pub(super) use mergeable;
