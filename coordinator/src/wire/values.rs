//! Small values that many messages share.

use polysect_engine::{CommitId, Mark, Overlay, OverlayKind, Work};
use polysect_proto as proto;

/// A value that this version has no meaning for. A later one may have written it.
#[derive(Debug, thiserror::Error)]
#[error("the {what} `{value}`")]
pub struct Unknown {
    what: &'static str,
    value: String,
}

impl Unknown {
    pub fn new(what: &'static str, value: impl ToString) -> Self {
        Self {
            what,
            value: value.to_string(),
        }
    }
}

/// Pairs each of our variants with its wire form, so that both directions come from one list.
pub struct Table<Ours: 'static, Wire: 'static> {
    pub what: &'static str,
    pub rows: &'static [(Ours, Wire)],
}

impl<Ours: Copy + PartialEq, Wire: Copy + Into<i32>> Table<Ours, Wire> {
    pub fn read(&self, number: i32) -> Result<Ours, Unknown> {
        let row = self.rows.iter().find(|(_, wire)| (*wire).into() == number);
        row.map(|(ours, _)| *ours)
            .ok_or_else(|| Unknown::new(self.what, number))
    }

    pub fn write(&self, value: Ours) -> Wire {
        let row = self.rows.iter().find(|(ours, _)| *ours == value);
        row.expect("every variant has a row").1
    }
}

/// Looks a fixed word up among `all`.
pub fn by_word<T: Copy>(
    what: &'static str,
    word: &str,
    all: &[T],
    word_of: fn(T) -> &'static str,
) -> Result<T, Unknown> {
    all.iter()
        .copied()
        .find(|&value| word_of(value) == word)
        .ok_or_else(|| Unknown::new(what, word))
}

pub const MARKS: Table<Option<Mark>, proto::Verdict> = Table {
    what: "mark",
    rows: &[
        (None, proto::Verdict::Unspecified),
        (Some(Mark::Good), proto::Verdict::Good),
        (Some(Mark::Bad), proto::Verdict::Bad),
    ],
};

pub const WORKS: Table<Work, proto::Work> = Table {
    what: "kind of step",
    rows: &[
        (Work::Both, proto::Work::Both),
        (Work::Build, proto::Work::Build),
        (Work::Test, proto::Work::Test),
    ],
};

const OVERLAY_KINDS: Table<OverlayKind, proto::overlay::Kind> = Table {
    what: "kind of overlay",
    rows: &[
        (OverlayKind::Patch, proto::overlay::Kind::Patch),
        (OverlayKind::Pick, proto::overlay::Kind::Pick),
        (OverlayKind::Repair, proto::overlay::Kind::Repair),
        (OverlayKind::Revert, proto::overlay::Kind::Revert),
        (OverlayKind::Merge, proto::overlay::Kind::Merge),
        (OverlayKind::Prebuilt, proto::overlay::Kind::Prebuilt),
        (OverlayKind::Link, proto::overlay::Kind::Link),
        (OverlayKind::Pin, proto::overlay::Kind::Pin),
        (OverlayKind::Hunks, proto::overlay::Kind::Hunks),
    ],
};

pub fn read_overlay(overlay: proto::Overlay) -> Result<Overlay, Unknown> {
    Ok(Overlay {
        kind: OVERLAY_KINDS.read(overlay.kind)?,
        content: overlay.content,
        name: overlay.name,
    })
}

pub fn write_overlay(overlay: &Overlay) -> proto::Overlay {
    proto::Overlay {
        kind: OVERLAY_KINDS.write(overlay.kind).into(),
        content: overlay.content.clone(),
        name: overlay.name.clone(),
    }
}

pub fn read_commits(hashes: &[String]) -> Vec<CommitId> {
    hashes.iter().map(|hash| hash.as_str().into()).collect()
}

pub fn write_commits(commits: &[CommitId]) -> Vec<String> {
    commits.iter().map(CommitId::to_string).collect()
}

/// An empty text stands for none.
pub fn read_optional<T: From<String>>(text: String) -> Option<T> {
    (!text.is_empty()).then(|| text.into())
}

pub fn write_optional(value: Option<&impl ToString>) -> String {
    value.map(ToString::to_string).unwrap_or_default()
}

/// Zero stands for none.
pub fn nonzero<T: Default + PartialEq>(number: T) -> Option<T> {
    (number != T::default()).then_some(number)
}
