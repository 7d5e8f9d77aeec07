//! Steps the wall clock of one child process. libfaketime deadlocks in kfresh at start-up.

use std::os::unix::fs::FileExt;
use std::process::Command;

use super::kfresh::KfreshBuilder;
use super::process::{TempDirectory, run_command};

pub struct FakeClock {
    temp_directory: TempDirectory,
    offset_path: String,
}

impl FakeClock {
    pub fn new(offset_seconds: i64) -> Self {
        let temp_directory = TempDirectory::new();
        let mut rustc = Command::new("rustc");
        rustc.args([
            "--edition=2024",
            "--crate-type=cdylib",
            "-Dwarnings",
            "-",
            "-o",
        ]);
        rustc.arg(temp_directory.path().join("clock.so"));
        run_command(&mut rustc, include_bytes!("clock_preload.rs")).assert_success();
        let offset_path = temp_directory.write_file("offset", offset_seconds.to_ne_bytes());
        Self {
            temp_directory,
            offset_path,
        }
    }

    pub fn install(&self, kfresh: KfreshBuilder) -> KfreshBuilder {
        kfresh
            .env(
                "LD_PRELOAD",
                self.temp_directory.path().join("clock.so").display(),
            )
            .env("FAKE_CLOCK_OFFSET_FILE", &self.offset_path)
    }

    /// Steps the process's wall clock to the real one plus `offset_seconds`.
    pub fn set_offset(&self, offset_seconds: i64) {
        let file = std::fs::File::options().write(true).open(&self.offset_path);
        (file.unwrap().write_all_at(&offset_seconds.to_ne_bytes(), 0)).unwrap();
    }
}
