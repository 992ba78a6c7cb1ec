//! Whether two pictures are alike, allowing for the noise that two runs of one commit show.

use crate::outcome::Picture;

/// A cell may always differ by this much, in 256ths of a colour level.
const ALWAYS_ALLOWED: u32 = 96;

/// For each cell, the largest difference of a channel. None for pictures of different sizes.
fn differences(a: &Picture, b: &Picture) -> Option<Vec<u32>> {
    if (a.width, a.height, a.cells.len()) != (b.width, b.height, b.cells.len()) {
        return None;
    }
    let largest = |(a, b): (&[u16; 4], &[u16; 4])| {
        let channels = a.iter().zip(b).map(|(a, b)| u32::from(a.abs_diff(*b)));
        channels.max().unwrap_or(0)
    };
    Some(a.cells.iter().zip(&b.cells).map(largest).collect())
}

fn sorted(mut values: Vec<u32>) -> Vec<u32> {
    values.sort_unstable();
    values
}

/// By how much two runs of one commit may differ.
struct Tolerance {
    /// For each cell.
    limits: Vec<u32>,
    /// How many cells may be past their limits, where noise hits single pixels at random.
    strays: usize,
}

impl Tolerance {
    /// From the differences between two runs of one commit.
    fn from_noise(noise: &[u32], columns: usize) -> Self {
        // Most cells show the noise that is everywhere. A few may hold a clock, or the bug's own garbage.
        let upper_quartile = sorted(noise.to_vec()).get(noise.len() * 3 / 4).copied().unwrap_or(0);
        let usual_limit = ALWAYS_ALLOWED + 3 * upper_quartile;
        let is_noisy = |cell: usize| noise.get(cell).is_some_and(|&noise| noise > usual_limit);
        let noisy_around = |cell: usize| {
            let row = columns as isize;
            let offsets = [-row - 1, -row, -row + 1, -1, 0, 1, row - 1, row, row + 1];
            let around = offsets.into_iter().filter_map(|offset| cell.checked_add_signed(offset));
            around.filter(|&other| is_noisy(other)).count()
        };
        let cells = 0..noise.len();
        let lone = cells
            .clone()
            .filter(|&cell| is_noisy(cell) && noisy_around(cell) <= 2)
            .count();
        Self {
            limits: cells
                .map(|cell| if noisy_around(cell) >= 2 { u32::MAX } else { usual_limit })
                .collect(),
            strays: if lone == 0 { 0 } else { 2 * lone + 6 },
        }
    }

    /// With a single run, the noise is learned from the other end, where the two are most alike.
    fn from_other_end(picture: &Picture, other_end: &Picture) -> Self {
        let cells = picture.cells.len();
        let differences = sorted(differences(picture, other_end).unwrap_or_default());
        let median = differences.get(cells / 2).copied().unwrap_or(0);
        let largest = differences.last().copied().unwrap_or(0);
        Self {
            limits: vec![ALWAYS_ALLOWED + (8 * median).min(largest / 2); cells],
            strays: 0,
        }
    }
}

/// The pictures of one end, and their noise.
pub struct Reference<'a> {
    pictures: Vec<&'a Picture>,
    tolerance: Tolerance,
}

impl<'a> Reference<'a> {
    /// None unless both ends have a picture.
    pub fn new(pictures: &[&'a Picture], other_end: &[&Picture]) -> Option<Self> {
        let first = pictures.first()?;
        let other_end = other_end.first()?;
        let tolerance = match pictures.get(1).and_then(|second| differences(first, second)) {
            Some(noise) => Tolerance::from_noise(&noise, first.columns as usize),
            None => Tolerance::from_other_end(first, other_end),
        };
        Some(Self {
            pictures: pictures.to_vec(),
            tolerance,
        })
    }

    pub fn is_like(&self, picture: &Picture) -> bool {
        self.pictures.iter().any(|own| self.are_alike(picture, own))
    }

    /// Whether two other pictures differ by no more than this end's noise.
    pub fn are_alike(&self, a: &Picture, b: &Picture) -> bool {
        let Some(differences) = differences(a, b) else {
            return false;
        };
        let limits = &self.tolerance.limits;
        let is_past = |(cell, difference): &(usize, &u32)| limits.get(*cell).is_none_or(|limit| *difference > limit);
        differences.iter().enumerate().filter(is_past).count() <= self.tolerance.strays
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    type Noise = fn(&mut Rng, u32, u32) -> u16;

    /// 400 by 300 pixels in cells of 4 by 4, with a dark square of the side `spot`.
    fn draw(rng: &mut Rng, noise: Noise, spot: u32) -> Picture {
        let mut cells = vec![[0; 4]; 100 * 75];
        for (x, y) in (0..400).flat_map(|x| (0..300).map(move |y| (x, y))) {
            let in_spot = (200..200 + spot).contains(&x) && (100..100 + spot).contains(&y);
            let level = if in_spot { 20 } else { 100 } + noise(rng, x, y);
            cells[(y / 4 * 100 + x / 4) as usize][0] += level * 256 / 16;
        }
        Picture {
            width: 400,
            height: 300,
            columns: 100,
            cells,
        }
    }

    #[test]
    fn noise_is_tolerated_and_a_small_change_is_not() {
        let noises: [(&str, Noise); 4] = [
            ("none", |_, _, _| 0),
            ("grain", |rng, _, _| rng.u16(..12)),
            ("sparks", |rng, _, _| if rng.u32(..20_000) == 0 { 150 } else { 0 }),
            ("a clock", |rng, x, y| if x < 40 && y < 20 { rng.u16(..150) } else { 0 }),
        ];
        let rng = &mut Rng::with_seed(1);
        for (name, noise) in noises {
            let [first, second, changed] = [0, 0, 24].map(|spot| draw(rng, noise, spot));
            let reference = Reference::new(&[&first, &second], &[&changed]).unwrap();
            assert!((0..5).all(|_| reference.is_like(&draw(rng, noise, 0))), "{name}");
            assert!(!reference.is_like(&changed), "{name}");
            if name == "none" {
                assert!(!reference.is_like(&draw(rng, noise, 1)), "one pixel counts");
            }
        }
    }
}
