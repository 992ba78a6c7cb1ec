//! Finds the shifts of a number one after another, and names the largest that has not been named.

use super::contrast::Contrast;
use super::gradual::{Survey, WHOLE_SCALE, is_on_a_slope, survey};
use super::scale::Scale;
use super::threshold::assess_at;
use crate::assessment::Assessment;
use crate::evidence::{Evidence, Side, WorkerId};
use crate::findings::Shift;
use crate::node::Node;
use crate::request::Request;
use crate::search::Search;
use crate::state::{State, Trouble};

/// The most shifts that are looked for. A number that drifts has no end of them.
const MOST_SHIFTS: usize = 8;
/// How often the culprit and its parents are measured, unless the test is trusted.
const FEWEST_AT_A_SHIFT: usize = 4;
/// A gap may hide a shift this many times its own size, if the number also moved back inside it.
const HIDDEN_FACTOR: f64 = 1.5;

/// A stretch of the scale, given by the readings at its two edges.
struct Gap {
    before: Vec<f64>,
    after: Vec<f64>,
}

/// A shift whose culprit is known.
struct Located {
    assessment: Assessment,
    culprit: Node,
    /// Compares the culprit with its parents.
    local: Contrast,
    /// Compares all commits that contain the culprit with all that do not.
    whole: Contrast,
}

/// What a search at one threshold comes to.
enum Attempt {
    /// It needs more runs, or it ended without a shift that can be measured.
    Unfinished(Assessment),
    NothingNew,
    /// With the readings on both sides of the culprit.
    Located(Located, Gap),
}

pub(super) fn largest_shift(search: &Search, evidence: &Evidence, scale: &Scale) -> Assessment {
    let numbers = Numbers::new(search, evidence, scale);
    let is_first = evidence.named_shifts.is_empty();
    let [before, after] = scale.ends.map(|end| numbers.readings(|node| node == end));
    // The stretches that no shift found so far accounts for.
    let mut gaps = vec![Gap { before, after }];
    let mut shifts: Vec<Located> = Vec::new();
    let mut several = false;
    let mut slope = None;
    while shifts.len() < MOST_SHIFTS {
        let Some(gap) = numbers.take_widest(&mut gaps) else {
            break;
        };
        let across = numbers.contrast(&gap);
        let room = HIDDEN_FACTOR * numbers.size_with(&across, across.error);
        if shifts
            .iter()
            .any(|shift| numbers.may_name(shift) && numbers.size(&shift.local) > room)
        {
            break;
        }

        let boundary = match numbers.locate(across.middle(), &shifts) {
            Attempt::Unfinished(assessment) if is_first && is_on_a_slope(evidence, scale, &assessment, WHOLE_SCALE) => {
                return numbers.survey(assessment);
            }
            Attempt::Unfinished(assessment)
                if !is_first && is_on_a_slope(evidence, scale, &assessment, across.levels) =>
            {
                slope = Some(assessment);
                continue;
            }
            Attempt::Unfinished(assessment) => return assessment,
            Attempt::NothingNew => continue,
            Attempt::Located(shift, boundary) => {
                shifts.push(shift);
                boundary
            }
        };
        for rest in gap.without(boundary) {
            let moved = numbers.contrast(&rest);
            several |= moved.is_real();
            if moved.is_real() && moved.difference() > 0.0 {
                gaps.push(rest);
            }
        }
    }
    let (others, named): (Vec<Located>, Vec<Located>) = shifts.into_iter().partition(|shift| numbers.may_name(shift));
    if !others.is_empty() {
        return numbers.name_largest(others, several);
    }
    let assessment = named.into_iter().map(|shift| shift.assessment).chain(slope).next();
    Assessment {
        state: State::Stuck(Trouble::Undecided),
        ..assessment.expect("the first gap yields a shift or a slope")
    }
}

impl Gap {
    /// What remains before `inner` and after it.
    fn without(self, inner: Self) -> [Self; 2] {
        let earlier = Self {
            before: self.before,
            after: inner.before,
        };
        let later = Self {
            before: inner.after,
            after: self.after,
        };
        [earlier, later]
    }
}

/// The measured numbers, on their scale.
struct Numbers<'a> {
    search: &'a Search,
    evidence: &'a Evidence,
    scale: &'a Scale,
    /// The worker that ran most. Sizes are given as it would measure them.
    busiest: WorkerId,
}

impl<'a> Numbers<'a> {
    fn new(search: &'a Search, evidence: &'a Evidence, scale: &'a Scale) -> Self {
        let runs_of = |&worker: &WorkerId| evidence.runs.iter().filter(|seen| seen.worker == worker).count();
        let busiest = scale.middles.keys().copied().max_by_key(runs_of);
        Self {
            search,
            evidence,
            scale,
            busiest: busiest.expect("a scale has a worker"),
        }
    }

    fn readings(&self, keep: impl Fn(Node) -> bool) -> Vec<f64> {
        self.scale.readings(&self.evidence.runs, keep)
    }

    fn number(&self, reading: f64) -> f64 {
        self.scale.number(self.busiest, reading)
    }

    fn contrast(&self, gap: &Gap) -> Contrast {
        Contrast::new([&gap.before, &gap.after], Some(self.scale.noise))
    }

    /// In the number's own unit, not as a ratio. Positive in the direction from the older end to the newer.
    fn size(&self, contrast: &Contrast) -> f64 {
        self.size_with(contrast, 0.0)
    }

    /// The size if the second level were higher by `extra`.
    fn size_with(&self, contrast: &Contrast, extra: f64) -> f64 {
        let [before, after] = contrast.levels;
        (self.number(after + extra) - self.number(before)) * self.scale.span.signum()
    }

    /// After the first shift, a commit must stand out from the noise by itself.
    fn may_name(&self, shift: &Located) -> bool {
        let named = &self.evidence.named_shifts;
        let stands_out = self.search.settings.is_trusted() || shift.local.is_real();
        named.is_empty() || (stands_out && !named.contains(&shift.culprit))
    }

    fn take_widest(&self, gaps: &mut Vec<Gap>) -> Option<Gap> {
        let width = |gap: &Gap| self.size(&self.contrast(gap));
        gaps.sort_by(|a, b| width(a).total_cmp(&width(b)));
        gaps.pop()
    }

    /// Looks for a shift across `threshold` that is not among the `known` ones.
    fn locate(&self, threshold: f64, known: &[Located]) -> Attempt {
        let mut assessment = assess_at(self.search, self.evidence, self.scale, threshold);
        let is_known = |culprit: Node| known.iter().any(|shift| shift.culprit == culprit);
        let culprit = match assessment.state {
            State::Found { culprit, .. } if is_known(culprit) => return Attempt::NothingNew,
            State::Found { culprit, .. } => culprit,
            State::Stuck(_) if !known.is_empty() => return Attempt::NothingNew,
            _ => return Attempt::Unfinished(assessment),
        };
        let Some(boundary) = self.at_boundary(culprit) else {
            return Attempt::Unfinished(assessment);
        };
        let whole = self.contrast(&self.on_each_side(culprit));
        let requests = self.requests_at(culprit, &boundary, &whole, &assessment);
        if !requests.is_empty() {
            assessment.wants.extend(requests);
            assessment.state = State::Open;
            return Attempt::Unfinished(assessment);
        }
        let shift = Located {
            assessment,
            culprit,
            local: self.contrast(&boundary),
            whole,
        };
        Attempt::Located(shift, boundary)
    }

    /// For a search that has run onto a slope: looks over the whole range for a single shift instead.
    fn survey(&self, mut assessment: Assessment) -> Assessment {
        let (profile, survey) = survey(&self.search.graph, self.evidence, self.scale, &assessment);
        match survey {
            Survey::Needs(requests) => {
                assessment.wants = requests;
                assessment.confirming = None;
                return assessment;
            }
            Survey::Steep(threshold) => match self.locate(threshold, &[]) {
                Attempt::Located(shift, _) => return self.name_largest(vec![shift], true),
                Attempt::Unfinished(other) if !is_on_a_slope(self.evidence, self.scale, &other, WHOLE_SCALE) => {
                    return other;
                }
                _ => {}
            },
            Survey::Gradual => {}
        }
        let numbers = profile.into_iter().map(|(node, reading)| (node, self.number(reading)));
        assessment.findings.gradual = Some(numbers.collect());
        assessment.state = State::Stuck(Trouble::Undecided);
        assessment
    }

    /// The readings at the culprit's parents and at the culprit. None if either has none.
    fn at_boundary(&self, culprit: Node) -> Option<Gap> {
        let parents = self.search.graph.parents(culprit);
        let before = self.readings(|node| parents.contains(&node));
        let after = self.readings(|node| node == culprit);
        (!before.is_empty() && !after.is_empty()).then_some(Gap { before, after })
    }

    /// The readings at all commits without the culprit, and at all with it.
    fn on_each_side(&self, culprit: Node) -> Gap {
        let has_culprit = self.search.graph.descendants(&[culprit]);
        Gap {
            before: self.readings(|node| !has_culprit[node as usize]),
            after: self.readings(|node| has_culprit[node as usize]),
        }
    }

    /// The runs that the boundary still needs. The belief overrates readings that only just pass the threshold, so
    /// the numbers themselves must show the shift.
    fn requests_at(&self, culprit: Node, boundary: &Gap, whole: &Contrast, assessment: &Assessment) -> Vec<Request> {
        let settings = &self.search.settings;
        let fewest = if settings.is_trusted() { 1 } else { FEWEST_AT_A_SHIFT };
        let is_clear = settings.is_trusted() || self.contrast(boundary).is_real();
        let needed_odds = (1.0 / (1.0 - settings.confidence)).ln();
        let request = |(node, side): (Node, Side)| {
            let (done, odds) = match side {
                Side::Old => (boundary.before.len(), -whole.log_odds(&boundary.before)),
                Side::New => (boundary.after.len(), whole.log_odds(&boundary.after)),
            };
            let is_weak = !is_clear && done < settings.patience && odds < needed_odds;
            let needs_more = (done < fewest || is_weak) && assessment.may_test(node);
            needs_more.then(|| Request::once(node).times(fewest.saturating_sub(done).max(1)))
        };
        let parent = self.search.graph.parents(culprit)[0];
        [(parent, Side::Old), (culprit, Side::New)]
            .into_iter()
            .filter_map(request)
            .collect()
    }

    /// The assessment of the largest shift, with the shift among its findings.
    fn name_largest(&self, shifts: Vec<Located>, several: bool) -> Assessment {
        let mut largest = shifts
            .into_iter()
            .max_by(|a, b| self.size(&a.local).total_cmp(&self.size(&b.local)))
            .expect("there is a shift");
        // If the number moved only here, every reading helps to measure the shift.
        let contrast = if several { &largest.local } else { &largest.whole };
        let [before, after] = contrast.levels.map(|level| self.number(level));
        let margin = contrast.margin();
        let [low, high] = [-margin, margin].map(|error| self.number(contrast.levels[1] + error) - before);
        let between_ends = self.number(1.0) - self.number(0.0);
        largest.assessment.findings.step = Some(Shift {
            before,
            after,
            interval: (low.min(high), low.max(high)),
            explains: if several { (after - before) / between_ends } else { 1.0 },
            one_of_several: several,
        });
        largest.assessment
    }
}
