//! A site: a change that is known to flip the result, and all that a level inside it holds still.

use std::sync::Arc;

use super::contents::Contents;
use super::inner::{HunkSource, Inner, Points};
use super::reference::Reference;
use crate::event::Frame;
use crate::ids::CommitId;
use crate::inquiries::lookups::Diff;
use crate::ledger::Ledger;
use crate::space::overlays::tree_key;
use crate::spec::{Spec, Steps};

#[derive(Clone)]
pub struct Site {
    /// From the commit that behaves as before the culprit, to the one that behaves as after it.
    pub change: Diff,
    /// The tree before the change.
    pub before: Frame,
    /// The repository's folder in a checkout, and its path as users see it. Both are empty for the top one.
    pub folder: String,
    pub path: String,
    pub reference: Arc<Reference>,
}

pub fn join(folder: &str, path: &str) -> String {
    match folder {
        "" => path.to_owned(),
        _ => format!("{folder}/{path}"),
    }
}

impl Site {
    pub fn hunk_source(&self, contents: &Contents) -> Option<HunkSource> {
        contents.diff.as_ref().map(|diff| HunkSource {
            digest: diff.digest.clone(),
            folder: self.folder.clone(),
            total: diff.files.len(),
        })
    }

    /// A level from `older` to `newer`.
    pub fn inner(&self, ledger: &Ledger, points: Points, older: CommitId, newer: CommitId) -> Inner {
        let top = &*ledger.spec;
        let find_fix = top.find_fix != matches!(points, Points::Commits { are_dropped: true, .. });
        let (good, bad) = if find_fix { (newer, older) } else { (older, newer) };
        let varied = match &points {
            Points::Commits { path, .. } => path,
            Points::Hunks { source, .. } => &source.digest,
        };
        let still = [self.before.commit.as_str(), &tree_key(&self.before.overlays), varied];
        Inner {
            spec: Spec {
                good: vec![good],
                bad,
                find_fix,
                steps: Steps {
                    fetch: String::new(),
                    ..top.steps.clone()
                },
                rules: top.rules.clone(),
                placement: top.placement.clone(),
                deterministic: top.deterministic,
                confidence: top.confidence,
                no_repair: true,
                is_inner: true,
                ..Spec::default()
            },
            build_key: format!("{}/{}", ledger.keys.build, polysect_text::key(still)),
            still: self.before.clone(),
            points,
            reference: self.reference.clone(),
        }
    }
}
