//! One quick pass over the history, for commits whose ancestors hold a given share of the belief.

use crate::belief::Belief;
use crate::graph::Graph;
use crate::node::Node;
use crate::partition::Segment;
use crate::prior::Prior;

/// The shares from 0 to 1 are divided into this many bands, and each band yields its best commit.
const BANDS: usize = 16;
/// The pass leaves out the lighter classes at the start and the end of the range.
const LEAST_MASS: f64 = 1e-5;
const LEAST_FIT: f64 = 1e-9;

#[derive(Clone, Copy, Default)]
pub(super) struct Splitter {
    pub node: Node,
    /// One for a commit that holds exactly the share aimed at and is sure to give a verdict; less otherwise.
    pub fit: f64,
}

/// For each band, the commit that comes nearest to holding the share `aim` of `masses`.
pub(super) fn splitters(
    graph: &Graph,
    prior: &Prior,
    belief: &Belief,
    masses: &[f64],
    aim: f64,
    chance_of_verdict: impl Fn(Node) -> f64,
) -> Vec<Splitter> {
    let Some(Stretch { from, to, below }) = Stretch::heavy(prior, belief, masses) else {
        return Vec::new();
    };
    let total = below[below.len() - 1];
    let mut bands = [Splitter::default(); BANDS];
    graph.ancestry.weigh(from, to, &below, |node, weight| {
        let share = weight / total;
        // A cast to `u8` takes fewer instructions than one to `usize`.
        let band = usize::from((share * BANDS as f64) as u8).min(BANDS - 1);
        let best = &mut bands[band];
        // This runs for every commit, so the slower look-up waits until the commit could win.
        let fit = fit(share, aim);
        if fit > best.fit && fit > LEAST_FIT {
            let fit = fit * chance_of_verdict(node);
            if fit > best.fit {
                *best = Splitter { node, fit };
            }
        }
    });
    bands.into_iter().filter(|best| best.fit > 0.0).collect()
}

/// One at `aim`, falling to zero at the shares 0 and 1.
fn fit(share: f64, aim: f64) -> f64 {
    let near = if share <= aim {
        share / aim
    } else {
        (1.0 - share) / (1.0 - aim)
    };
    near * (2.0 - near)
}

/// The commits `from..to`.
struct Stretch {
    from: Node,
    to: Node,
    /// `below[i]` is the chance that the culprit is in `from..from + i`.
    below: Vec<f64>,
}

impl Stretch {
    /// The shortest stretch that covers every class of some weight.
    fn heavy(prior: &Prior, belief: &Belief, masses: &[f64]) -> Option<Self> {
        let is_heavy = |segment: &Segment| masses[segment.class] > LEAST_MASS;
        let first = belief.segments.iter().position(is_heavy)?;
        let last = belief.segments.iter().rposition(is_heavy)?;
        let (from, to) = (belief.segments[first].from, belief.segments[last].to);
        let mut below = Vec::with_capacity((to - from) as usize + 1);
        let mut total = 0.0;
        for segment in &belief.segments[first..=last] {
            // The commits between two segments are ruled out, and add nothing.
            below.resize((segment.from - from) as usize + 1, total);
            let lift = belief.lift(masses, segment.class);
            below.extend((segment.from..segment.to).map(|node| total + lift * prior.of(segment.from, node + 1)));
            total = below[below.len() - 1];
        }
        Some(Self { from, to, below })
    }
}
