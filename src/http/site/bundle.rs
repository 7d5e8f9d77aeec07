//! Joins the page's ES modules into one script, since a browser takes longer to load many small files.
//!
//! It supports named imports without `as`, and `export` before `function`, `const` or `class`.

use std::collections::BTreeSet;

use regex_lite::{Captures, Regex};

/// Returns the module `entry` and those that it imports. `sources` has the path and text of each.
pub fn bundle_modules(sources: &[(&str, &str)], entry: &str) -> String {
    let declaration = r#"(?m)^import (\{[^}]*\}) from "(.+)";|^export ((?:async )?(?:function|const|class) (\w+))"#;
    let mut bundler = Bundler {
        sources,
        declaration: &Regex::new(declaration).expect("a valid pattern"),
        visited_paths: BTreeSet::new(),
        script: "const modules = {};\n".into(),
    };
    bundler.add_module(entry);
    bundler.script
}

struct Bundler<'a> {
    sources: &'a [(&'a str, &'a str)],
    declaration: &'a Regex,
    visited_paths: BTreeSet<String>,
    script: String,
}

impl Bundler<'_> {
    /// Appends the module after its imports, as a block that stores its exports in `modules`.
    fn add_module(&mut self, path: &str) {
        if !self.visited_paths.insert(path.into()) {
            return;
        }
        let source = self.sources.iter().find(|(other, _)| *other == path);
        let (_, source) = source.unwrap_or_else(|| panic!("module {path} is not embedded"));
        let (declaration, mut exports) = (self.declaration, Vec::new());
        let body = declaration.replace_all(source, |captures: &Captures| match captures.get(2) {
            Some(specifier) => {
                let imported_path = resolve_path(path, specifier.as_str());
                self.add_module(&imported_path);
                format!("const {} = modules[{imported_path:?}];", &captures[1])
            }
            None => {
                exports.push(captures[4].to_owned());
                captures[3].to_owned()
            }
        });
        let exports = exports.join(", ");
        self.script += &format!("{{\n{body}modules[{path:?}] = {{ {exports} }};\n}}\n");
    }
}

fn resolve_path(importer: &str, specifier: &str) -> String {
    let mut segments = Vec::from_iter(importer.split('/'));
    segments.pop();
    for segment in specifier.split('/') {
        match segment {
            "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    segments.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn module_is_included_once_and_before_its_importers() {
        let sources = [
            (
                "app.js",
                "import { b } from \"./v/b.js\";\nimport {\n  a,\n} from \"./a.js\";\n",
            ),
            (
                "v/b.js",
                "import { a } from \"../a.js\";\nexport async function b() {}\n",
            ),
            ("a.js", "export const a = 1;\n"),
        ];
        let expected = r#"const modules = {};
{
const a = 1;
modules["a.js"] = { a };
}
{
const { a } = modules["a.js"];
async function b() {}
modules["v/b.js"] = { b };
}
{
const { b } = modules["v/b.js"];
const {
  a,
} = modules["a.js"];
modules["app.js"] = {  };
}
"#;
        assert_eq!(bundle_modules(&sources, "app.js"), expected);
    }
}
