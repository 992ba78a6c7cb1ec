//! The CLI's parsers. The CLI is a program and cannot be linked, so their files are included.

#![allow(dead_code, reason = "the rest of the CLI is not here to call it")]

#[path = "../../../cli/src/spec/advice.rs"]
pub mod advice;
#[path = "../../../cli/src/options.rs"]
pub mod options;
#[path = "../../../cli/src/spec/replay.rs"]
pub mod replay;
#[path = "../../../cli/src/spec/rules.rs"]
pub mod rules;
#[path = "../../../cli/src/values.rs"]
pub mod values;

/// Stands in for the disk: a file's name is its content.
pub mod user_file {
    pub fn read(_what: &str, path: &std::path::Path) -> anyhow::Result<Vec<u8>> {
        Ok(path.as_os_str().as_encoded_bytes().to_vec())
    }
}

/// Stands in for the terminal.
pub mod terminal {
    pub mod keyboard {
        pub fn is_attended() -> bool {
            false
        }
    }
}
