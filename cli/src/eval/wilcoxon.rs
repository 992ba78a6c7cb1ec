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
    let differences = pairs
        .into_iter()
        .map(|(first, second)| ((second - first) * 1e9).round() as i64);
    let mut differences: Vec<i64> = differences.filter(|&difference| difference != 0).collect();
    differences.sort_by_key(|difference| difference.abs());
    // Ranks are doubled, so that the mean rank of a tie is whole.
    let (mut ranks, mut sums) = (Vec::new(), [0, 0]);
    for tie in differences.chunk_by(|a, b| a.abs() == b.abs()) {
        let rank = 2 * ranks.len() + tie.len() + 1;
        tie.iter()
            .for_each(|&difference| sums[usize::from(difference > 0)] += rank);
        ranks.extend(vec![rank; tie.len()]);
    }
    // The chance of each sum up to the one seen, if every sign were a toss of a coin.
    let smaller = sums[0].min(sums[1]);
    let mut chances = vec![0.0; smaller + 1];
    chances[0] = 1.0;
    for rank in ranks {
        for sum in (0..=smaller).rev() {
            chances[sum] = (chances[sum] + sum.checked_sub(rank).map_or(0.0, |rest| chances[rest])) / 2.0;
        }
    }
    let better = differences.iter().filter(|&&difference| difference > 0).count();
    let p = (2.0 * chances.iter().sum::<f64>()).min(1.0);
    Wilcoxon {
        better,
        worse: differences.len() - better,
        statistic: smaller as f64 / 2.0,
        p,
    }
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
