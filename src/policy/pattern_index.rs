//! Finds the entries whose exact name or glob matches a name.

use std::collections::{BTreeMap, HashMap};

use wildmatch::WildMatch;

use super::syntax::is_glob;
use crate::model::Name;

#[derive(Debug, Default, PartialEq)]
pub struct PatternIndex<T> {
    /// The globs in ascending order of precedence, then the exact names in sorted order.
    entries: Vec<(Name, T)>,
    globs: Vec<WildMatch>,
    /// Glob indexes by the length and text of their literal prefix, to avoid testing every glob.
    globs_by_prefix: BTreeMap<usize, HashMap<String, Vec<usize>>>,
}

/// The indexes of the entries that match a name, in ascending order of precedence.
pub type Matches = Vec<usize>;

impl<T> PatternIndex<T> {
    pub fn new(entries: BTreeMap<Name, T>) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_cached_key(|(name, _)| match is_glob(name) {
            true => (
                name.replace(['*', '?'], "").len(),
                name.matches('?').count(),
            ),
            false => (usize::MAX, 0),
        });
        let globs = entries.iter().take_while(|(name, _)| is_glob(name));
        let mut globs_by_prefix = BTreeMap::<_, HashMap<_, Vec<_>>>::new();
        for (index, (glob, _)) in globs.clone().enumerate() {
            let prefix = glob.split(['*', '?']).next().unwrap_or_default();
            let prefixes = globs_by_prefix.entry(prefix.len()).or_default();
            prefixes.entry(prefix.into()).or_default().push(index);
        }
        Self {
            globs: globs.map(|(name, _)| WildMatch::new(name)).collect(),
            globs_by_prefix,
            entries,
        }
    }

    pub fn find_matches(&self, name: &str) -> Matches {
        let candidates = (self.globs_by_prefix.iter())
            .filter_map(|(&length, prefixes)| prefixes.get(name.get(..length)?));
        let mut matches: Matches = candidates.flatten().copied().collect();
        matches.retain(|&index| self.globs[index].matches(name));
        matches.sort_unstable();
        let exact_entries = &self.entries[self.globs.len()..];
        let exact_index = exact_entries.binary_search_by(|(exact, _)| (**exact).cmp(name));
        matches.extend(exact_index.map(|index| index + self.globs.len()));
        matches
    }

    pub fn get_layers(&self, matches: &Matches) -> Vec<&T> {
        let entries = matches.iter().map(|&index| &self.entries[index]);
        entries.map(|(_, entry)| entry).collect()
    }

    /// Returns the entries that match `name`, in ascending order of precedence.
    pub fn find_layers(&self, name: &str) -> Vec<&T> {
        self.get_layers(&self.find_matches(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Name, T)> {
        self.entries.iter()
    }

    pub fn get_exact_names(&self) -> Vec<Name> {
        let exact_entries = self.iter().skip(self.globs.len());
        exact_entries.map(|(name, _)| name.clone()).collect()
    }
}
