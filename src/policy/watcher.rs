//! Reloads the policy when its files change.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::files::{FileVersions, get_file_versions};
use super::lookup::Policy;

/// Detects policy changes from file metadata, without opening unchanged files.
pub struct Watcher {
    path: PathBuf,
    last_checked: FileVersions,
    /// The versions that the active policy was loaded from.
    last_loaded: FileVersions,
}

impl Watcher {
    /// Watches for changes since `active_policy` was loaded from `path`.
    pub fn new(path: &Path, active_policy: &Policy) -> Self {
        Self {
            path: path.into(),
            last_checked: active_policy.file_versions.clone(),
            last_loaded: active_policy.file_versions.clone(),
        }
    }

    /// Loads the policy if it has changed since the last call, or if `force` is set.
    pub fn reload(&mut self, force: bool) -> Option<anyhow::Result<Policy>> {
        // A pipe, as in `--policy <(...)`, can be read only once.
        if fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
        {
            return None;
        }
        let versions = get_file_versions(&self.path);
        if versions == self.last_checked && !force {
            return None;
        }
        let result = match self.find_truncated_file(&versions) {
            Some(file) => Err(anyhow!(
                "{} is empty and may be partially written; for an empty policy, write {{}} in it",
                file.display()
            )),
            None => Policy::load(&self.path),
        };
        // A file changed during the load. The next call detects that change.
        if get_file_versions(&self.path) != versions {
            return None;
        }
        if result.is_ok() {
            self.last_loaded.clone_from(&versions);
        }
        self.last_checked = versions;
        Some(result)
    }

    /// Returns a file that is empty in `versions` and was not when the active policy was loaded.
    fn find_truncated_file<'a>(&self, versions: &'a FileVersions) -> Option<&'a PathBuf> {
        let had_content = |file: &PathBuf| {
            let loaded = self.last_loaded.iter().find(|(path, _)| path == file);
            matches!(loaded, Some((_, Some(version))) if version.size > 0)
        };
        versions
            .iter()
            .filter(|(_, version)| version.as_ref().is_some_and(|version| version.size == 0))
            .map(|(file, _)| file)
            .find(|file| had_content(file))
    }
}
