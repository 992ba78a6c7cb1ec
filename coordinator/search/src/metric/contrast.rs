//! Compares two groups of numbers, with outliers pulled in.

/// A number is pulled in if it is further from its group's median than this many typical offsets.
const REACH: f64 = 4.0;
/// A spread that is known from elsewhere counts as much as this many numbers.
const KNOWN_NOISE_WEIGHT: f64 = 4.0;

pub(super) struct Contrast {
    /// The mean of each group.
    pub levels: [f64; 2],
    /// The variance of one number.
    variance: f64,
    /// The standard error of the difference.
    pub error: f64,
    /// The degrees of freedom of the variance.
    freedom: f64,
}

impl Contrast {
    /// `noise` stands in for the spread of groups too small to show their own.
    pub fn new(groups: [&[f64]; 2], noise: Option<f64>) -> Self {
        let centres = groups.map(median);
        let reach = REACH * typical_offset(groups, centres, noise);
        let (mut levels, mut squares) = (centres, 0.0);
        for (group, level) in groups.into_iter().zip(&mut levels) {
            let offsets: Vec<f64> = group.iter().map(|x| (x - *level).clamp(-reach, reach)).collect();
            let mean = offsets.iter().sum::<f64>() / offsets.len().max(1) as f64;
            squares += offsets.iter().map(|x| (x - mean).powi(2)).sum::<f64>();
            *level += mean;
        }

        let [n, m] = groups.map(|group| group.len().max(1) as f64);
        let mut freedom = n + m - 2.0;
        if let Some(noise) = noise {
            squares += KNOWN_NOISE_WEIGHT * noise * noise;
            freedom += KNOWN_NOISE_WEIGHT;
        }
        let freedom = freedom.max(1.0);
        let variance = squares / freedom;
        Self {
            levels,
            variance,
            error: (variance * (1.0 / n + 1.0 / m)).sqrt(),
            freedom,
        }
    }

    pub fn difference(&self) -> f64 {
        self.levels[1] - self.levels[0]
    }

    pub fn middle(&self) -> f64 {
        (self.levels[0] + self.levels[1]) / 2.0
    }

    /// The log odds that these numbers belong to the second group. An outlier is pulled in.
    pub fn log_odds(&self, numbers: &[f64]) -> f64 {
        let middle = self.middle();
        let reach = self.difference().abs() / 2.0 + self.variance.sqrt();
        let offsets = numbers.iter().map(|number| (number - middle).clamp(-reach, reach));
        offsets.sum::<f64>() * self.difference() / self.variance.max(1e-18)
    }

    /// Whether the groups differ by more than noise. The test is strict because it is made after every run.
    pub fn is_real(&self) -> bool {
        let standard_errors = 3.0 + 8.0 / self.freedom;
        self.difference().abs() > standard_errors * self.error + 1e-12
    }

    /// Half of a 95% interval, by the usual series for Student's t.
    pub fn margin(&self) -> f64 {
        (1.96 + 2.37 / self.freedom + 2.82 / self.freedom.powi(2)) * self.error
    }
}

/// How far a number usually lies from the centre of its group.
fn typical_offset(groups: [&[f64]; 2], centres: [f64; 2], noise: Option<f64>) -> f64 {
    let mut offsets = Vec::new();
    for (group, centre) in groups.into_iter().zip(centres) {
        offsets.extend(group.iter().map(|x| (x - centre).abs()));
    }
    if let Some(noise) = noise {
        return noise.max(median(&offsets));
    }
    // In small groups many numbers are the median itself, which would make the spread look like zero.
    offsets.retain(|&offset| offset > 0.0);
    median(&offsets)
}

/// Zero if there are no values.
pub(super) fn median(values: &[f64]) -> f64 {
    if values.is_empty() {
        return 0.0;
    }
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (lower, upper) = (sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2]);
    (lower + upper) / 2.0
}
