//! The reports that test suites write: JUnit XML, TAP and deqp-runner's CSV. `docs/suites.md` has the rules.

mod deqp;
mod junit;
mod list;
mod packed;
mod place;
mod tap;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub use list::{Status, TestList};
pub use packed::{pack, pack_names, unpack, unpack_names};
pub use place::Place;

use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    JUnit,
    Tap,
    Deqp,
}

/// Each message goes on from the report's name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("is not {0}")]
    OtherFormat(&'static str),
    #[error("is past the limit of {0}")]
    PastLimit(String),
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
}

impl Error {
    fn too_deep() -> Self {
        Self::PastLimit(format!("{} levels of nesting", limits::REPORT_DEPTH))
    }
}

impl Format {
    pub const EXTENSIONS: [(&str, Self); 4] = [
        ("xml", Self::JUnit),
        ("tap", Self::Tap),
        ("ktap", Self::Tap),
        ("csv", Self::Deqp),
    ];

    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        let known = Self::EXTENSIONS.iter().find(|(known, _)| extension == *known);
        known.map(|&(_, format)| format)
    }

    /// `stem` names the tests that have only a number.
    pub fn read(self, report: impl Read, stem: &str, tests: &mut TestList) -> Result<(), Error> {
        // A test's output may hold any bytes, and must not end the report.
        let mut decoder = DecodeReaderBytesBuilder::new();
        let report = BufReader::new(decoder.encoding(Some(UTF_8)).bom_override(true).build(report));
        match self {
            Self::JUnit => junit::read(report, tests),
            Self::Tap => tap::read(report, stem, tests),
            Self::Deqp => deqp::read(report, tests),
        }
    }
}

/// Adds a report's tests to those of the other reports of its run.
pub fn read_file(path: &Path, tests: &mut TestList) -> Result<(), Error> {
    let format = Format::of(path).ok_or(Error::OtherFormat("a report"))?;
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    tests.count_bytes(size)?;
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    format.read(file.take(size), &stem, tests)
}

/// Each test as `name: status`, and last `cut` if the report is.
#[cfg(test)]
fn listed(format: Format, report: &str) -> Vec<String> {
    let mut tests = TestList::default();
    format.read(report.as_bytes(), "file", &mut tests).unwrap();
    let line = |(name, status): (&str, &Status)| match status {
        Status::Passed => format!("{name}: passed"),
        Status::NotRun => format!("{name}: not run"),
        Status::Failed(message) => format!("{name}: failed {message}").trim().to_owned(),
    };
    let cut = tests.cut.then(|| "cut".to_owned());
    tests.iter().map(line).chain(cut).collect()
}
