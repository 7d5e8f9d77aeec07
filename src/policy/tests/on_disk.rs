use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use crate::policy::{Policy, Watcher};

fn write_file(directory: &TempDir, name: &str, text: impl AsRef<[u8]>) {
    let path = directory.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn build_policy_text(owner: &str) -> String {
    format!("topics:\n  orders:\n    owner: {owner}\n")
}

fn get_owner(policy: anyhow::Result<Policy>) -> String {
    policy
        .unwrap()
        .resolve_topic_policy("orders")
        .routing
        .owner
        .to_string()
}

fn get_load_error(path: &Path) -> String {
    format!("{:#}", Policy::load(path).unwrap_err())
}

fn create_watcher(path: &Path) -> Watcher {
    Watcher::new(path, &Policy::load(path).unwrap())
}

#[test]
fn files_in_a_directory_merge_unless_they_conflict() {
    let directory = TempDir::new().unwrap();
    assert!(get_load_error(directory.path()).contains("contains no .yaml"));
    write_file(
        &directory,
        "shop.yaml",
        format!("\u{feff}{}", build_policy_text("shop")),
    );
    write_file(
        &directory,
        "teams/search.yml",
        build_policy_text("shop") + "    consumers: {search: }",
    );
    write_file(&directory, "README.md", "{not yaml");
    write_file(&directory, ".#shop.yaml", "{not yaml");
    let policy = Policy::load(directory.path()).unwrap();
    assert_eq!(
        &*policy
            .resolve_consumer_policy("search", "orders")
            .routing
            .owner,
        "shop"
    );

    write_file(
        &directory,
        "x.yaml",
        format!("\n{}", build_policy_text("another")),
    );
    write_file(&directory, "y.yaml", b"topics:\n  caf\xe9:");
    let message = get_load_error(directory.path());
    for expected in [
        "x.yaml:4: conflicts with",
        "search.yml:3",
        "y.yaml:2: not UTF-8",
    ] {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_config_map_is_read_once_and_reloaded_when_its_symlink_changes() {
    let directory = TempDir::new().unwrap();
    let get_path = |name: &str| directory.path().join(name);
    write_file(&directory, "..1/p.yaml", build_policy_text("old"));
    symlink("..1", get_path("..data")).unwrap();
    symlink("..data/p.yaml", get_path("p.yaml")).unwrap();
    let mut watchers = [
        create_watcher(directory.path()),
        create_watcher(&get_path("p.yaml")),
    ];
    write_file(&directory, "..2/p.yaml", build_policy_text("new"));
    assert_eq!(get_owner(Policy::load(directory.path())), "old");
    assert!(
        watchers
            .iter_mut()
            .all(|watcher| watcher.reload(false).is_none())
    );

    symlink("..2", get_path("..data_tmp")).unwrap();
    fs::rename(get_path("..data_tmp"), get_path("..data")).unwrap();
    for watcher in &mut watchers {
        assert_eq!(get_owner(watcher.reload(false).unwrap()), "new");
        assert!(watcher.reload(false).is_none());
        assert_eq!(get_owner(watcher.reload(true).unwrap()), "new");
    }
}

#[test]
fn a_truncated_or_deleted_file_is_not_an_empty_policy() {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("p.yaml");
    write_file(&directory, "p.yaml", build_policy_text("shop"));
    let mut watcher = create_watcher(&file);
    write_file(&directory, "p.yaml", "");
    for force in [false, true] {
        let error = watcher.reload(force).unwrap().unwrap_err();
        assert!(error.to_string().contains("is empty"));
    }
    fs::remove_file(&file).unwrap();
    assert!(watcher.reload(false).unwrap().is_err());
    write_file(&directory, "p.yaml", "{}");
    assert_eq!(get_owner(watcher.reload(false).unwrap()), "unowned");
}

#[test]
fn an_edit_between_loading_and_watching_is_detected() {
    let directory = TempDir::new().unwrap();
    write_file(&directory, "p.yaml", build_policy_text("old"));
    let loaded = Policy::load(directory.path()).unwrap();
    write_file(&directory, "p.yaml", build_policy_text("newer"));
    let mut watcher = Watcher::new(directory.path(), &loaded);
    assert_eq!(get_owner(watcher.reload(false).unwrap()), "newer");
}
