//! The smallest part of a fix that makes a commit testable, by delta debugging.

/// After this many trials the smallest part so far will do.
const MOST_TRIALS: usize = 24;

#[derive(Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Try these parts.
    Try(Vec<usize>),
    Smallest(Vec<usize>),
}

/// The whole of `0..parts` is known to work. `likely` is tried first. `works` gives the trials made so far.
pub fn reduce(parts: usize, likely: &[usize], works: impl Fn(&[usize]) -> Option<bool>) -> Reduction {
    let mut kept: Vec<usize> = (0..parts).collect();
    if !likely.is_empty() && likely.len() < parts {
        match works(likely) {
            None => return Reduction::Try(likely.to_vec()),
            Some(true) => kept = likely.to_vec(),
            Some(false) => {}
        }
    }
    let (mut pieces, mut trials) = (2, 0);
    'shrink: while kept.len() > 1 {
        let chunks: Vec<&[usize]> = kept.chunks(kept.len().div_ceil(pieces)).collect();
        let alone = chunks.iter().map(|chunk| (chunk.to_vec(), 2));
        let without = |chunk: &&[usize]| {
            (
                kept.iter().filter(|part| !chunk.contains(part)).copied().collect(),
                pieces - 1,
            )
        };
        let subsets: Vec<(Vec<usize>, usize)> = alone
            .chain(chunks.iter().filter(|_| chunks.len() > 2).map(without))
            .collect();
        for (subset, next_pieces) in subsets {
            trials += 1;
            match works(&subset) {
                None if trials > MOST_TRIALS => break 'shrink,
                None => return Reduction::Try(subset),
                Some(true) => {
                    (kept, pieces) = (subset, next_pieces.max(2));
                    continue 'shrink;
                }
                Some(false) => {}
            }
        }
        if pieces >= kept.len() {
            break;
        }
        pieces = (2 * pieces).min(kept.len());
    }
    Reduction::Smallest(kept)
}
