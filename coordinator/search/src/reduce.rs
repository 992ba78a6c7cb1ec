//! The smallest part of a fix that makes a commit testable, by delta debugging.

/// After this many trials the smallest part so far will do.
const MOST_TRIALS: usize = 24;

#[derive(Debug, PartialEq, Eq)]
pub enum Reduction {
    /// Try these parts.
    Try(Vec<usize>),
    Smallest(Vec<usize>),
}

/// The whole of `0..parts` is known to work. `likely` is tried first. `works` gives the result of
/// a trial, or None if it has not been made.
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
        for subset in subsets(&kept, pieces) {
            trials += 1;
            match works(&subset.parts) {
                None if trials > MOST_TRIALS => break 'shrink,
                None => return Reduction::Try(subset.parts),
                Some(true) => {
                    (kept, pieces) = (subset.parts, subset.next_pieces);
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

struct Subset {
    parts: Vec<usize>,
    /// How many pieces to cut it into, if it works.
    next_pieces: usize,
}

/// Cuts `kept` into pieces, and lists each piece alone, then everything but each piece.
fn subsets(kept: &[usize], pieces: usize) -> Vec<Subset> {
    let chunks = kept.chunks(kept.len().div_ceil(pieces));
    let alone = |chunk: &[usize]| Subset {
        parts: chunk.to_vec(),
        next_pieces: 2,
    };
    let without = |chunk: &[usize]| Subset {
        parts: kept.iter().filter(|part| !chunk.contains(part)).copied().collect(),
        next_pieces: (pieces - 1).max(2),
    };
    let mut subsets: Vec<Subset> = chunks.clone().map(alone).collect();
    // With two pieces, each is the other's complement.
    if chunks.len() > 2 {
        subsets.extend(chunks.map(without));
    }
    subsets
}
