//! Groups the commits into classes that no test so far tells apart.

use std::collections::HashMap;

use crate::node::Node;
use crate::prior::Prior;
use crate::spans::Spans;
use crate::tally::Tally;

/// A tested commit: what it contains, and what was seen there.
#[derive(Clone)]
pub(crate) struct Site {
    pub contains: Spans,
    pub tally: Tally,
}

/// The commits `from..to`, which are all in one class.
pub(crate) struct Segment {
    pub from: Node,
    pub to: Node,
    pub class: usize,
}

/// Commits that the same sites contain.
pub(crate) struct Class {
    /// The first of them.
    pub member: Node,
    pub last: Node,
    pub size: usize,
    pub prior: f64,
    /// What was seen at the sites that contain them.
    pub seen: Tally,
}

/// Sweeps over the commits in `possible`, from one edge of a site's ancestry to the next.
pub(crate) fn partition(prior: &Prior, possible: &Spans, sites: &[Site]) -> (Vec<Segment>, Vec<Class>) {
    let (mut segments, mut classes) = (Vec::new(), Vec::<Class>::new());
    let mut class_of = HashMap::<Bits, usize>::new();
    // The sets that hold the commits at the sweep's position: one bit for each site, and one for `possible`.
    let mut within = Bits::new(sites.len() + 1);
    let possible_bit = sites.len();
    let (mut from, mut seen) = (0, Tally::default());
    for (to, set) in edges(sites.iter().map(|site| &site.contains).chain([possible])) {
        if from < to && within.has(possible_bit) {
            let class = *class_of.entry(within.clone()).or_insert(classes.len());
            if class == classes.len() {
                classes.push(Class {
                    member: from,
                    last: from,
                    size: 0,
                    prior: 0.0,
                    seen,
                });
            }
            classes[class].last = to - 1;
            classes[class].size += (to - from) as usize;
            classes[class].prior += prior.of(from, to);
            segments.push(Segment { from, to, class });
        }
        from = to;
        within.flip(set);
        if let Some(site) = sites.get(set) {
            seen = if within.has(set) {
                seen + site.tally
            } else {
                seen - site.tally
            };
        }
    }
    (segments, classes)
}

/// Each place where one of the sets starts or ends, in order, with the index of that set.
fn edges<'a>(sets: impl Iterator<Item = &'a Spans>) -> Vec<(Node, usize)> {
    let mut edges = Vec::new();
    for (set, spans) in sets.enumerate() {
        for &(from, to) in &spans.0 {
            edges.extend([(from, set), (to, set)]);
        }
    }
    edges.sort_unstable();
    edges
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Bits(Vec<u64>);

impl Bits {
    fn new(bits: usize) -> Self {
        Self(vec![0; bits.div_ceil(64)])
    }

    fn has(&self, bit: usize) -> bool {
        self.0[bit / 64] >> (bit % 64) & 1 == 1
    }

    fn flip(&mut self, bit: usize) {
        self.0[bit / 64] ^= 1 << (bit % 64);
    }
}
