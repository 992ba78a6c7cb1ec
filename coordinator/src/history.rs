//! A spec's history, read from its mirror.

use std::path::Path;

use polysect_engine::{Range, Spec};
use polysect_repo::commits::Commits;
use polysect_repo::range::{self, RangeError};
use polysect_store::mirror::Mirror;

pub struct History {
    pub range: Range,
    pub mirror: Mirror,
    pub commits: Commits,
}

impl History {
    pub fn load(mirrors: &Path, spec: &Spec) -> Result<Self, RangeError> {
        let mirror = Mirror::open(mirrors, &spec.source.key)?;
        Ok(Self {
            range: range::load(&mirror, spec)?,
            commits: Commits::open(&mirror)?,
            mirror,
        })
    }
}
