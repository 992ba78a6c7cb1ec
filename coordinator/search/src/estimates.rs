//! Figures for showing progress: where the culprit probably is, and how much work is left.

use crate::assessment::Assessment;
use crate::node::Node;

/// A commit is the lead once it is likelier than all others together.
const LEADING: f64 = 0.5;

impl Assessment {
    /// The probable culprit, if there is one. It comes with about how many more runs its proof takes, once that has
    /// begun.
    pub fn lead(&self) -> Option<(Node, Option<usize>)> {
        if let Some((node, runs)) = self.confirming {
            return Some((node, Some(runs)));
        }
        let &(node, chance) = self.ranking(1).first()?;
        (chance > LEADING).then_some((node, None))
    }

    /// The classes with the likeliest commits, as many as hold the culprit with this chance.
    fn likely_classes(&self, chance: f64) -> Vec<usize> {
        let masses = self.belief.masses();
        let any_culprit: f64 = masses[..self.belief.classes.len()].iter().sum();
        let mut missing = chance * any_culprit;
        let mut classes = Vec::new();
        for class in self.belief.by_density(&masses) {
            if missing > 0.0 {
                classes.push(class);
                missing -= masses[class];
            }
        }
        classes
    }

    /// The fewest commits that hold the culprit with this chance. A test that looks steady is assumed to be.
    pub fn candidates_left(&self, chance: f64) -> usize {
        let classes = self.likely_classes(chance).into_iter();
        let likely = classes.map(|class| self.belief.classes[class].size).sum();
        let is_noisy = self.findings.flaky.is_some() || !self.findings.thresholds.is_empty();
        if is_noisy || self.steady.is_empty() {
            likely
        } else {
            self.steady.len().min(likely)
        }
    }

    /// The likeliest commits with their chances, the likeliest first.
    pub fn ranking(&self, most: usize) -> Vec<(Node, f64)> {
        let masses = self.belief.masses();
        let mut ranked = Vec::new();
        for class in self.belief.by_density(&masses).into_iter().take(most) {
            let lift = self.belief.lift(&masses, class);
            for node in self.belief.members(class).iter().rev().take(most) {
                ranked.push((node, lift * self.prior.of(node, node + 1)));
            }
        }
        ranked.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        ranked.truncate(most);
        ranked
    }

    /// The chance that the culprit is in each of at most `parts` equal parts of the commits `from..to`.
    pub fn chances(&self, from: Node, to: Node, parts: u32) -> Vec<f64> {
        let masses = self.belief.masses();
        let parts = parts.min(to - from);
        let start_of = |part: u32| from + (u64::from(to - from) * u64::from(part) / u64::from(parts)) as Node;
        let chance_of = |part: u32| {
            let segments = self.belief.segments_in(start_of(part), start_of(part + 1));
            segments
                .map(|segment| self.belief.lift(&masses, segment.class) * self.prior.of(segment.from, segment.to))
                .sum()
        };
        (0..parts).map(chance_of).collect()
    }

    /// The half-open range that covers the fewest commits that hold the culprit with this chance.
    pub fn extent(&self, chance: f64) -> (Node, Node) {
        let likely = self.likely_classes(chance);
        let segments = self.belief.segments.iter();
        let mut segments = segments.filter(|segment| likely.contains(&segment.class));
        let Some(first) = segments.next() else {
            return (0, 0);
        };
        let last = segments.next_back().unwrap_or(first);
        (first.from, last.to)
    }

    /// About how many more runs the answer needs, one after another.
    pub fn runs_left(&self) -> f64 {
        if let Some((_, runs)) = self.confirming {
            return runs as f64;
        }
        let masses = self.belief.masses();
        let classes = self.belief.classes.iter().zip(&masses).filter(|(_, mass)| **mass > 0.0);
        let bits: f64 = classes
            .map(|(class, mass)| mass * (class.size as f64 / mass).log2())
            .sum();
        match self.findings.flaky {
            None => bits,
            Some(rates) => (bits + 2.0) / rates.bits_per_run().max(0.01),
        }
    }
}
