//! Judging a picture by those of the two ends. One that is like neither is a question, never a guess.

use polysect_proto::{Picture, answer};
use polysect_search::Node;

use super::Bisect;
use super::facts::Facts;
use super::judge::Meaning;
use super::standing::Job;

/// In 256ths of a level: a cell may always differ by this much.
const FLOOR: u32 = 96;
/// The runs of an end that show its noise.
const REFERENCES: usize = 2;

/// How far each cell is apart, in its furthest channel. None for pictures of different sizes.
fn apart(a: &Picture, b: &Picture) -> Option<Vec<u32>> {
    let cells = |picture: &'_ Picture| picture.cells.as_chunks::<8>().0.to_vec();
    let furthest = |(a, b): ([u8; 8], [u8; 8])| {
        let level = |cell: [u8; 8], channel: usize| u16::from_le_bytes([cell[2 * channel], cell[2 * channel + 1]]);
        (0..4)
            .map(|channel| u32::from(level(a, channel).abs_diff(level(b, channel))))
            .max()
            .unwrap_or(0)
    };
    ((a.width, a.height, a.cells.len()) == (b.width, b.height, b.cells.len()))
        .then(|| cells(a).into_iter().zip(cells(b)).map(furthest).collect())
}

/// What two runs of one commit may differ by.
struct Tolerance {
    /// For each cell.
    limits: Vec<u32>,
    /// How many cells may be past their limits, where noise strikes single pixels at random.
    strays: usize,
}

impl Tolerance {
    /// From the differences of two runs.
    fn of(noise: &[u32], columns: usize) -> Self {
        let mut sorted = noise.to_vec();
        sorted.sort_unstable();
        // Most cells show the noise that is everywhere. A few may hold a clock, or the bug's own garbage.
        let everywhere = FLOOR + 3 * sorted.get(sorted.len() * 3 / 4).unwrap_or(&0);
        let near = |cell: usize| {
            let around = [-1, 0, 1].into_iter().flat_map(move |down: isize| {
                [-1, 0, 1].map(|across| cell.checked_add_signed(down * columns as isize + across))
            });
            around
                .flatten()
                .filter_map(|other| noise.get(other))
                .filter(|&&noise| noise > everywhere)
                .count()
        };
        let strays = (0..noise.len())
            .filter(|&cell| noise[cell] > everywhere && near(cell) <= 2)
            .count();
        let limits = (0..noise.len())
            .map(|cell| if near(cell) >= 2 { u32::MAX } else { everywhere })
            .collect();
        Self {
            limits,
            strays: if strays == 0 { 0 } else { 2 * strays + 6 },
        }
    }

    fn allows(&self, picture: &Picture, reference: &Picture) -> bool {
        let past = |apart: Vec<u32>| {
            apart
                .iter()
                .enumerate()
                .filter(|(cell, apart)| self.limits.get(*cell).is_none_or(|limit| *apart > limit))
                .count()
        };
        apart(picture, reference).is_some_and(|apart| past(apart) <= self.strays)
    }
}

/// An end's pictures, and their noise.
struct Reference<'a>(Vec<&'a Picture>, Tolerance);

impl<'a> Reference<'a> {
    /// With a single run there is only the other end to learn the noise from, where the two are most alike.
    fn new(own: Vec<&'a Picture>, other: &Picture) -> Self {
        let (columns, cells) = (own[0].columns as usize, own[0].cells.len() / 8);
        let tolerance = match own.get(1).and_then(|second| apart(own[0], second)) {
            Some(noise) => Tolerance::of(&noise, columns),
            None => {
                let mut sorted = apart(own[0], other).unwrap_or_default();
                sorted.sort_unstable();
                let (usual, high) = (
                    sorted.get(cells / 2).copied().unwrap_or(0),
                    sorted.last().copied().unwrap_or(0),
                );
                Tolerance {
                    limits: vec![FLOOR + (8 * usual).min(high / 2); cells],
                    strays: 0,
                }
            }
        };
        Self(own, tolerance)
    }

    fn is_like(&self, picture: &Picture) -> bool {
        self.0.iter().any(|own| self.1.allows(picture, own))
    }
}

impl Bisect {
    fn references(&self) -> usize {
        if self.spec().deterministic || !self.spec().check.is_empty() {
            1
        } else {
            REFERENCES
        }
    }

    /// The good end and the bad.
    fn picture_ends(&self) -> Option<[Node; 2]> {
        Some([
            self.range.node(
                self.spec()
                    .good
                    .first()
                    .filter(|_| !self.spec().steps().picture.is_empty())?,
            )?,
            self.bad_end(),
        ])
    }

    fn pictures_at<'a>(&'a self, facts: &Facts, node: Node) -> Vec<&'a Picture> {
        let here = facts.own().filter(|(_, tested, _)| *tested == node);
        let mut drawn: Vec<_> = here
            .filter_map(|(index, _, fact)| {
                Some((
                    fact.leftovers != 0,
                    self.ledger.steps[index].outcome.as_ref()?.picture.as_ref()?,
                ))
            })
            .collect();
        // A stale build must not set the standard, once there is a clean one.
        drawn.sort_by_key(|(incremental, _)| *incremental);
        drawn
            .into_iter()
            .map(|(_, picture)| picture)
            .take(self.references())
            .collect()
    }

    /// The runs that the ends still owe.
    pub(super) fn picture_jobs(&self, facts: &Facts) -> Vec<Job> {
        let owes = |&end: &Node| {
            let failed = facts
                .own()
                .any(|(_, tested, fact)| tested == end && matches!(fact.meaning, Meaning::Skip | Meaning::Halt(_)));
            !failed && self.pictures_at(facts, end).len() < self.references()
        };
        self.picture_ends()
            .into_iter()
            .flatten()
            .filter(owes)
            .map(|end| Job::once(end, facts.overlays.at(end)))
            .collect()
    }

    /// Gives each picture that waits its verdict, once both ends have theirs.
    pub(super) fn judge_pictures(&self, facts: &mut Facts) {
        let Some(ends) = self.picture_ends().filter(|_| self.picture_jobs(facts).is_empty()) else {
            return;
        };
        let [good, bad] = ends.map(|end| self.pictures_at(facts, end));
        let ends = good.first().zip(bad.first()).map(|(&first_good, &first_bad)| {
            [
                Reference::new(good.clone(), first_bad),
                Reference::new(bad.clone(), first_good),
            ]
        });
        let marked = facts.marks.iter().filter(|(_, kind)| **kind != answer::Kind::Skip);
        let marked: Vec<(&Picture, bool)> = marked
            .filter_map(|(&node, &kind)| Some((*self.pictures_at(facts, node).first()?, kind == answer::Kind::Bad)))
            .collect();
        for (fact, step) in facts
            .all
            .iter_mut()
            .zip(&self.ledger.steps)
            .filter(|(fact, _)| fact.meaning == Meaning::Waits)
        {
            let Some(picture) = step.outcome.as_ref().and_then(|outcome| outcome.picture.as_ref()) else {
                continue;
            };
            let like_marked = |bad: bool| {
                ends.as_ref().is_some_and(|[good, _]| {
                    marked
                        .iter()
                        .any(|(other, kind)| *kind == bad && good.1.allows(picture, other))
                })
            };
            let (meaning, like) = match (&ends, like_marked(false), like_marked(true)) {
                (Some([good, _]), ..) if good.is_like(picture) => (Meaning::Good, "the good end's"),
                (Some([_, bad]), ..) if bad.is_like(picture) => (Meaning::Bad, "the bad end's"),
                (_, true, false) => (Meaning::Good, "one that a person marked good"),
                (_, false, true) => (Meaning::Bad, "one that a person marked bad"),
                _ => (Meaning::Halt("picture-unknown"), "neither end's"),
            };
            (fact.meaning, fact.reason) = (meaning, format!("its picture is like {like}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use image::{Rgba, RgbaImage};
    use polysect_store::picture::sum_up;

    use super::*;

    #[test]
    fn noise_is_tolerated_and_a_small_change_is_not() {
        let noises: [fn(u32, u32) -> u8; 4] = [
            |_, _| 0,
            |_, _| fastrand::u8(..12),
            |_, _| if fastrand::u32(..20_000) == 0 { 150 } else { 0 },
            |x, y| if x < 40 && y < 20 { fastrand::u8(..150) } else { 0 },
        ];
        fastrand::seed(1);
        for (kind, noise) in noises.into_iter().enumerate() {
            let draw = |spot: u32| {
                let level = |x, y| if (200..200 + spot).contains(&x) && (100..100 + spot).contains(&y) { 20 } else { 100 } + noise(x, y);
                sum_up(&RgbaImage::from_fn(400, 300, |x, y| Rgba([level(x, y), 0, 0, 255])))
            };
            let [first, second, changed] = [0, 0, 24].map(draw);
            let reference = Reference::new(vec![&first, &second], &changed);
            assert!(
                (0..5).all(|_| reference.is_like(&draw(0))) && !reference.is_like(&changed),
                "noise {kind}"
            );
            assert!(kind > 0 || !reference.is_like(&draw(1)));
        }
    }
}
