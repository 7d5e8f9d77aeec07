//! Builds the graph of imports between the source files of a crate. Test code is excluded, and a
//! re-exported name counts as an import of the file that defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// The segments of a path. For a module, they start below the crate root.
pub type ModulePath = Vec<String>;

const DEFINITION_KEYWORDS: &[&str] = &["const", "enum", "fn", "static", "struct", "trait", "type"];

#[derive(Default)]
struct SourceFile {
    /// The names that `use` items bind, each with its path.
    bindings: BTreeMap<String, ModulePath>,
    globs: Vec<ModulePath>,
    definitions: BTreeSet<String>,
    /// Every path in the code and in private `use` items.
    paths: Vec<ModulePath>,
}

pub struct ImportGraph {
    /// For each module, the other modules that it imports.
    pub internal: BTreeMap<ModulePath, BTreeSet<ModulePath>>,
    /// For each module, the paths that it uses from other crates.
    pub external: BTreeMap<ModulePath, BTreeSet<String>>,
}

enum Target {
    Module(ModulePath),
    External(String),
}

impl ImportGraph {
    pub fn load(source_directory: &Path) -> Self {
        let mut files = BTreeMap::new();
        load_module(source_directory, Vec::new(), &mut files);
        let (mut internal, mut external) = (BTreeMap::new(), BTreeMap::new());
        for (module, file) in files.iter().filter(|(module, _)| !module.is_empty()) {
            let (mut modules, mut paths) = (BTreeSet::new(), BTreeSet::new());
            for path in &file.paths {
                match resolve_path(&files, module, path) {
                    Target::Module(target) if target == *module || target.is_empty() => false,
                    Target::Module(target) => modules.insert(target),
                    Target::External(path) => paths.insert(path),
                };
            }
            internal.insert(module.clone(), modules);
            external.insert(module.clone(), paths);
        }
        Self { internal, external }
    }

    pub fn list_imports(&self) -> impl Iterator<Item = (&ModulePath, &ModulePath)> {
        self.internal
            .iter()
            .flat_map(|(from, targets)| targets.iter().map(move |to| (from, to)))
    }
}

fn load_module(
    source_directory: &Path,
    module: ModulePath,
    files: &mut BTreeMap<ModulePath, SourceFile>,
) {
    let base = source_directory.join(module.join("/"));
    let candidates = [
        base.join("lib.rs"),
        base.join("mod.rs"),
        base.with_extension("rs"),
    ];
    let source = candidates
        .iter()
        .find_map(|path| std::fs::read_to_string(path).ok());
    let mut file = SourceFile::default();
    for item in syn::parse_file(&source.expect("a source file"))
        .unwrap()
        .items
    {
        match item {
            _ if item
                .to_token_stream()
                .to_string()
                .starts_with("# [cfg (test)]") => {}
            Item::Mod(child) if child.content.is_none() => {
                load_module(
                    source_directory,
                    [&module[..], &[child.ident.to_string()]].concat(),
                    files,
                );
            }
            Item::Use(item) => file.add_use(
                &item.tree,
                Vec::new(),
                matches!(item.vis, Visibility::Inherited),
            ),
            item => file.scan_tokens(item.to_token_stream()),
        }
    }
    files.insert(module, file);
}

impl SourceFile {
    fn add_use(&mut self, tree: &UseTree, mut path: ModulePath, is_private: bool) {
        let (name, alias) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.add_use(&tree.tree, path, is_private);
            }
            UseTree::Group(group) => {
                return group
                    .items
                    .iter()
                    .for_each(|tree| self.add_use(tree, path.clone(), is_private));
            }
            UseTree::Glob(_) => {
                self.paths.extend(is_private.then(|| path.clone()));
                return self.globs.push(path);
            }
            UseTree::Name(tree) => (tree.ident.to_string(), None),
            UseTree::Rename(tree) => (tree.ident.to_string(), Some(tree.rename.to_string())),
        };
        path.extend((name != "self").then_some(name));
        let alias = alias.unwrap_or_else(|| path[path.len() - 1].clone());
        self.paths.extend(is_private.then(|| path.clone()));
        // `use name;` exports a macro, and `use name::name;` would shadow its own first segment.
        if path[0] != alias {
            self.bindings.insert(alias, path);
        }
    }

    /// Scans `tokens` instead of the syntax tree, so that macro arguments are included.
    fn scan_tokens(&mut self, tokens: TokenStream) {
        let (mut path, mut colon_count) = (ModulePath::new(), 0);
        for token in tokens {
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => colon_count += 1,
                TokenTree::Ident(ident) if std::mem::take(&mut colon_count) == 2 => {
                    path.push(ident.to_string())
                }
                TokenTree::Ident(ident) => {
                    if path
                        .last()
                        .is_some_and(|keyword| DEFINITION_KEYWORDS.contains(&&**keyword))
                    {
                        self.definitions.insert(ident.to_string());
                    }
                    self.add_path(std::mem::replace(&mut path, vec![ident.to_string()]));
                }
                other => {
                    colon_count = 0;
                    self.add_path(std::mem::take(&mut path));
                    if let TokenTree::Group(group) = other {
                        self.scan_tokens(group.stream());
                    }
                }
            }
        }
        self.add_path(path);
    }

    fn add_path(&mut self, path: ModulePath) {
        self.paths.extend((path.len() > 1).then_some(path));
    }
}

/// Returns where `path` is defined, as seen from `module`.
fn resolve_path(
    files: &BTreeMap<ModulePath, SourceFile>,
    module: &[String],
    path: &[String],
) -> Target {
    let mut current = module.to_vec();
    for (index, segment) in path.iter().enumerate() {
        let (file, child) = (
            &files[&current],
            [&current[..], &path[index..=index]].concat(),
        );
        let defines_segment = |glob: &&ModulePath| {
            let child = [&current[..], glob].concat();
            files
                .get(&child)
                .is_some_and(|file| file.definitions.contains(segment))
        };
        match &**segment {
            "crate" => current.clear(),
            "super" => drop(current.pop()),
            "self" => {}
            _ if files.contains_key(&child) => current = child,
            _ => {
                return if let Some(binding) = file.bindings.get(segment) {
                    resolve_path(files, &current, &[binding, &path[index + 1..]].concat())
                } else if let Some(glob) = file.globs.iter().find(defines_segment) {
                    Target::Module([&current[..], glob].concat())
                } else if index == 0 {
                    Target::External(path.join("::"))
                } else {
                    Target::Module(current)
                };
            }
        }
    }
    Target::Module(current)
}
