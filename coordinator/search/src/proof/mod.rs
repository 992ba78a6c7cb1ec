//! The proof that the lead holds the culprit. It holds at every pair of rates, which the belief does not.
//!
//! `docs/search.md` states the guarantee, and what it assumes.

mod attempt;
mod budget;
mod likelihood;
mod order;
mod plan;
mod results;
mod score;

use crate::assessment::Assessment;
use crate::evidence::Observation;
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;
use attempt::Attempt;
use budget::Extent;
use plan::Planner;
use results::{Seen, results, split};
use score::{Contest, Rival};

/// The runs are planned against this many rivals. The others fall on the way.
const RIVALS_PLANNED_FOR: usize = 6;

pub(crate) enum Proof {
    Complete {
        confidence: f64,
    },
    Needs {
        requests: Vec<Request>,
        /// About how many runs it takes in all, if the lead is right.
        runs: usize,
    },
    /// The commits that tell the lead from this rival can no longer be tested.
    Blocked {
        rival: Option<Node>,
    },
}

/// Weighs the belief's class `lead` against all others.
pub(crate) fn prove(search: &Search, assessment: &Assessment, observations: &[Observation], lead: usize) -> Proof {
    let results = results(assessment, observations);
    let sides = results.iter().map(|seen| (seen.node, seen.side));
    let attempt = Attempt::at(&search.graph, assessment.belief.classes[lead].member, sides);
    let mut contest = contest(search, assessment, &results, lead, attempt.as_ref());
    let planner = Planner {
        search,
        assessment,
        recent: &results[attempt.map_or(0, |attempt| attempt.start)..],
    };
    planner.add_vouched_runs(&mut contest);
    let confidence = contest.confidence();
    if confidence >= search.settings.confidence {
        return Proof::Complete { confidence };
    }
    contest.keep_unbeaten(search.settings.confidence, RIVALS_PLANNED_FOR);
    match planner.commits_to_repeat(&contest) {
        Ok(commits) => {
            let (requests, runs) = planner.plan(contest, &commits);
            Proof::Needs { requests, runs }
        }
        Err(rival) => Proof::Blocked { rival },
    }
}

fn contest(
    search: &Search,
    assessment: &Assessment,
    results: &[Seen],
    lead: usize,
    attempt: Option<&Attempt>,
) -> Contest {
    let classes = &assessment.belief.classes;
    let extent = |class: usize| Extent {
        first: classes[class].member,
        last: classes[class].last,
    };
    let (before, since) = results.split_at(attempt.map_or(results.len(), |attempt| attempt.start));
    let rival = |member: Option<Node>, shares| Rival {
        member,
        all: split(results, member),
        attempt: split(since, member),
        shares,
    };

    let part = classes[lead].size as f64 / search.graph.commits() as f64;
    let of_class = |class: usize| {
        let shares = Rival::shares(|lean| budget::share(extent(lead), part, extent(class), lean));
        rival(Some(classes[class].member), shares)
    };
    let mut rivals: Vec<Rival> = (0..classes.len())
        .filter(|&class| class != lead)
        .map(of_class)
        .collect();
    rivals.extend(assessment.without_culprit.map(|_| rival(None, [part; 2])));

    let (member, failing) = (classes[lead].member, search.settings.failing);
    let weight = attempt.map_or(0.0, |attempt| attempt.weight);
    Contest {
        member,
        lead: split(results, Some(member)),
        attempt_offset: weight.ln() - split(before, Some(member)).log_mixture(failing),
        rivals,
        failing,
        error_share: assessment.error_share,
    }
}
