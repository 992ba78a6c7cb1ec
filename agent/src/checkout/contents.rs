//! The record of what a checkout holds. It is stored beside the checkout, where other agents read it too.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use polysect_store::files;
use serde::{Deserialize, Serialize};

use super::carried::Carried;
use crate::lease::Lease;
use crate::outcome::Origin;

/// Paths are relative to the checkout's tree.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// False while the checkout is being changed, so that it is made afresh after a crash.
    #[serde(rename = "whole")]
    pub intact: bool,
    /// Whether the setup command has succeeded here.
    pub set_up: bool,
    /// The build identity of the last step that ran to its end here.
    pub built: String,
    /// That step's commit.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub commit: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// Whether that step built ahead of a test, which then need not build again.
    pub prebuilt: bool,
    /// A random id for the untracked files that other commits left here; zero if there are none.
    pub leftovers: u64,
    /// The commit's place in the range.
    pub position: u32,
    /// The files that patches and artifacts wrote.
    #[serde(rename = "laid")]
    pub written: Vec<OsString>,
    pub submodules: Vec<OsString>,
    pub carried: Carried,
    /// The bisect and the lease for which the checkout is kept unchanged.
    pub held: Option<(String, u64)>,
}

impl Contents {
    /// Forgets the build, since the checkout is about to change. Returns how many commits it moves.
    pub fn begin_move(&mut self, lease: &Lease) -> u32 {
        let built = std::mem::take(&mut self.built);
        let commit = std::mem::take(&mut self.commit);
        let commits_apart = std::mem::replace(&mut self.position, lease.position).abs_diff(lease.position);
        if built == lease.build_identity() {
            return 0;
        }
        let leftovers = self.leftovers;
        self.origin = (!commit.is_empty()).then_some(Origin { commit, leftovers });
        commits_apart.max(1)
    }

    pub fn path(folder: &Path) -> PathBuf {
        folder.join("contents.json")
    }

    /// A missing or damaged record gives the default, which is not `intact`.
    pub fn read(folder: &Path) -> Self {
        let json = fs::read(Self::path(folder)).unwrap_or_default();
        serde_json::from_slice(&json).unwrap_or_default()
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        files::replace(&Self::path(folder), &serde_json::to_vec(self)?)
    }
}

#[test]
fn the_released_format_is_read_and_written() {
    let released = concat!(
        r#"{"whole":true,"set_up":true,"built":"1f","prebuilt":true,"leftovers":7,"position":3,"#,
        r#""laid":[{"Unix":[97]}],"submodules":[{"Unix":[98]}],"carried":["2e",[[{"Unix":[99]},"1 2 3.4"]]],"#,
        r#""held":["bisect",5]}"#
    );
    let contents: Contents = serde_json::from_str(released).unwrap();
    assert_eq!(serde_json::to_string(&contents).unwrap(), released);
}
