//! What makes a range a level below the culprit: the tree that is held still, and what each node changes in it.

use std::sync::Arc;

use polysect_search::Node;
use polysect_text::count;

use super::contents::PinPlace;
use super::reference::Reference;
use crate::event::Frame;
use crate::ids::CommitId;
use crate::spec::{Overlay, OverlayKind, Spec};

pub struct Inner {
    /// The bisect's own, with this level's ends.
    pub spec: Spec,
    /// Steps under another key belong to another level.
    pub build_key: String,
    pub still: Frame,
    pub points: Points,
    pub reference: Arc<Reference>,
}

/// What a node stands for. `proto/polysect/v1/spec.proto` has the form of each overlay.
pub enum Points {
    /// A commit of the submodule at `path`, or of what is pinned there.
    Commits {
        path: String,
        pin: Option<PinPlace>,
        /// The culprit has dropped these commits.
        are_dropped: bool,
    },
    /// The `kept` hunks, and more and more of the `open` ones.
    Hunks {
        source: HunkSource,
        kept: Vec<usize>,
        open: Vec<usize>,
    },
}

/// A stored diff, and the folder of its repository in the checkout.
#[derive(Clone)]
pub struct HunkSource {
    pub digest: String,
    pub folder: String,
    pub total: usize,
}

impl HunkSource {
    pub fn overlay(&self, mut hunks: Vec<usize>) -> Overlay {
        hunks.sort_unstable();
        let runs = hunks.chunk_by(|a, b| a + 1 == *b);
        let runs: Vec<String> = runs.map(|run| format!("{}-{}", run[0], run[run.len() - 1])).collect();
        Overlay {
            kind: OverlayKind::Hunks,
            content: format!("{} {} {}", self.digest, runs.join(","), self.folder),
            name: format!("{} of {}", hunks.len(), count(self.total, "hunk")),
        }
    }
}

impl Points {
    /// The hunks of a node. The first has no open one, unless none is kept. The older end has none at all.
    pub fn hunks(&self, node: Node) -> Vec<usize> {
        let Self::Hunks { kept, open, .. } = self else {
            return Vec::new();
        };
        let added = open.get(..node as usize + usize::from(kept.is_empty()));
        added.map(|added| [kept, added].concat()).unwrap_or_default()
    }

    pub fn overlay(&self, node: Node, commit: &CommitId) -> Overlay {
        match self {
            Self::Hunks { source, .. } => source.overlay(self.hunks(node)),
            Self::Commits { path, pin: None, .. } => Overlay {
                kind: OverlayKind::Link,
                content: format!("{commit} {path}"),
                name: path.clone(),
            },
            Self::Commits {
                path, pin: Some(pin), ..
            } => {
                let lines: Vec<String> = pin.lines.iter().map(usize::to_string).collect();
                Overlay {
                    kind: OverlayKind::Pin,
                    content: format!("{commit} {} {} {path}", pin.words.join(","), lines.join(",")),
                    name: path.clone(),
                }
            }
        }
    }
}

impl Inner {
    /// The node's own change comes first, since it was cut from a tree with no patches.
    pub fn frame(&self, node: Node, commit: &CommitId) -> Frame {
        let mut frame = self.still.clone();
        frame.overlays.insert(0, self.points.overlay(node, commit));
        frame
    }

    pub fn has_hunks(&self) -> bool {
        matches!(self.points, Points::Hunks { .. })
    }

    pub fn goes_back(&self) -> bool {
        matches!(self.points, Points::Commits { are_dropped: true, .. })
    }
}

#[test]
fn each_node_adds_one_open_hunk_and_the_older_end_has_none() {
    let source = HunkSource {
        digest: "ab".into(),
        folder: "dep".into(),
        total: 9,
    };
    let (kept, open) = (vec![7], vec![0, 1, 3]);
    let points = Points::Hunks { source, kept, open };
    let content = |node| points.overlay(node, &CommitId::default()).content;
    assert_eq!([0, 3, 4].map(content), ["ab 7-7 dep", "ab 0-1,3-3,7-7 dep", "ab  dep"]);
}
