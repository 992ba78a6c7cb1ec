//! Bisecting a number.
//!
//! Each worker measures both ends, which puts its numbers on a common scale: 0 at the older end, 1 at the
//! newer. A number is then read as old or new by a threshold, so an outlier is just one wrong result, and the
//! belief learns how often readings are wrong. If the step that this finds leaves room for a larger one, the
//! threshold moves there.

use std::collections::BTreeMap;

use crate::{
    Assessment, Evidence, Judge, Node, Observation, Request, Role, Search, Seen, Side, State, Trouble, WorkerId,
};

/// The most steps that are looked for. A number that drifts has no end of them.
const MOST_STEPS: usize = 8;

/// How the number moved at the culprit, in its own unit, on the worker that measured most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shift {
    pub before: f64,
    pub after: f64,
    /// A 95% interval for `after - before`.
    pub interval: (f64, f64),
    /// The step's share of the difference between the ends.
    pub explains: f64,
    /// Whether the number moved elsewhere too.
    pub one_of_several: bool,
}

/// The difference of two groups of numbers, with outliers pulled in.
struct Contrast {
    levels: [f64; 2],
    /// The variance of one number.
    variance: f64,
    error: f64,
    freedom: f64,
}

impl Contrast {
    /// `noise` stands in for the spread of groups too small to show their own.
    fn new(groups: [&[f64]; 2], noise: Option<f64>) -> Self {
        let centres = groups.map(median);
        let offsets: Vec<f64> = (0..2)
            .flat_map(|i| groups[i].iter().map(move |x| (x - centres[i]).abs()))
            .collect();
        let moved: Vec<f64> = offsets.iter().copied().filter(|offset| *offset > 0.0).collect();
        let reach = 4.0 * noise.map_or(median(&moved), |noise| noise.max(median(&offsets)));
        let (mut levels, mut squares) = ([0.0; 2], 0.0);
        for i in 0..2 {
            let pulled: Vec<f64> = groups[i]
                .iter()
                .map(|x| (x - centres[i]).clamp(-reach, reach))
                .collect();
            let mean = pulled.iter().sum::<f64>() / pulled.len().max(1) as f64;
            levels[i] = centres[i] + mean;
            squares += pulled.iter().map(|x| (x - mean).powi(2)).sum::<f64>();
        }
        let sizes = groups.map(|group| group.len().max(1) as f64);
        let (borrowed, weight) = noise.map_or((0.0, 0.0), |noise| (4.0 * noise * noise, 4.0));
        let freedom = (sizes[0] + sizes[1] - 2.0 + weight).max(1.0);
        let variance = (squares + borrowed) / freedom;
        Self {
            levels,
            variance,
            error: (variance * (1.0 / sizes[0] + 1.0 / sizes[1])).sqrt(),
            freedom,
        }
    }

    /// The log odds that these numbers belong to the second group. An outlier is pulled in.
    fn log_odds(&self, numbers: &[f64]) -> f64 {
        let (middle, reach) = (
            (self.levels[0] + self.levels[1]) / 2.0,
            self.difference().abs() / 2.0 + self.variance.sqrt(),
        );
        let offsets = numbers.iter().map(|number| (number - middle).clamp(-reach, reach));
        offsets.sum::<f64>() * self.difference() / self.variance.max(1e-18)
    }

    fn difference(&self) -> f64 {
        self.levels[1] - self.levels[0]
    }

    /// Strict enough to be asked again after every run.
    fn is_real(&self) -> bool {
        self.difference().abs() > (3.0 + 8.0 / self.freedom) * self.error + 1e-12
    }

    /// Half of a 95% interval, by the usual series for Student's t.
    fn margin(&self) -> f64 {
        (1.96 + 2.37 / self.freedom + 2.82 / self.freedom.powi(2)) * self.error
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get(sorted.len() / 2)
        .map_or(0.0, |upper| (upper + sorted[(sorted.len() - 1) / 2]) / 2.0)
}

/// Puts every worker's numbers on one scale.
struct Scale {
    /// A slower worker multiplies times, so positive numbers are compared by ratio.
    logarithmic: bool,
    /// What each worker that has measured both ends would read halfway between them.
    middles: BTreeMap<WorkerId, f64>,
    span: f64,
    /// The spread of one run, on this scale.
    noise: f64,
}

impl Scale {
    fn read(&self, run: &Observation) -> Option<f64> {
        let Seen::Number(number) = run.seen else { return None };
        let number = if self.logarithmic { number.ln() } else { number };
        Some(0.5 + (number - self.middles.get(&run.worker)?) / self.span)
    }

    fn readings(&self, runs: &[Observation], keep: impl Fn(Node) -> bool) -> Vec<f64> {
        runs.iter()
            .filter(|run| keep(run.node))
            .filter_map(|run| self.read(run))
            .collect()
    }

    fn number(&self, worker: WorkerId, reading: f64) -> f64 {
        let number = self.middles[&worker] + (reading - 0.5) * self.span;
        if self.logarithmic { number.exp() } else { number }
    }
}

impl Search {
    pub(crate) fn assess_numbers(&self, evidence: &Evidence) -> Assessment {
        let older = self.graph.ends().find(|end| end.1 == Role::End).map_or(0, |end| end.0);
        let ends = [older, self.graph.tip()];
        let (scale, wants) = self.calibrate(evidence, ends);
        let mut now = match &scale {
            Some(scale) => self.lasting_step(evidence, scale, ends),
            None => {
                let mut now = self.assess_at(evidence, None, 0.5);
                if matches!(now.state, State::Open) && wants.is_empty() {
                    now.state = State::Stuck(Trouble::EndsAlike);
                }
                now.wants.retain(|want| want.clean);
                now
            }
        };
        if now.state == State::Open {
            // A worker takes other runs only once it has measured the ends.
            let ready = |worker: &&WorkerId| scale.as_ref().is_some_and(|scale| scale.middles.contains_key(worker));
            now.findings
                .doubted
                .extend(evidence.workers.iter().filter(|worker| !ready(worker)));
            now.wants.splice(0..0, wants);
        }
        now
    }

    /// The scale, once the ends are seen to differ, and the runs that it needs.
    fn calibrate(&self, evidence: &Evidence, ends: [Node; 2]) -> (Option<Scale>, Vec<Request>) {
        let numbers = || {
            evidence.runs.iter().filter_map(|run| {
                if let Seen::Number(x) = run.seen {
                    Some((run, x))
                } else {
                    None
                }
            })
        };
        let logarithmic = numbers().all(|(_, number)| number > 0.0);
        let mut workers: BTreeMap<WorkerId, [Vec<f64>; 2]> = evidence
            .workers
            .iter()
            .map(|&worker| (worker, Default::default()))
            .collect();
        for (run, number) in numbers() {
            if let Some(end) = ends.iter().position(|&end| end == run.node) {
                workers.entry(run.worker).or_default()[end].push(if logarithmic { number.ln() } else { number });
            }
        }
        let trusted = self.settings.judge == Judge::Trusted;
        let fewest = if trusted { 1 } else { 3 };
        let (mut middles, mut pooled) = (BTreeMap::new(), [Vec::new(), Vec::new()]);
        for (&worker, at) in workers
            .iter()
            .filter(|(_, at)| at.iter().all(|numbers| numbers.len() >= fewest))
        {
            let levels = Contrast::new([&at[0], &at[1]], None).levels;
            let middle = (levels[0] + levels[1]) / 2.0;
            middles.insert(worker, middle);
            (0..2).for_each(|end| pooled[end].extend(at[end].iter().map(|number| number - middle)));
        }
        let contrast = Contrast::new([&pooled[0], &pooled[1]], None);
        let sizes = pooled.map(|numbers| numbers.len());
        let given_up = !middles.is_empty() && (trusted || sizes[0].min(sizes[1]) >= self.settings.patience);
        let differ = !middles.is_empty() && contrast.is_real();

        let mut wants = Vec::new();
        for (&worker, at) in workers
            .iter()
            .filter(|(worker, _)| evidence.workers.contains(worker) && (differ || !given_up))
        {
            // Ends are measured in turn, so that a drift of the machine does not pass for a difference.
            let goal = if differ || !middles.contains_key(&worker) {
                fewest
            } else {
                at[0].len().min(at[1].len()) + 2
            };
            let mut short: Vec<usize> = [1, 0].into_iter().filter(|&end| at[end].len() < goal).collect();
            short.sort_by_key(|&end| at[end].len());
            wants.extend(short.into_iter().map(|end| Request {
                node: ends[end],
                clean: false,
                on: vec![worker],
                times: goal - at[end].len(),
            }));
        }
        if !differ && !given_up && wants.is_empty() {
            wants.push(Request::once(ends[1]));
        }
        let span = contrast.difference();
        let noise = contrast.error / (1.0 / sizes[0] as f64 + 1.0 / sizes[1] as f64).sqrt() / span.abs();
        (
            differ.then_some(Scale {
                logarithmic,
                middles,
                span,
                noise,
            }),
            wants,
        )
    }

    fn assess_at(&self, evidence: &Evidence, scale: Option<&Scale>, threshold: f64) -> Assessment {
        let side = |run: &Observation| {
            Some(if scale?.read(run)? > threshold {
                Side::New
            } else {
                Side::Old
            })
        };
        let read = |run: &Observation| match run.seen {
            Seen::Number(_) => Some(Observation {
                seen: Seen::Side(side(run)?),
                ..*run
            }),
            _ => Some(*run),
        };
        let mut now = self.assess_sides(&Evidence {
            runs: evidence.runs.iter().filter_map(read).collect(),
            ..evidence.clone()
        });
        now.findings.flaky = None;
        if let Some(scale) = scale {
            let cut = |&worker: &WorkerId| (worker, (scale.number(worker, threshold), scale.span > 0.0));
            now.findings.cuts = scale.middles.keys().map(cut).collect();
        }
        now
    }

    /// A step far larger than the ends' difference was later undone, at least in part. If the number came all the way
    /// back, the step that lasts is another one, which is found by going round the commits in between.
    fn lasting_step(&self, evidence: &Evidence, scale: &Scale, ends: [Node; 2]) -> Assessment {
        let now = self.largest_step(evidence, scale, ends);
        if now.findings.step.is_none_or(|step| step.explains < 1.5) {
            return now;
        }
        let overshoots = |run: &Observation| {
            !ends.contains(&run.node)
                && scale
                    .read(run)
                    .is_some_and(|reading| reading > 1.25 + 2.0 * scale.noise)
        };
        let masked = |run: &Observation| {
            if overshoots(run) {
                Observation {
                    seen: Seen::Skip { error: 0 },
                    leftovers: 0,
                    ..*run
                }
            } else {
                *run
            }
        };
        let mut other = self.largest_step(
            &Evidence {
                runs: evidence.runs.iter().map(masked).collect(),
                ..evidence.clone()
            },
            scale,
            ends,
        );
        match (&other.state, &now.state) {
            (State::Open, _) if other.hidden.is_none() => other,
            (State::Found { culprit: lasting, .. }, &State::Found { culprit, .. }) if *lasting != culprit => {
                other.findings.other_cause.push(culprit);
                other
            }
            _ => now,
        }
    }

    fn largest_step(&self, evidence: &Evidence, scale: &Scale, ends: [Node; 2]) -> Assessment {
        let runs = &evidence.runs;
        let contrast = |from: &[f64], to: &[f64]| Contrast::new([from, to], Some(scale.noise));
        let fewest = if self.settings.judge == Judge::Trusted { 1 } else { 4 };
        let busiest = scale
            .middles
            .keys()
            .max_by_key(|&&worker| runs.iter().filter(|run| run.worker == worker).count());
        let number = |reading: f64| scale.number(*busiest.expect("a scale has a worker"), reading);
        // Steps are compared in the number's own unit, not by ratio.
        let size =
            |step: &Contrast, more: f64| (number(step.levels[1] + more) - number(step.levels[0])) * scale.span.signum();
        // Stretches of the scale that no step found so far accounts for, by the readings at their edges.
        let mut gaps = vec![ends.map(|end| scale.readings(runs, |node| node == end))];
        let mut steps: Vec<(Assessment, Contrast, Node, Contrast)> = Vec::new();
        let mut several = false;
        while steps.len() < MOST_STEPS {
            gaps.sort_by(|a, b| size(&contrast(&a[0], &a[1]), 0.0).total_cmp(&size(&contrast(&b[0], &b[1]), 0.0)));
            let Some([low, high]) = gaps.pop() else { break };
            let gap = contrast(&low, &high);
            // A gap may hide a step larger than itself, where the number has also moved back.
            if steps
                .iter()
                .any(|(_, step, ..)| size(step, 0.0) > 1.5 * size(&gap, gap.error))
            {
                break;
            }
            let mut now = self.assess_at(evidence, Some(scale), (gap.levels[0] + gap.levels[1]) / 2.0);
            let culprit = match now.state {
                State::Found { culprit, .. } if steps.iter().any(|step| step.2 == culprit) => continue,
                State::Found { culprit, .. } => culprit,
                State::Stuck(_) if !steps.is_empty() => continue,
                _ => return now,
            };
            let parents = self.graph.parents(culprit);
            let before = scale.readings(runs, |node| parents.contains(&node));
            let after = scale.readings(runs, |node| node == culprit);
            if before.is_empty() || after.is_empty() {
                return now;
            }
            // Readings that fall just on the right side of the threshold count for less than the belief thinks.
            let guilty = self.graph.descendants(&[culprit]);
            let sides = [false, true].map(|side| scale.readings(runs, |node| guilty[node as usize] == side));
            let (whole, plain) = (
                contrast(&sides[0], &sides[1]),
                fewest == 1 || contrast(&before, &after).is_real(),
            );
            let needed = (1.0 / (1.0 - self.settings.confidence)).ln();
            for (node, readings, sign) in [(parents[0], &before, -1.0), (culprit, &after, 1.0)] {
                let done = readings.len();
                let weak = !plain && done < self.settings.patience && sign * whole.log_odds(readings) < needed;
                if (done < fewest || weak) && !now.marked.contains(node) && !now.testable.closed.contains(node) {
                    now.wants.push(Request {
                        times: fewest.saturating_sub(done).max(1),
                        ..Request::once(node)
                    });
                    now.state = State::Open;
                }
            }
            if now.state == State::Open {
                return now;
            }
            steps.push((now, contrast(&before, &after), culprit, whole));
            for rest in [[low, before], [after, high]] {
                let moved = contrast(&rest[0], &rest[1]);
                several |= moved.is_real();
                if moved.is_real() && moved.difference() > 0.0 {
                    gaps.push(rest);
                }
            }
        }
        let (mut now, local, _, whole) = steps
            .into_iter()
            .max_by(|a, b| size(&a.1, 0.0).total_cmp(&size(&b.1, 0.0)))
            .expect("the first gap yields a step");
        let step = if several { local } else { whole };
        let [before, after] = step.levels.map(number);
        let bounds = [-1.0, 1.0].map(|sign| number(step.levels[1] + sign * step.margin()) - before);
        now.findings.step = Some(Shift {
            before,
            after,
            interval: (bounds[0].min(bounds[1]), bounds[0].max(bounds[1])),
            explains: if several {
                (after - before) / (number(1.0) - number(0.0))
            } else {
                1.0
            },
            one_of_several: several,
        });
        now
    }
}
