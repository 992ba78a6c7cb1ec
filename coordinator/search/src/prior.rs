//! The prior: each commit's weight before any test.

use crate::node::Node;

/// Kept as running sums, so that the weight of a stretch of commits is one subtraction.
pub(crate) struct Prior(Vec<f64>);

impl Prior {
    pub fn new(weights: impl Iterator<Item = f64>) -> Self {
        let sums = weights.scan(0.0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        Self(std::iter::once(0.0).chain(sums).collect())
    }

    pub fn even(commits: usize) -> Self {
        Self::new(std::iter::repeat_n(1.0, commits))
    }

    /// Falls with age, so that halving it steps back in growing strides.
    pub fn recent(commits: usize) -> Self {
        let ages = (1..=commits).rev();
        Self::new(ages.map(|age| (age as f64 + 24.0).powf(-1.7)))
    }

    /// The weight of the commits `from..to`.
    pub fn of(&self, from: Node, to: Node) -> f64 {
        self.0[to as usize] - self.0[from as usize]
    }

    pub fn total(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    /// For each commit, and for the end of the range, the weight of all commits with lower numbers.
    pub fn sums(&self) -> &[f64] {
        &self.0
    }
}
