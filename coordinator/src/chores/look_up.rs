//! Reads diffs for the engine's inquiries, and stores the patches that they need.

use polysect_engine::{Contents, Diff, LookedUp, Lookup, StoredDiff};
use polysect_repo::contents;
use polysect_repo::parts::{Parts, read_diff};
use polysect_repo::silencing;
use polysect_repo::undoing;
use polysect_store::blobs::Blobs;
use polysect_store::mirror::Mirror;

/// With little context, nearby changes come apart.
const CONTEXT_OF_PARTS: u32 = 1;
const CONTEXT_OF_A_WHOLE: u32 = 3;

pub fn answer(lookup: &Lookup, mirror: &Mirror, patches: &Blobs) -> LookedUp {
    let parts = |diff: &Diff, context| Parts::between(mirror, &diff.from, &diff.to, context);
    let put = |patch: Vec<u8>| {
        let stored = patches
            .put(&patch)
            .inspect_err(|error| tracing::warn!("a patch was not stored: {error}"));
        stored.ok()
    };
    let store = |patch| put(patch).map(LookedUp::Patch);
    let answer = match lookup {
        Lookup::Parts(diff) => parts(diff, CONTEXT_OF_PARTS).map(|parts| LookedUp::Parts(parts.paths())),
        Lookup::PatchOfParts(diff, chosen) => {
            parts(diff, CONTEXT_OF_PARTS).and_then(|parts| store(parts.patch(chosen)))
        }
        Lookup::Undoing { commit, later } => {
            let undoing = undoing::commits(mirror, commit, later);
            let undoing =
                undoing.inspect_err(|error| tracing::debug!("no reverts of {commit} were looked for: {error}"));
            undoing.ok().map(LookedUp::Commits)
        }
        Lookup::Silencing(commit, warning) => silencing::patch(mirror, commit, warning).and_then(|(file, patch)| {
            Some(LookedUp::PatchOfFile {
                digest: put(patch)?,
                file,
            })
        }),
        Lookup::Contents {
            change,
            submodules,
            pins,
            hunks,
        } => {
            let dependencies = contents::dependencies(mirror, change, *submodules, pins);
            let stored = || {
                let flags = ["--find-renames", &format!("-U{CONTEXT_OF_PARTS}")];
                let diff = read_diff(mirror, &change.from, &change.to, &flags)?;
                Some(StoredDiff {
                    files: Parts::with_renames(&diff)?.paths(),
                    digest: put(diff)?,
                })
            };
            let diff = (*hunks || !dependencies.is_empty()).then(stored).flatten();
            Some(LookedUp::Contents(Contents { dependencies, diff }.into()))
        }
        Lookup::Patch(diff) => parts(diff, CONTEXT_OF_A_WHOLE).and_then(|parts| {
            let all: Vec<usize> = (0..parts.paths().len()).collect();
            store(parts.patch(&all))
        }),
    };
    answer.unwrap_or(LookedUp::Nothing)
}
