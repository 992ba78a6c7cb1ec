//! The paired Wilcoxon signed-rank test. It is exact, also with ties, which scores of 0 and 1 are full of.

#[derive(Debug, PartialEq, serde::Serialize)]
pub struct Wilcoxon {
    /// The pairs in which the second is higher, and lower. Equal pairs are left out.
    pub better: usize,
    pub worse: usize,
    /// The smaller of the two sums of ranks.
    pub statistic: f64,
    /// Two-sided.
    pub p: f64,
}

pub fn test(pairs: impl IntoIterator<Item = (f64, f64)>) -> Wilcoxon {
    // Rounding keeps equal differences of fractions equal.
    let difference = |(first, second): (f64, f64)| ((second - first) * 1e9).round() as i64;
    let mut differences: Vec<i64> = pairs.into_iter().map(difference).collect();
    differences.retain(|&difference| difference != 0);
    differences.sort_by_key(|difference| difference.abs());

    let ranks = doubled_ranks(&differences);
    let ranked = ranks.iter().zip(&differences);
    let better: Vec<usize> = ranked
        .filter(|(_, difference)| **difference > 0)
        .map(|(rank, _)| *rank)
        .collect();
    let sum_of_better: usize = better.iter().sum();
    let sum_of_worse = ranks.iter().sum::<usize>() - sum_of_better;
    let smaller_sum = sum_of_better.min(sum_of_worse);
    Wilcoxon {
        better: better.len(),
        worse: ranks.len() - better.len(),
        statistic: smaller_sum as f64 / 2.0,
        p: (2.0 * chance_of_at_most(smaller_sum, &ranks)).min(1.0),
    }
}

/// Tied differences share their mean rank. Doubling makes that a whole number.
fn doubled_ranks(sorted: &[i64]) -> Vec<usize> {
    let mut ranks = Vec::new();
    for tie in sorted.chunk_by(|a, b| a.abs() == b.abs()) {
        let (first, last) = (ranks.len() + 1, ranks.len() + tie.len());
        ranks.resize(last, first + last);
    }
    ranks
}

/// The chance that the ranks sum to at most `limit`, if a coin decides for each whether it counts.
fn chance_of_at_most(limit: usize, ranks: &[usize]) -> f64 {
    let mut chances = vec![0.0; limit + 1];
    chances[0] = 1.0;
    for &rank in ranks {
        for sum in (0..=limit).rev() {
            let with_it = sum.checked_sub(rank).map_or(0.0, |rest| chances[rest]);
            chances[sum] = (chances[sum] + with_it) / 2.0;
        }
    }
    chances.iter().sum()
}

#[test]
fn it_agrees_with_counting_every_choice_of_signs() {
    let of = |differences: &[f64]| test(differences.iter().map(|&difference| (0.1, 0.1 + difference)));
    assert_eq!(
        of(&[0.0, 0.0]),
        Wilcoxon {
            better: 0,
            worse: 0,
            statistic: 0.0,
            p: 1.0
        }
    );
    assert_eq!(of(&[1.0; 6]).p, 2.0 / 64.0);
    // The ranks are 1, 2.5, 2.5, 4, 5 and 6. Six choices sum to at most 3.5: none, 1, either 2.5, and 1 with either.
    assert_eq!(
        of(&[-0.1, 0.2, -0.2, 0.3, 0.4, 0.0, 0.5]),
        Wilcoxon {
            better: 4,
            worse: 2,
            statistic: 3.5,
            p: 2.0 * 6.0 / 64.0
        }
    );
}
