//! Compares generated text with a file in the repository. `UPDATE=1` rewrites the file.

#[track_caller]
pub fn assert_file_matches(path: &str, expected: &str) {
    let path = format!("{}/{path}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, expected).unwrap();
    }
    assert_eq!(
        std::fs::read_to_string(&path).unwrap(),
        expected,
        "{path} is out of date; run with UPDATE=1"
    );
}
