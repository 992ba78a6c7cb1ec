//! The wording of halts. Each says what happened, and what would let the bisect go on.

use polysect_proto::{Halt, Work, short};
use polysect_search::{Node, Role, Side, Trouble};
use polysect_text::count;

use super::judge::Meaning;
use super::standing::View;
use super::{Bisect, Step};

/// The most test runs, unless the spec says otherwise.
const MOST_RUNS: u32 = 2000;

impl Bisect {
    pub(super) fn halt(&self, reason: &str, commit: &str, step: Option<&Step>, message: String) -> Halt {
        let outcome = step.and_then(|step| step.outcome.clone()).unwrap_or_default();
        let worker = step.map_or("", |step| step.grant.worker()).to_owned();
        let subject = self.range.commits.subject(commit);
        Halt {
            reason: reason.to_owned(),
            commit: commit.to_owned(),
            message,
            subject,
            tail: outcome.tail,
            worker,
            folder: outcome.folder,
        }
    }

    pub(super) fn question(&self, view: &View, index: usize) -> Halt {
        let (step, fact) = (&self.ledger.steps[index], &view.facts.all[index]);
        let reason = if let Meaning::Halt(reason) = fact.meaning {
            reason
        } else {
            "exit-code"
        };
        let commit = short(&step.grant.commit);
        let message = match reason {
            "commit-kills-rigs" => format!(
                "{commit} is not run again: {}. If that is the bug, resume with `--on-rig-lost bad`",
                fact.reason
            ),
            "picture-unknown" => format!("at {commit}, {}; the dashboard shows them side by side", fact.reason),
            "patch-fails" => format!("at {commit}, {}", fact.reason),
            _ => format!("at {commit}, {}; that is neither good nor bad", fact.reason),
        };
        self.halt(reason, &step.grant.commit, Some(step), message)
    }

    pub(super) fn trouble(&self, view: &View, trouble: Trouble) -> Halt {
        let (graph, spec) = (self.range.graph(), self.spec());
        let runs = |node: Node| {
            view.facts
                .own()
                .filter(move |(_, tested, fact)| *tested == node && fact.meaning != Meaning::Nothing)
        };
        let at = |reason: &str, node: Node, message: String| {
            self.halt(
                reason,
                &self.range.hash(node),
                runs(node).next_back().map(|(index, ..)| &self.ledger.steps[index]),
                message,
            )
        };
        let seen = |node: Node| match runs(node).next_back() {
            _ if view.facts.marks.contains_key(&node) => "it is marked so".to_owned(),
            Some((_, _, last)) => format!("{}; {}", count(runs(node).count(), "run"), last.reason),
            None => "it was not run".to_owned(),
        };
        let good_end = spec.good.first().and_then(|hash| self.range.node(hash)).unwrap_or(0);
        let name = |node: Node| short(&self.range.hash(node)).to_owned();
        match trouble {
            Trouble::Misbehaves(node) => {
                let (commit, seen) = (name(node), seen(node));
                let (acts, other) = if self.failing() == Side::New { ("fails", "--good") } else { ("passes", "--bad") };
                match graph.role(node) {
                    _ if node == self.bad_end() => {
                        at("bad-end-passes", node, format!("the bad end {commit} passes ({seen}). Make the test show the bug, or give another --bad"))
                    }
                    _ if spec.good.contains(&self.range.hash(node)) => {
                        at("good-end-fails", node, format!("the good end {commit} fails ({seen}). Mend the test, or give another --good"))
                    }
                    Some(Role::MergeBase) => at("merge-base-bad", node, format!(
                        "the ends lie on different branches, and {commit}, where they fork, {acts} already ({seen}). \
                         The change is older than that, and was undone on the other branch. Give an older {other}"
                    )),
                    _ if spec.good.is_empty() => {
                        at("good-end-fails", node, format!("no commit passes, back to the oldest, {commit} ({seen}). Check that the test can pass"))
                    }
                    _ => at("merge-base-bad", node, format!(
                        "{commit}, where a branch in the range starts, {acts} already ({seen}). Give an older {other}, or --first-parent"
                    )),
                }
            }
            Trouble::Untestable(node) => {
                let which = if node == self.bad_end() { "bad" } else { "good" };
                let remedy = format!("Mend the build with --patch or --pick, give another --{which}, or mark it {which} to vouch for it");
                at("end-untestable", node, format!("the {which} end {} cannot be tested ({}). {remedy}", name(node), seen(node)))
            }
            Trouble::EndsAlike if !spec.steps().metric.is_empty() => {
                let typical = |node: Node| {
                    let mut numbers: Vec<f64> = runs(node).filter_map(|(_, _, fact)| if let Meaning::Number(x) = fact.meaning { Some(x) } else { None }).collect();
                    numbers.sort_by(f64::total_cmp);
                    numbers.get(numbers.len() / 2).map_or("no number".to_owned(), |median| format!("{median} ({})", count(numbers.len(), "run")))
                };
                let (good, bad) = (typical(good_end), typical(self.bad_end()));
                at("bad-end-passes", self.bad_end(), format!("the ends do not differ beyond their noise: the good end gives {good}, the bad end {bad}"))
            }
            Trouble::EndsAlike => {
                at("good-end-fails", good_end, "the test fails as often at the good end as at the bad. Tell the bug's failure from others with --bad-if, or give an older --good".to_owned())
            }
            Trouble::WorkersDisagree => {
                let names: Vec<&str> = view.now.findings.one_sided.iter().map(|(worker, _)| self.name(*worker)).collect();
                let message = format!("{} gave one result at every commit, against other workers, and no other is left. Bring one back", names.join(" and "));
                self.halt("workers-disagree", "", None, message)
            }
            Trouble::Undecided => {
                let commit = view.now.ranking(1).first().map(|&(node, _)| self.range.hash(node)).unwrap_or_default();
                let message = "the results contradict each other, and no further run would settle it. Look them over with `polysect log`, and mark what you know";
                self.halt("undecided", &commit, None, message.to_owned())
            }
        }
    }

    /// The budget that is spent, if one is.
    pub(super) fn overrun(&self, now: u64) -> Option<String> {
        let spec = self.spec();
        let most = if spec.max_runs == 0 { MOST_RUNS } else { spec.max_runs };
        if self.runs_made().filter(|step| !step.is_open()).count() >= most as usize {
            return Some(format!(
                "{}; raise it with --max-runs",
                count(most as usize, "test run")
            ));
        }
        (spec.max_time_ms > 0 && self.ledger.working_ms(now) >= spec.max_time_ms).then(|| {
            format!(
                "{}; raise it with --max-time",
                polysect_text::duration(spec.max_time_ms)
            )
        })
    }

    fn runs_made(&self) -> impl Iterator<Item = &Step> {
        self.ledger
            .steps
            .iter()
            .filter(|step| step.grant.work() != Work::Build && step.fault().is_none())
    }

    /// How many more tests may be started.
    pub(super) fn runs_allowed(&self) -> usize {
        let most = if self.spec().max_runs == 0 {
            MOST_RUNS
        } else {
            self.spec().max_runs
        };
        (most as usize).saturating_sub(self.runs_made().count())
    }

    pub(super) fn budget_spent(&self, view: &View, budget: &str) -> Halt {
        let left = count(view.now.candidates_left(self.spec().confidence), "commit");
        self.halt(
            "budget-spent",
            "",
            None,
            format!("{left} left, and the budget is spent: {budget}"),
        )
    }
}
