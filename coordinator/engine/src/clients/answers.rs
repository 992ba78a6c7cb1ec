//! A person's answer: which commit it means, and what it contradicts.

use std::collections::HashSet;

use polysect_search::{Node, Side};

use crate::below::level::Level;
use crate::bisect::loaded::Bisect;
use crate::case::Case;
use crate::effects::Effects;
use crate::event::{Answer, AnswerKind, Event};
use crate::ids::{CommitId, Time};
use crate::many::trail::Trail;
use crate::reply::{Change, Refusal, Reply};
use crate::spec::Mark;
use crate::state::State;
use crate::suite::book::TestId;

pub fn give(bisect: &mut Bisect, mut answer: Answer, now: Time, effects: &mut Effects) -> Reply {
    check_tests(bisect, &answer)?;
    let mut changes = Vec::new();
    if answer.kind == AnswerKind::Undo {
        let last = bisect.ledger.actions.answers.last().ok_or(Refusal::NothingToUndo)?;
        changes.push(Change::TakenBack(last.answer.clone()));
    } else {
        answer.commit = resolve(bisect, &answer.commit)?;
        changes.push(Change::Answered(answer.clone()));
        changes.extend(warning(bisect, &answer));
    }
    bisect.record(Event::Answer(answer), now, effects);
    Ok(changes)
}

fn trails(bisect: &Bisect) -> &[Trail] {
    bisect.view.many.as_ref().map_or(&[], |many| &many.trails)
}

fn check_tests(bisect: &Bisect, answer: &Answer) -> Result<(), Refusal> {
    let may_name_tests = bisect.spec().is_suite() && matches!(answer.kind, AnswerKind::Mark(_) | AnswerKind::Skip);
    if !answer.tests.is_empty() && !may_name_tests {
        return Err(Refusal::NamesTests);
    }
    let tests = trails(bisect).iter().flat_map(|trail| &trail.group.tests);
    let searched: HashSet<&str> = tests.map(|&test| bisect.ledger.tests.name(test)).collect();
    match answer.tests.iter().find(|name| !searched.contains(name.as_str())) {
        Some(name) => Err(Refusal::NoSuchTest(name.clone())),
        None => Ok(()),
    }
}

fn warning(bisect: &Bisect, answer: &Answer) -> Option<Change> {
    let (case, trails) = (bisect.case(), trails(bisect));
    if trails.is_empty() {
        return contradiction(case, answer);
    }
    if answer.kind == AnswerKind::Mark(Mark::Bad) && answer.tests.is_empty() && trails.len() > 1 {
        return (answer.commit != case.spec.bad).then_some(Change::MarkNamesNoTest);
    }
    let is_named = |&test: &TestId| answer.tests.iter().any(|name| name == case.ledger.tests.name(test));
    let meant = trails
        .iter()
        .filter(|trail| answer.tests.is_empty() || trail.group.tests.iter().any(is_named));
    let mut first_searches = meant.filter_map(|trail| trail.targets().next());
    first_searches.find_map(|target| {
        contradiction(
            Case {
                judged: &target.judged,
                ..case
            },
            answer,
        )
    })
}

/// `given` is the start of a hash. If it is empty, the halted commit is meant.
fn resolve(bisect: &Bisect, given: &CommitId) -> Result<CommitId, Refusal> {
    if given.as_str().is_empty() {
        let below = bisect.descent.halted_levels().map(Level::state);
        let mut halts = [bisect.state()].into_iter().chain(below).filter_map(State::halted);
        let halted_at = halts.find_map(|halted| halted.place.commit.clone());
        return halted_at.ok_or(Refusal::NoCommitNamed);
    }
    let below = bisect.descent.levels.iter().map(|level| &level.range);
    let ranges = [bisect.case().range].into_iter().chain(below);
    let mut found = ranges.map(|range| range.commits(range.starting_with(given.as_str())));
    match &found.find(|commits| !commits.is_empty()).unwrap_or_default()[..] {
        [commit] => Ok(commit.clone()),
        [] => Err(Refusal::NotInRange {
            commit: given.clone(),
            bisect: bisect.id.clone(),
        }),
        _ => Err(Refusal::SeveralCommits(given.clone())),
    }
}

fn contradiction(case: Case, answer: &Answer) -> Option<Change> {
    let AnswerKind::Mark(mark) = answer.kind else {
        return None;
    };
    let node = case.range.node(&answer.commit)?;
    let graph = case.range.graph();
    let is_implied = |other: Node| match case.spec.side(mark) {
        _ if other == node => true,
        Side::Old => graph.ancestors(node).contains(other),
        Side::New => graph.ancestors(other).contains(node),
    };

    let opposite = Some(case.spec.side(mark.other()));
    let marked = case
        .judged
        .marks
        .keys()
        .copied()
        .filter(|&other| other != node && case.marked_side(other) == opposite);
    let tested = case
        .observations()
        .filter(|seen| !case.is_marked(seen.node) && seen.side == opposite);
    let other = marked
        .chain(tested.map(|seen| seen.node))
        .find(|&other| is_implied(other))?;
    Some(Change::Contradicts {
        commit: case.range.commit(other),
        mark: mark.other(),
        by_person: case.is_marked(other),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scene::{Scene, fail};
    use crate::spec::Mark;

    #[test]
    fn a_good_mark_contradicts_only_a_bad_ancestor() {
        let mut scene = Scene::line(10);
        scene.ran(4, fail());
        let mark_good = |node| {
            let answer = Answer {
                tests: Vec::new(),
                kind: AnswerKind::Mark(Mark::Good),
                commit: scene.range.commit(node),
            };
            scene.read(|case, _| contradiction(case, &answer))
        };
        let expected = Change::Contradicts {
            commit: scene.range.commit(4),
            mark: Mark::Bad,
            by_person: false,
        };
        assert_eq!(mark_good(6), Some(expected));
        assert_eq!(mark_good(3), None);
    }
}
