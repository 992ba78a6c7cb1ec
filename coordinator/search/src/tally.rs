//! Counts of how often each side was seen.

use std::collections::BTreeMap;
use std::ops::{Add, Sub};

use crate::evidence::{Observation, Side};
use crate::node::Node;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub old: usize,
    pub new: usize,
}

impl Tally {
    pub fn of_sides(sides: impl IntoIterator<Item = Side>) -> Self {
        let mut tally = Self::default();
        sides.into_iter().for_each(|side| tally.record(side));
        tally
    }

    pub fn of<'a>(observations: impl IntoIterator<Item = &'a Observation>) -> Self {
        Self::of_sides(observations.into_iter().filter_map(Observation::side))
    }

    /// One tally for each key that has shown a side.
    pub fn by<'a, K: Ord>(
        observations: impl IntoIterator<Item = &'a Observation>,
        key: impl Fn(&Observation) -> K,
    ) -> BTreeMap<K, Self> {
        let mut tallies = BTreeMap::<K, Self>::new();
        for seen in observations {
            if let Some(side) = seen.side() {
                tallies.entry(key(seen)).or_default().record(side);
            }
        }
        tallies
    }

    pub fn record(&mut self, side: Side) {
        match side {
            Side::Old => self.old += 1,
            Side::New => self.new += 1,
        }
    }

    pub fn count(self, side: Side) -> usize {
        if side == Side::Old { self.old } else { self.new }
    }

    pub fn has(self, side: Side) -> bool {
        self.count(side) > 0
    }

    pub fn total(self) -> usize {
        self.old + self.new
    }

    pub fn is_mixed(self) -> bool {
        self.old > 0 && self.new > 0
    }

    /// The side seen, if there was just one.
    pub fn only(self) -> Option<Side> {
        [Side::Old, Side::New]
            .into_iter()
            .find(|&side| self.has(side) && !self.is_mixed())
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            old: self.old + other.old,
            new: self.new + other.new,
        }
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            old: self.old - other.old,
            new: self.new - other.new,
        }
    }
}

pub(crate) fn any_mixed<K>(tallies: &BTreeMap<K, Tally>) -> bool {
    tallies.values().any(|tally| tally.is_mixed())
}

/// The commits whose tally passes `keep`.
pub(crate) fn commits_where(tallies: &BTreeMap<Node, Tally>, keep: impl Fn(Tally) -> bool) -> Vec<Node> {
    let kept = tallies.iter().filter(|(_, tally)| keep(**tally));
    kept.map(|(node, _)| *node).collect()
}
