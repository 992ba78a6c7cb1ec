//! The search inside one submodule or pin. Its ends show whether the move alone flips the result.

use polysect_search::Node;
use polysect_text::PIN_FOLDER;

use super::contents::{Contents, Dependency, History};
use super::inner::Points;
use super::level::{Facts, Level};
use super::results::{Inside, InsideFinding, Stop};
use super::site::{Site, join};
use crate::halt::Halt;
use crate::inquiries::lookups::Diff;
use crate::space::range::Range;
use crate::spec::{Fix, FixScope, Overlay};
use crate::state::State;

pub struct Followed {
    pub inside: Inside,
    pub level: Option<Level>,
    /// The inner culprit's change.
    pub next: Option<Site>,
}

pub struct Follower<'a> {
    pub facts: Facts<'a>,
    pub site: &'a Site,
    pub contents: &'a Contents,
    pub dependency: &'a Dependency,
}

impl Follower<'_> {
    pub fn follow(&self) -> Followed {
        let is_in_place = self.facts.ledger.spec.steps.in_place;
        let level = if is_in_place { None } else { self.search() };
        let finding = match &level {
            Some(level) => self.finding(level),
            None if is_in_place => InsideFinding::Stopped(Stop::InPlace),
            None => InsideFinding::Stopped(Stop::NoHistory),
        };
        let is_blamed = matches!(finding, InsideFinding::Culprit { .. });
        let next = level.as_ref().and_then(|level| match *level.state() {
            State::Found { culprit, .. } if is_blamed => self.site_of(level, culprit),
            _ => None,
        });
        let range = level.as_ref().map(|level| &level.range);
        let inside = Inside {
            path: join(&self.site.path, &self.dependency.path),
            is_pin: self.dependency.pin.is_some(),
            from: self.dependency.from.clone(),
            to: self.dependency.to.clone(),
            are_dropped: range.is_some_and(Range::goes_back),
            commits: range.map_or(0, |range| range.graph().commits()),
            finding,
        };
        Followed { inside, level, next }
    }

    /// A move to a fork does both: it adds commits, and drops others.
    fn search(&self) -> Option<Level> {
        let Dependency { added, dropped, .. } = self.dependency;
        let forward = added.as_ref().map(|history| self.level(history, false));
        let is_at_fork = |level: &Level| {
            let halted = level.state().halted();
            halted.is_some_and(|halted| matches!(halted.halt, Halt::ForkHasChange { .. }))
        };
        match dropped {
            Some(history) if forward.as_ref().is_none_or(is_at_fork) => Some(self.level(history, true)),
            _ => forward,
        }
    }

    fn level(&self, history: &History, are_dropped: bool) -> Level {
        let level = self.level_with(history, are_dropped, None);
        match level.state().halted().map(|halted| &halted.halt) {
            Some(Halt::NeedsOuterChange(commit)) if !are_dropped => {
                self.level_with(history, are_dropped, level.range.node(commit))
            }
            _ => level,
        }
    }

    /// From the commit `needs_change` on, all get the rest of the outer commit.
    fn level_with(&self, history: &History, are_dropped: bool, needs_change: Option<Node>) -> Level {
        let Dependency {
            path, pin, from, to, ..
        } = self.dependency;
        let points = Points::Commits {
            path: join(&self.site.folder, path),
            pin: pin.clone(),
            are_dropped,
        };
        let (older, newer) = if are_dropped { (to, from) } else { (from, to) };
        let mut inner = (self.site).inner(self.facts.ledger, points, older.clone(), newer.clone());
        let scope = needs_change.map_or(FixScope::WhereBroken { fixed_by: Vec::new() }, |_| FixScope::Everywhere);
        inner
            .spec
            .fixes
            .extend(self.outer_change().map(|overlay| Fix { overlay, scope }));
        let hash_len = from.as_str().len() / 2;
        let mut range = Range::below(inner, history.graph.clone(), history.hashes.clone(), hash_len);
        let gets_change = history.graph.descendants(needs_change.as_slice()).into_iter().zip(0..);
        let nodes = gets_change.filter_map(|(gets, node)| (gets || needs_change.is_none()).then_some(node));
        range.fixes.fill(nodes.collect());
        Level::of(self.facts, range)
    }

    /// The rest of the outer commit, for the inner commits that do not work without it.
    fn outer_change(&self) -> Option<Overlay> {
        let files = self.contents.diff.as_ref()?.files.iter().enumerate();
        let others = files.filter(|(_, file)| **file != self.dependency.path);
        let hunks: Vec<usize> = others.map(|(hunk, _)| hunk).collect();
        let source = self.site.hunk_source(self.contents).filter(|_| !hunks.is_empty())?;
        Some(Overlay {
            name: format!("the rest of {}", self.site.change.to.short()),
            ..source.overlay(hunks)
        })
    }

    fn finding(&self, level: &Level) -> InsideFinding {
        let (range, target) = (&level.range, level.view.focus());
        let shifts = level.view.shift.zip(self.site.reference.shift);
        let sizes = shifts.map(|(own, outer)| [own, outer].map(|shift| (shift.after - shift.before).abs()));
        match level.state() {
            &State::Found { culprit, .. } if sizes.is_some_and(|[own, outer]| own < outer / 2.0) => {
                InsideFinding::Stopped(Stop::SmallShift(range.commit(culprit)))
            }
            &State::Found {
                culprit,
                confidence,
                verified,
            } => InsideFinding::Culprit {
                commit: range.commit(culprit),
                confidence,
                verified,
                needs_outer_change: !target.judged.overlays.at(culprit).is_empty(),
            },
            State::Ambiguous { candidates, .. } => {
                InsideFinding::Stopped(Stop::Among(range.commits(candidates.iter())))
            }
            State::Halted(halted) => {
                let is_at_new_end = halted.place.commit.as_ref() == Some(&self.dependency.to);
                match halted.halt {
                    Halt::BadEndPasses(_) | Halt::GoodEndFails(_) if is_at_new_end => InsideFinding::Innocent,
                    Halt::SameNumber { .. } | Halt::SameFailureRate => InsideFinding::Innocent,
                    Halt::EndUntestable { .. } if is_at_new_end => InsideFinding::Stopped(Stop::NotAlone),
                    _ => InsideFinding::Stopped(Stop::Halt(halted.clone())),
                }
            }
            _ => InsideFinding::Open(target.assessment.candidates_left(self.facts.ledger.spec.confidence)),
        }
    }

    fn site_of(&self, level: &Level, culprit: Node) -> Option<Site> {
        let range = &level.range;
        let parent = *range.graph().parents(culprit).first()?;
        let (from, to) = if range.goes_back() {
            (culprit, parent)
        } else {
            (parent, culprit)
        };
        let mut before = range.frame(from)?;
        before.overlays.extend(level.view.focus().judged.overlays.at(from));
        let path = &self.dependency.path;
        Some(Site {
            change: Diff {
                from: range.commit(from),
                to: range.commit(to),
            },
            before,
            folder: match self.dependency.pin {
                Some(_) => PIN_FOLDER.to_owned(),
                None => join(&self.site.folder, path),
            },
            path: join(&self.site.path, path),
            reference: self.site.reference.clone(),
        })
    }
}
