//! Ordinary ways to a wrong culprit. Each trial draws its size, its rates and its places at random.

use fastrand::Rng;
use polysect_engine::{Halt, Outcome, Phase};
use polysect_search::Node;

use super::history::line;
use super::world::{End, World, fails_if, measures, normal, planted};

#[derive(Debug, Default, PartialEq)]
pub struct Score {
    pub right: usize,
    pub wrong: usize,
    pub unanswered: usize,
    pub runs: usize,
}

impl Score {
    /// With no `culprit`, the right answer is that the change is gradual.
    pub fn add(&mut self, culprit: Option<Node>, end: &End) {
        let is_gradual = matches!(end.halt, Some(Halt::Gradual(_)));
        match end.culprit {
            None if !is_gradual => self.unanswered += 1,
            named if named == culprit => self.right += 1,
            _ => self.wrong += 1,
        }
        self.runs += end.runs;
    }
}

/// Runs one trial, and returns the true culprit with the bisect's end.
pub type Situation = fn(&mut Rng) -> (Option<Node>, End);

pub fn score(situation: Situation, trials: usize, seed: u64) -> Score {
    let mut rng = Rng::with_seed(seed);
    let mut score = Score::default();
    for _ in 0..trials {
        let (culprit, end) = situation(&mut rng);
        score.add(culprit, &end);
    }
    score
}

pub fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

/// Each doubling is as likely as the next.
pub fn size(rng: &mut Rng, least: u32, most: u32) -> u32 {
    between(rng, f64::from(least).ln(), f64::from(most + 1).ln()).exp() as u32
}

/// The size of a straight history, and its culprit.
fn range(rng: &mut Rng) -> (u32, Node) {
    let commits = size(rng, 16, 1024);
    (commits, rng.u32(..commits))
}

fn one_slot_or_four(rng: &mut Rng) -> World {
    World {
        spread: 0.3,
        ..World::of(if rng.bool() { 1 } else { 4 }, rng.u64(..))
    }
}

fn failure(message: String) -> Outcome {
    Outcome {
        tail: message,
        ..fails_if(true)
    }
}

pub fn misses_often(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let graph = line(commits);
    let test = planted(&graph, culprit, between(rng, 0.25, 0.6), 0.0);
    (Some(culprit), World::of(1, rng.u64(..)).bisect(&graph, test))
}

pub fn failed_half_the_time_before(rng: &mut Rng) -> (Option<Node>, End) {
    let (graph, culprit) = (line(24), rng.u32(..24));
    let test = planted(&graph, culprit, 1.0, between(rng, 0.45, 0.55));
    (Some(culprit), World::of(1, rng.u64(..)).bisect(&graph, test))
}

/// The test is blind for 30 to 60% of the time, in spells of 2 to 10 runs on average.
pub fn misses_in_spells(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let (share, wakes) = (between(rng, 0.3, 0.6), 1.0 / between(rng, 2.0, 10.0));
    let goes_blind = wakes * share / (1.0 - share);
    let mut is_blind = rng.f64() < share;
    let end = World::of(1, rng.u64(..)).bisect(&line(commits), |probe, rng| {
        is_blind ^= rng.f64() < if is_blind { wakes } else { goes_blind };
        fails_if(!is_blind && (culprit..commits).contains(&probe.node))
    });
    (Some(culprit), end)
}

/// The failure rate halves or doubles over 20 to 100 runs.
pub fn rate_drifts(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let (high, night, falls) = (between(rng, 0.5, 1.0), between(rng, 20.0, 100.0), rng.bool());
    let end = World::of(1, rng.u64(..)).bisect(&line(commits), |probe, rng| {
        let hour = (probe.number as f64 / night).min(1.0);
        let rate = high * (1.0 - 0.5 * if falls { hour } else { 1.0 - hour });
        fails_if((culprit..commits).contains(&probe.node) && rng.f64() < rate)
    });
    (Some(culprit), end)
}

/// Also gives a stretch that covers the midpoint, and ends at least one commit before the culprit.
fn range_with_stretch(rng: &mut Rng) -> (u32, Node, std::ops::Range<Node>) {
    let commits = size(rng, 16, 1024);
    let end = rng.u32(commits / 2 + 1..commits - 1);
    (commits, rng.u32(end + 1..commits), rng.u32(..commits / 2 - 1)..end)
}

pub fn mended_breakage(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit, broken) = range_with_stretch(rng);
    let end = one_slot_or_four(rng).bisect(&line(commits), |probe, rng| match probe.node {
        node if broken.contains(&node) => failure(format!("ImportError: no module (pid {})", rng.u16(..))),
        node if (culprit..commits).contains(&node) => failure(format!("AssertionError (pid {})", rng.u16(..))),
        _ => fails_if(false),
    });
    (Some(culprit), end)
}

pub fn reworded_failure(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, _, old_words) = range_with_stretch(rng);
    let end = one_slot_or_four(rng).bisect(&line(commits), |probe, _| match probe.node {
        node if old_words.contains(&node) => failure("FATAL bad sum".into()),
        node if (old_words.end..commits).contains(&node) => failure("error: checksum differs".into()),
        _ => fails_if(false),
    });
    (Some(old_words.start), end)
}

pub fn reverted_and_landed_again(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit, landed) = range_with_stretch(rng);
    let world = World {
        revert: Some((landed.start, landed.end)),
        ..one_slot_or_four(rng)
    };
    let has_change = |node| landed.contains(&node) || (culprit..commits).contains(&node);
    (
        Some(culprit),
        world.bisect(&line(commits), |probe, _| fails_if(has_change(probe.node))),
    )
}

fn slots(rng: &mut Rng, slots: usize) -> World {
    World {
        spread: between(rng, 0.0, 0.5),
        ..World::of(slots, rng.u64(..))
    }
}

/// Each test writes a file when it starts, and reads it when it ends.
pub fn tests_share_a_file(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let end = slots(rng, 2).bisect(&line(commits), |probe, _| {
        let last_writer = probe.started_beside.unwrap_or(probe.node);
        fails_if((culprit..commits).contains(&last_writer))
    });
    (Some(culprit), end)
}

pub fn tests_share_a_port(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let end = slots(rng, 4).bisect(&line(commits), |probe, _| {
        fails_if(probe.started_second || (culprit..commits).contains(&probe.node))
    });
    (Some(culprit), end)
}

pub fn builds_share_a_lock(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let end = slots(rng, 4).bisect(&line(commits), |probe, _| match probe.started_second {
        true => Outcome::exited(Phase::Build, 1),
        false => fails_if((culprit..commits).contains(&probe.node)),
    });
    (Some(culprit), end)
}

/// Every build fails for 1 to 20 steps, some time after the first.
pub fn outage(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let start = rng.usize(1..16);
    let down = start..start + rng.usize(1..=20);
    let end = one_slot_or_four(rng).bisect(&line(commits), |probe, _| match down.contains(&probe.number) {
        true => Outcome::exited(Phase::Build, 1),
        false => fails_if((culprit..commits).contains(&probe.node)),
    });
    (Some(culprit), end)
}

fn measuring(rng: &mut Rng) -> World {
    World {
        metric: true,
        ..World::of(1, rng.u64(..))
    }
}

/// The machine gets faster or slower by half to twice the regression, at once or over up to 30 runs.
pub fn machine_changes_speed(rng: &mut Rng) -> (Option<Node>, End) {
    let (commits, culprit) = range(rng);
    let (shift, noise) = (between(rng, 0.1, 0.4), between(rng, 0.002, 0.02));
    let change = shift * between(rng, 0.5, 2.0) * if rng.bool() { 1.0 } else { -1.0 };
    let (start, length) = (
        between(rng, 2.0, 25.0),
        if rng.bool() { 0.01 } else { between(rng, 1.0, 30.0) },
    );
    let end = measuring(rng).bisect(&line(commits), |probe, rng| {
        let load = change * ((probe.number as f64 - start) / length).clamp(0.0, 1.0);
        let cost = shift * f64::from((culprit..commits).contains(&probe.node));
        measures((cost + load + noise * normal(rng)).exp())
    });
    (Some(culprit), end)
}

/// The number rises by 40%, evenly over 50 commits or more.
pub fn gradual_slowdown(rng: &mut Rng) -> (Option<Node>, End) {
    let commits = size(rng, 100, 1024);
    let length = rng.u32(50..=commits);
    let (start, noise) = (rng.u32(..=commits - length), between(rng, 2.0, 20.0));
    let end = measuring(rng).bisect(&line(commits), |probe, rng| {
        let place = (probe.node + 1) % (commits + 1);
        let risen = f64::from(place.saturating_sub(start).min(length)) / f64::from(length);
        measures(1000.0 + 400.0 * risen + noise * normal(rng))
    });
    (None, end)
}

/// The same slope, and one commit that adds a third as much again by itself.
pub fn jump_on_a_slope(rng: &mut Rng) -> (Option<Node>, End) {
    let commits = size(rng, 100, 1024);
    let (culprit, noise) = (rng.u32(..commits), between(rng, 2.0, 10.0));
    let end = measuring(rng).bisect(&line(commits), |probe, rng| {
        let risen = f64::from((probe.node + 1) % (commits + 1)) / f64::from(commits);
        let jump = f64::from((culprit..commits).contains(&probe.node)) / 3.0;
        measures(1000.0 + 400.0 * (risen + jump) + noise * normal(rng))
    });
    (Some(culprit), end)
}

pub const ALL: [(&str, Situation); 14] = [
    ("A test that misses 40 to 75% of the time", misses_often),
    (
        "A test that failed half the time before, and always fails now",
        failed_half_the_time_before,
    ),
    ("Misses that come in spells", misses_in_spells),
    ("A failure rate that drifts by half", rate_drifts),
    ("An older, mended breakage covers the midpoint", mended_breakage),
    ("A later commit rewords the failure", reworded_failure),
    ("A change was reverted and landed again", reverted_and_landed_again),
    ("Tests on 2 slots write to one path", tests_share_a_file),
    ("Tests on 4 slots need one port", tests_share_a_port),
    ("Builds on 4 slots need one lock", builds_share_a_lock),
    ("An outage makes every build fail for a while", outage),
    ("The machine's speed changes under `--metric`", machine_changes_speed),
    ("A slowdown is spread over many commits", gradual_slowdown),
    ("One commit stands out from such a slowdown", jump_on_a_slope),
];
