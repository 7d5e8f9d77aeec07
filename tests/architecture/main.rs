//! Checks the import rules of `docs/design.md` against the source of the library.

mod imports;

use std::collections::{BTreeMap, BTreeSet};

use imports::{ImportGraph, ModulePath};

/// A module may import only from the layers before its own.
const LAYERS: &[&str] = &[
    "model",
    "support",
    "metrics",
    "policy",
    "decode",
    "schema_registry",
    "analysis",
    "kafka",
    "monitor",
    "report",
    "http",
    "config",
    "daemon",
    "demo",
    "cli",
];
/// These layers must not use a socket, a thread, a clock or a Kafka library.
const PURE_LAYERS: &[&str] = &["model", "policy", "decode", "analysis"];
const IMPURE_PATHS: &[&str] = &[
    "axum",
    "kafka_protocol",
    "libc",
    "rdkafka",
    "rustix",
    "tokio",
    "ureq",
    "std::net::Tcp",
    "std::net::ToSocketAddrs",
    "std::net::Udp",
    "std::process",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
];
/// The demo's thread runs its producers and consumers, which are not part of the monitor.
const THREAD_LAYERS: &[&str] = &["monitor", "demo"];
const THREAD_PATHS: &[&str] = &[
    "std::thread::Builder",
    "std::thread::scope",
    "std::thread::spawn",
];

fn load_library() -> ImportGraph {
    ImportGraph::load(concat!(env!("CARGO_MANIFEST_DIR"), "/src").as_ref())
}

fn find_layer_violations(graph: &ImportGraph) -> Vec<String> {
    let get_rank = |module: &ModulePath| {
        let rank = LAYERS.iter().position(|layer| *layer == module[0]);
        rank.unwrap_or_else(|| panic!("add {} to LAYERS and to docs/design.md", module[0]))
    };
    let violations = graph
        .list_imports()
        .filter(|(from, to)| get_rank(from) < get_rank(to));
    violations
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect()
}

/// Returns the imports that are part of a cycle between the files and subdirectories of a directory.
fn find_cycles(graph: &ImportGraph) -> Vec<String> {
    let get_sibling_pair = |from: &ModulePath, to: &ModulePath| {
        let depth = from.iter().zip(to).take_while(|(a, b)| a == b).count() + 1;
        [from, to].map(|module| module[..depth.min(module.len())].to_vec())
    };
    let mut edges = BTreeMap::<_, BTreeSet<_>>::new();
    for (from, to) in graph.list_imports() {
        let [from, to] = get_sibling_pair(from, to);
        edges
            .entry((from.len().max(to.len()), from))
            .or_default()
            .insert(to);
    }
    let cyclic = graph.list_imports().filter(|(from, to)| {
        let [from, to] = get_sibling_pair(from, to);
        let depth = from.len().max(to.len());
        find_reachable_modules(&to, |module| edges.get(&(depth, module.clone()))).contains(&from)
    });
    cyclic
        .map(|(from, to)| format!("{} imports {}", from.join("::"), to.join("::")))
        .collect()
}

fn find_reachable_modules<'a>(
    start: &'a ModulePath,
    get_edges: impl Fn(&ModulePath) -> Option<&'a BTreeSet<ModulePath>>,
) -> BTreeSet<&'a ModulePath> {
    let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        if reached.insert(module) {
            pending.extend(get_edges(module).into_iter().flatten());
        }
    }
    reached
}

/// Returns the paths that `module` uses from other crates and that start with one of `prefixes`.
fn find_external_uses<'a>(
    graph: &'a ImportGraph,
    module: &ModulePath,
    prefixes: &[&str],
) -> Vec<&'a String> {
    let paths = graph.external[module].iter();
    paths
        .filter(|path| prefixes.iter().any(|prefix| path.starts_with(prefix)))
        .collect()
}

fn find_impure_uses(graph: &ImportGraph) -> Vec<String> {
    let mut violations = Vec::new();
    for module in graph
        .internal
        .keys()
        .filter(|module| PURE_LAYERS.contains(&&*module[0]))
    {
        for reached in find_reachable_modules(module, |module| graph.internal.get(module)) {
            for path in find_external_uses(graph, reached, IMPURE_PATHS) {
                violations.push(format!(
                    "{} reaches {path} in {}",
                    module.join("::"),
                    reached.join("::")
                ));
            }
        }
    }
    violations
}

fn find_thread_spawns(graph: &ImportGraph) -> Vec<String> {
    let modules = graph
        .external
        .keys()
        .filter(|module| !THREAD_LAYERS.contains(&&*module[0]));
    let spawning =
        modules.filter(|module| !find_external_uses(graph, module, THREAD_PATHS).is_empty());
    spawning.map(|module| module.join("::")).collect()
}

#[track_caller]
fn assert_no_violations(violations: &[String]) {
    assert!(violations.is_empty(), "\n{}", violations.join("\n"));
}

#[test]
fn layers_import_only_from_earlier_layers() {
    assert_no_violations(&find_layer_violations(&load_library()));
}

#[test]
fn no_directory_has_an_import_cycle() {
    assert_no_violations(&find_cycles(&load_library()));
}

#[test]
fn pure_layers_reach_no_socket_thread_clock_or_kafka_library() {
    assert_no_violations(&find_impure_uses(&load_library()));
}

#[test]
fn only_the_monitor_and_the_demo_start_threads() {
    assert_no_violations(&find_thread_spawns(&load_library()));
}

#[test]
fn each_rule_detects_a_violation() {
    let directory = tempfile::tempdir().unwrap();
    for (path, source) in [
        ("lib.rs", "mod model; mod support;"),
        (
            "model/mod.rs",
            "mod id; mod time; pub use id::*; pub use time::Time;",
        ),
        (
            "model/id.rs",
            "use super::Time; labelled! { pub enum Id {} }",
        ),
        (
            "model/time.rs",
            "pub struct Time(crate::model::Id); fn f() { dbg!(crate::support::now()); }",
        ),
        (
            "support.rs",
            "use std::thread; pub fn now() { thread::spawn(f); }",
        ),
    ] {
        let path = directory.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, source).unwrap();
    }
    let graph = ImportGraph::load(directory.path());
    assert_eq!(
        find_layer_violations(&graph),
        ["model::time imports support"]
    );
    assert_eq!(
        find_cycles(&graph),
        [
            "model::id imports model::time",
            "model::time imports model::id"
        ]
    );
    assert!(find_impure_uses(&graph).contains(&"model::id reaches std::thread in support".into()));
    assert_eq!(find_thread_spawns(&graph), ["support"]);
}
