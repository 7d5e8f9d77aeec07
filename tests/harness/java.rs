//! Downloads Apache Kafka's jars and runs their main classes.

use std::env;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use super::process::{TempDirectory, run_command};

pub fn get_kafka_version() -> String {
    env::var("KFRESH_TEST_KAFKA_VERSION").unwrap_or_else(|_| "4.4.0".into())
}

/// Kafka 3 has no KIP-848, share or streams groups.
pub fn has_new_group_protocols() -> bool {
    !get_kafka_version().starts_with("3.")
}

/// The broker, clients and tools of one Kafka release.
pub struct Distribution {
    class_path: String,
}

impl Distribution {
    /// Downloads the jars of `version`, unless they are cached.
    pub fn resolve(version: &str) -> Self {
        let pom = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/harness/pom.xml");
        let property = format!("-Dkafka.version={version}");
        Self::from_jars(&format!("kafka-{version}"), pom, &[&property])
    }

    /// Downloads the dependencies of the Maven project `pom`, unless they are cached as `name`.
    pub fn from_jars(name: &str, pom: &str, maven_args: &[&str]) -> Self {
        Self {
            class_path: format!("{}/*", resolve_jars(name, pom, maven_args).display()),
        }
    }

    /// Compiles `tests/harness/{class}.java` into `output_directory`, and adds it to the class path.
    pub fn with_class(self, class: &str, output_directory: &TempDirectory) -> Self {
        let source = format!("{}/tests/harness/{class}.java", env!("CARGO_MANIFEST_DIR"));
        self.compile_sources([source.into()], output_directory)
    }

    /// Like [`Self::with_class`], for every file in `source_directory`.
    pub fn with_sources(self, source_directory: &str, output_directory: &TempDirectory) -> Self {
        let entries = fs::read_dir(source_directory).unwrap();
        self.compile_sources(entries.map(|entry| entry.unwrap().path()), output_directory)
    }

    pub fn compile_sources(
        mut self,
        sources: impl IntoIterator<Item = PathBuf>,
        output_directory: &TempDirectory,
    ) -> Self {
        let mut javac = Command::new("javac");
        javac
            .args([
                "-proc:none",
                "-Xlint:all",
                "-Werror",
                "-cp",
                &self.class_path,
                "-d",
            ])
            .arg(output_directory.path())
            .args(sources);
        run_command(&mut javac, b"").assert_success();
        self.class_path += &format!(":{}", output_directory.path().display());
        self
    }

    /// Builds a `java` command tuned for startup time. `main` is a class or a `.java` file.
    pub fn build_jvm_command(&self, options: &[&str], main: &str) -> Command {
        let mut command = Command::new("java");
        command
            .args([
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "-XX:-UsePerfData",
            ])
            .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
            .args(options)
            .args(["-cp", &self.class_path, main]);
        command
    }
}

fn resolve_jars(name: &str, pom: &str, maven_args: &[&str]) -> PathBuf {
    let home = || env::home_dir().expect("a home directory").join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME")
        .map_or_else(home, PathBuf::from)
        .join("kfresh");
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join("lock")).unwrap();
    lock.lock().unwrap();

    let pom_checksum = crc32fast::hash(&fs::read(pom).unwrap());
    let jars = cache.join(format!("{name}-{pom_checksum:08x}"));
    if !jars.exists() {
        // `partial` is renamed on completion, so that an interrupted download is never cached.
        let partial = cache.join(format!("{name}.partial"));
        let mut maven = Command::new("mvn");
        maven
            .args(["--batch-mode", "--quiet", "--file"])
            .arg(pom)
            .arg("org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies")
            .args(maven_args)
            .arg(format!("-DoutputDirectory={}", partial.display()))
            .arg("-DexcludeArtifactIds=slf4j-reload4j");
        run_command(&mut maven, b"").assert_success();
        fs::rename(partial, &jars).unwrap();
    }
    jars
}

/// [`Distribution::build_jvm_command`] for the Kafka version under test.
pub fn build_java_command(options: &[&str], main: &str) -> Command {
    Distribution::resolve(&get_kafka_version()).build_jvm_command(options, main)
}

/// Runs `class`, such as `org.apache.kafka.tools.ConsoleProducer`, and returns its stdout.
pub fn run_kafka_tool(class: &str, args: &[&str], input: &[u8]) -> String {
    run_command(build_java_command(&[], class).args(args), input)
        .assert_success()
        .stdout
}
