//! A manifest: the list of git objects that a bisect needs.

use std::fs;
use std::io;
use std::path::Path;

use crate::git::is_hash;

/// Each line is an object's hash. If the object holds an LFS file, a space and that file's SHA-256 follow.
pub struct Manifest(String);

impl Manifest {
    pub fn read(path: &Path) -> io::Result<Self> {
        let text = fs::read_to_string(path)?;
        let is_valid = |line: &str| line.splitn(2, ' ').all(is_hash);
        if !text.lines().all(is_valid) {
            let message = "the manifest holds something other than hashes";
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(Self(text))
    }

    pub(crate) fn objects(&self) -> impl Iterator<Item = &str> {
        self.0
            .lines()
            .map(|line| line.split_once(' ').map_or(line, |(object, _)| object))
    }

    /// Each object that holds an LFS file, with that file's SHA-256.
    pub fn lfs_files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(' '))
    }
}
