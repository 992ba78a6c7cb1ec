//! Self-repair: the commit that ends a run of untestable ones holds the fix, and its smallest useful part is the
//! least likely to hold the bug too.

use std::collections::BTreeMap;

use polysect_proto::event::What;
use polysect_proto::{Amendment, Overlay, Repair, overlay, short};
use polysect_search::{Node, Reduction, Spans, reduce};

use super::Bisect;
use super::judge::Meaning;
use super::standing::{Decision, Job, View};

const MOST_REPAIRS: usize = 8;

impl Bisect {
    /// The next trial on the way to a repair of the untestable commits in `group`, if there is hope of one.
    pub(super) fn repair(&self, view: &View, group: &Spans) -> Result<Option<Job>, Decision> {
        let amendments = &self.ledger.amendments;
        if self.spec().no_repair || amendments.len() >= MOST_REPAIRS {
            return Ok(None);
        }
        // For each commit that was tried: the step that failed there, unless some step gave a verdict.
        let mut tried = BTreeMap::<Node, Option<usize>>::new();
        for (index, node, fact) in view.facts.own() {
            match fact.meaning {
                Meaning::Skip => drop(tried.entry(node).or_insert(Some(index))),
                Meaning::Good | Meaning::Bad | Meaning::Number(_) => drop(tried.insert(node, None)),
                _ => {}
            }
        }
        let testable: Spans = tried
            .iter()
            .filter(|(_, failed)| failed.is_none())
            .map(|(node, _)| *node)
            .collect();
        let graph = self.range.graph();
        let edges = testable
            .iter()
            .rev()
            .flat_map(|fix| graph.parents(fix).iter().map(move |&broken| (broken, fix)));
        for (broken, fix) in edges {
            let (origin, parent) = (self.range.hash(fix), self.range.hash(broken));
            let Some(&Some(failed)) = tried.get(&broken) else {
                continue;
            };
            // No patch helps a commit that cannot be checked out or merged.
            if self.ledger.steps[failed]
                .outcome
                .as_ref()
                .is_none_or(|outcome| outcome.phase() < polysect_proto::Phase::Setup)
            {
                continue;
            }
            let nodes = group
                .intersection(&graph.ancestors(broken))
                .without(&testable)
                .without(&view.facts.overlays.barred);
            let done = amendments
                .iter()
                .any(|amendment| amendment.origin == origin && amendment.parent == parent);
            // A mark may have cut the group short of the run's end, which is then known by its error.
            let error = |index: usize| self.ledger.steps[index].outcome.as_ref().map(|outcome| outcome.error);
            let alike = nodes.iter().any(|node| {
                tried
                    .get(&node)
                    .is_some_and(|other| other.map(error) == Some(error(failed)))
            });
            if done || !alike {
                continue;
            }
            let Some(parts) = self.diffs.parts(&self.range, broken, fix) else {
                continue;
            };
            let overlay = |chosen: &[usize]| {
                let content = self
                    .stores
                    .blobs
                    .put(&parts.patch(chosen))
                    .inspect_err(|error| tracing::warn!("a repair was not stored: {error}"));
                Some(Overlay {
                    kind: overlay::Kind::Repair.into(),
                    content: content.ok()?,
                    name: format!("a part of {}", short(&origin)),
                })
            };
            let with = |chosen: &[usize]| Some([vec![overlay(chosen)?], view.facts.overlays.at(broken)].concat());
            let works = |chosen: &[usize]| {
                let runs = self.runs_of(view, broken, &with(chosen)?);
                Some(!matches!(runs.last()?.1.meaning, Meaning::Skip | Meaning::Halt(_)))
            };
            let complaint = self.ledger.steps[failed]
                .outcome
                .as_ref()
                .map_or("", |outcome| &outcome.tail);
            let named = |part: &usize| {
                parts
                    .path(*part)
                    .rsplit('/')
                    .next()
                    .is_some_and(|name| complaint.contains(name))
            };
            let likely: Vec<usize> = (0..parts.count()).filter(named).collect();
            match reduce(parts.count(), &likely, works) {
                Reduction::Try(chosen) => return Ok(with(&chosen).map(|overlays| Job::once(broken, overlays))),
                Reduction::Smallest(chosen) => {
                    let Some(overlay) = overlay(&chosen) else { continue };
                    let mut files: Vec<String> = chosen.iter().map(|&part| parts.path(part).to_owned()).collect();
                    files.dedup();
                    let commits = nodes.iter().map(|node| self.range.hash(node)).collect();
                    return Err(What::Amendment(Amendment {
                        overlay: Some(overlay),
                        commits,
                        origin,
                        parent,
                        files,
                    })
                    .into());
                }
            }
        }
        Ok(None)
    }

    /// The repairs that some verdict rests on, in the order of applying.
    pub(super) fn repairs(&self, view: &View) -> Vec<Repair> {
        let describe = |amendment: &Amendment| {
            let overlay = amendment
                .overlay
                .as_ref()
                .filter(|overlay| overlay.kind() == overlay::Kind::Repair)?;
            let mut verdicts = view
                .facts
                .own()
                .filter(|(_, _, fact)| view.side_of(self, fact).is_some());
            verdicts.find(|(index, ..)| self.ledger.steps[*index].grant.overlays.contains(overlay))?;
            let nodes: Spans = amendment
                .commits
                .iter()
                .filter_map(|hash| self.range.node(hash))
                .collect();
            let below: Spans = nodes
                .iter()
                .flat_map(|node| self.range.graph().parents(node))
                .copied()
                .collect();
            let below: Vec<String> = below
                .without(&nodes)
                .iter()
                .map(|node| self.range.hash(node)[..12].to_owned())
                .collect();
            let range = match &below[..] {
                [only] => format!("{only}..{}", &amendment.parent[..12]),
                _ => below.iter().fold(amendment.parent[..12].to_owned(), |range, hash| {
                    format!("{range} ^{hash}")
                }),
            };
            let patch = self
                .stores
                .blobs
                .path(&overlay.content)
                .and_then(std::fs::read)
                .ok()
                .filter(|patch| patch.len() < 1 << 20);
            Some(Repair {
                fix: amendment.origin.clone(),
                range,
                patch: patch.unwrap_or_default(),
                files: amendment.files.clone(),
            })
        };
        self.ledger.amendments.iter().rev().filter_map(describe).collect()
    }
}
