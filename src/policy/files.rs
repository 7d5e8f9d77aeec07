//! Lists the policy's files and their versions.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

const MAX_DIRECTORY_ENTRIES: usize = 10_000;

/// Returns `path` if it is a file, or else the YAML files under it, recursively and sorted.
///
/// Skips hidden names. That excludes editors' temporary files, and lists each file of a Kubernetes
/// ConfigMap once: its visible names are symlinks through `..data`.
pub fn list_files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let (mut files, mut directories, mut entry_count) = (Vec::new(), vec![path.to_owned()], 0);
    while let Some(directory) = directories.pop() {
        let context = || format!("cannot read {}", directory.display());
        for entry in fs::read_dir(&directory).with_context(context)? {
            let entry = entry.with_context(context)?;
            entry_count += 1;
            ensure!(
                entry_count <= MAX_DIRECTORY_ENTRIES,
                "{} contains over {MAX_DIRECTORY_ENTRIES} files",
                path.display()
            );
            let entry_path = entry.path();
            let extension = entry_path
                .extension()
                .unwrap_or_default()
                .to_ascii_lowercase();
            if entry.file_name().as_encoded_bytes().starts_with(b".") {
                continue;
            } else if entry_path.is_dir() {
                directories.push(entry_path);
            } else if extension == "yaml" || extension == "yml" {
                files.push(entry_path);
            }
        }
    }
    ensure!(
        !files.is_empty(),
        "{} contains no .yaml or .yml file",
        path.display()
    );
    files.sort();
    Ok(files)
}

#[derive(Debug, Clone, PartialEq)]
pub struct FileVersion {
    pub size: u64,
    inode: u64,
    /// Seconds and nanoseconds. Unlike mtime, ctime changes even with `cp --preserve`.
    ctime: (i64, i64),
}

/// The version is `None` for a file whose metadata cannot be read.
pub type FileVersions = Vec<(PathBuf, Option<FileVersion>)>;

pub fn get_file_versions(path: &Path) -> FileVersions {
    let with_version = |file: PathBuf| {
        let version = fs::metadata(&file).ok().map(|metadata| FileVersion {
            size: metadata.len(),
            inode: metadata.ino(),
            ctime: (metadata.ctime(), metadata.ctime_nsec()),
        });
        (file, version)
    };
    let files = list_files(path).unwrap_or_default();
    files.into_iter().map(with_version).collect()
}
