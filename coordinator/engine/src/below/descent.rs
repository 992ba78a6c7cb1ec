//! The way down from the culprit, as far as the results allow. Like the view, it is worked out anew at each change.

use std::sync::Arc;

use polysect_search::Node;

use super::contents::Contents;
use super::dependency::Follower;
use super::hunks::Reducer;
use super::level::{Facts, Level};
use super::reference::Reference;
use super::results::{Inside, Reduced, Stop};
use super::site::Site;
use crate::bisect::conclusion::Pending;
use crate::bisect::view::View;
use crate::case::Case;
use crate::event::Frame;
use crate::inquiries::lookups::{Diff, LookedUp, Lookup};
use crate::space::range::Range;
use crate::spec::OverlayKind;
use crate::state::State;

/// Of a commit that moves more dependencies, the others are not tried.
const MOST_MOVES: usize = 16;

#[derive(Default)]
pub struct Descent {
    /// Outermost first. A dependency that holds a culprit stands alone for its depth.
    pub inside: Vec<Inside>,
    pub reduced: Option<Reduced>,
    /// Only the last may be open.
    pub levels: Vec<Level>,
    lookup: Option<Pending>,
}

impl Descent {
    pub fn of(facts: Facts, range: &Range, top: &View) -> Self {
        let mut descent = Self::default();
        let mut next = match top.conclusion.state {
            State::Found { culprit, .. } if facts.ledger.spec.goes_below() => top_site(facts, range, top, culprit),
            _ => None,
        };
        while let Some(site) = next.take() {
            let Some(contents) = descent.contents(facts, &site) else {
                break;
            };
            next = descent.follow(facts, &site, &contents);
            if next.is_none() && descent.open_level().is_none() && facts.ledger.spec.hunks {
                descent.reduce(facts, &site, &contents);
            }
        }
        descent
    }

    pub fn open_level(&self) -> Option<&Level> {
        self.levels.last().filter(|level| *level.state() == State::Running)
    }

    pub fn pending(&self) -> Option<&Pending> {
        let of_level = || self.open_level()?.view.conclusion.pending.as_ref();
        self.lookup.as_ref().or_else(of_level)
    }

    pub fn is_open(&self) -> bool {
        self.lookup.is_some() || self.open_level().is_some()
    }

    /// The levels that a person could help on.
    pub fn halted_levels(&self) -> impl Iterator<Item = &Level> {
        let waits = |level: &&Level| level.state().halted().is_some() && !level.view.conclusion.stuck;
        self.levels.iter().filter(waits)
    }

    /// None until they have been looked up.
    fn contents(&mut self, facts: Facts, site: &Site) -> Option<Arc<Contents>> {
        let spec = &facts.ledger.spec;
        let lookup = Lookup::Contents {
            change: site.change.clone(),
            submodules: spec.descend,
            pins: Vec::from_iter(spec.pins.iter().filter(|_| site.path.is_empty()).cloned()),
            hunks: spec.hunks,
        };
        match facts.lookups.get(&lookup) {
            Some(LookedUp::Contents(contents)) => Some(contents.clone()),
            Some(_) => Some(Arc::default()),
            None => {
                self.lookup = Some(Pending::LookUp(lookup));
                None
            }
        }
    }

    /// Tries each dependency in turn, until one holds a culprit or needs more runs.
    fn follow(&mut self, facts: Facts, site: &Site, contents: &Contents) -> Option<Site> {
        let above = self.inside.len();
        for dependency in contents.dependencies.iter().take(MOST_MOVES) {
            let follower = Follower {
                facts,
                site,
                contents,
                dependency,
            };
            let followed = follower.follow();
            if followed.next.is_some() {
                self.inside.truncate(above);
            }
            self.inside.push(followed.inside);
            self.levels.extend(followed.level);
            if followed.next.is_some() || self.open_level().is_some() {
                return followed.next;
            }
        }
        None
    }

    fn reduce(&mut self, facts: Facts, site: &Site, contents: &Contents) {
        let Some(source) = site.hunk_source(contents) else {
            self.reduced = Some(Reduced {
                path: site.path.clone(),
                base: site.change.from.clone(),
                digest: String::new(),
                total: 0,
                hunks: Vec::new(),
                verified: false,
                is_open: false,
                stop: Some(Stop::NoDiff),
            });
            return;
        };
        let (reduced, level) = Reducer::new(facts, site, source).advance();
        self.reduced = Some(reduced);
        self.levels.push(level);
    }
}

/// None for a root commit.
fn top_site(facts: Facts, range: &Range, top: &View, culprit: Node) -> Option<Site> {
    let target = top.focus();
    let case = Case::new(facts.ledger, range, facts.roster, &target.judged);
    let parent = *range.graph().parents(culprit).first()?;
    let mut overlays = target.judged.overlays.at(parent);
    overlays.retain(|overlay| overlay.kind != OverlayKind::Prebuilt);

    let failing = if case.spec.find_fix { parent } else { culprit };
    let test = top.many.as_ref().and_then(|many| many.culprits.first()?.tests.first());
    let findings = &target.assessment.findings;
    Some(Site {
        change: Diff {
            from: range.commit(parent),
            to: range.commit(culprit),
        },
        before: Frame {
            commit: range.commit(parent),
            overlays,
        },
        folder: String::new(),
        path: String::new(),
        reference: Reference::new(case, failing, test.copied(), findings).into(),
    })
}
