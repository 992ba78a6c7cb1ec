//! A number that rises a little at many commits. Any threshold cuts such a slope somewhere, and the commit there is
//! no more to blame than its neighbours.

use std::collections::BTreeMap;

use super::contrast::{Contrast, median};
use super::scale::Scale;
use crate::assessment::Assessment;
use crate::evidence::Evidence;
use crate::graph::Graph;
use crate::node::Node;
use crate::request::Request;
use crate::state::State;

/// A commit is worth naming if it makes this share of the difference between the ends.
const STEEP: f64 = 0.15;
/// Readings within this share of an end's are at that end's level.
const AT_AN_END: f64 = 0.1;
/// How many readings on each side of the lead are compared. Noisy numbers need the larger groups.
const GROUPS: [usize; 6] = [4, 8, 16, 32, 64, 128];
/// A commit is measured until its level is known this well, but at most so often.
const PRECISION: f64 = 0.04;
const MOST_REPEATS: usize = 8;

/// The readings at the ends.
pub(super) const WHOLE_SCALE: [f64; 2] = [0.0, 1.0];

/// Whether the readings around the likeliest commit are between these `levels`, and show no shift.
pub(super) fn is_on_a_slope(evidence: &Evidence, scale: &Scale, assessment: &Assessment, levels: [f64; 2]) -> bool {
    let [low, high] = levels;
    let (margin, steep) = (AT_AN_END * (high - low), STEEP * (high - low));
    let (State::Open, Some(&(lead, _))) = (&assessment.state, assessment.ranking(1).first()) else {
        return false;
    };
    let in_range = evidence.runs.iter().filter(|seen| seen.node < scale.ends[1]);
    let mut nearest_first: Vec<(Node, f64)> = in_range
        .filter_map(|seen| Some((seen.node, scale.read(seen)?)))
        .collect();
    nearest_first.sort_by_key(|&(node, _)| node.abs_diff(lead));
    let [before, after] = [false, true].map(|is_after| {
        let on_side = nearest_first.iter().filter(|&&(node, _)| (node >= lead) == is_after);
        on_side.map(|&(_, reading)| reading).collect::<Vec<f64>>()
    });
    let is_flat = |size: usize| {
        let contrast = Contrast::new([&before[..size], &after[..size]], Some(scale.noise));
        let slack = 2.0 * contrast.error;
        let is_between_ends = (low + margin + slack..high - margin - slack).contains(&contrast.middle());
        is_between_ends && contrast.difference().abs() + slack < steep
    };
    let measured = before.len().min(after.len());
    GROUPS.into_iter().take_while(|&size| size <= measured).any(is_flat)
}

pub(super) enum Survey {
    Needs(Vec<Request>),
    /// The number jumps across this reading, between two commits that no other can divide.
    Steep(f64),
    Gradual,
}

/// A measured commit.
struct Point {
    /// Its place among the first parents of the tip, from zero for the older end.
    place: usize,
    level: f64,
    runs: usize,
}

/// Divides the stretch with the largest rise, until it is a single commit or no rise is large. Also returns each
/// measured commit along the first parents, with its reading.
pub(super) fn survey(
    graph: &Graph,
    evidence: &Evidence,
    scale: &Scale,
    assessment: &Assessment,
) -> (Vec<(Node, f64)>, Survey) {
    let line = first_parents(graph, scale.ends[0]);
    let points = points(&line, evidence, scale);
    let profile = points.iter().map(|point| (line[point.place], point.level)).collect();

    let rise = |[from, to]: &[&Point; 2]| to.level - from.level;
    let stretches = points.iter().zip(&points[1..]).map(<[&Point; 2]>::from);
    let steepest = stretches.max_by(|a, b| rise(a).total_cmp(&rise(b)));
    let steepest @ [from, to] = steepest.expect("a scale has both ends measured");

    let repeats = ((scale.noise / PRECISION).powi(2).ceil() as usize).clamp(1, MOST_REPEATS);
    let rough = steepest
        .iter()
        .filter(|point| point.runs < repeats && assessment.may_test(line[point.place]));
    let requests: Vec<Request> = rough
        .map(|point| Request::once(line[point.place]).times(repeats - point.runs))
        .collect();
    let error = scale.noise * (2.0 / repeats as f64).sqrt();
    let survey = if !requests.is_empty() {
        Survey::Needs(requests)
    } else if rise(&steepest) < STEEP.max(3.0 * error) {
        Survey::Gradual
    } else {
        let open = (from.place + 1..to.place).filter(|&place| assessment.may_test(line[place]));
        match open.min_by_key(|place| (2 * place).abs_diff(from.place + to.place)) {
            Some(middle) => Survey::Needs(vec![Request::once(line[middle])]),
            None => Survey::Steep((from.level + to.level) / 2.0),
        }
    };
    (profile, survey)
}

/// From the older end to the tip.
fn first_parents(graph: &Graph, older_end: Node) -> Vec<Node> {
    let back = std::iter::successors(Some(graph.tip()), |&node| graph.parents(node).first().copied());
    let mut line: Vec<Node> = back.filter(|&node| node <= graph.tip() && node != older_end).collect();
    line.push(older_end);
    line.reverse();
    line
}

fn points(line: &[Node], evidence: &Evidence, scale: &Scale) -> Vec<Point> {
    let mut readings = BTreeMap::<Node, Vec<f64>>::new();
    for seen in &evidence.runs {
        if let Some(reading) = scale.read(seen) {
            readings.entry(seen.node).or_default().push(reading);
        }
    }
    let point = |(place, node): (usize, &Node)| {
        let readings = readings.get(node)?;
        Some(Point {
            place,
            level: median(readings),
            runs: readings.len(),
        })
    };
    line.iter().enumerate().filter_map(point).collect()
}
