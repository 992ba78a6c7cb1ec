//! The plan, and progress: live at a terminal, and as plain lines in a log.

use std::collections::HashSet;
use std::time::Instant;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use polysect_proto::{Probe, State, Status, Work, short};
use polysect_text::count;
use polysect_text::duration;

use super::{line, verdict};
use crate::options::Options;
use crate::session::Reach;

pub fn plan(status: &Status, options: &Options, fleet: bool) {
    let (spec, commits) = (status.spec(), status.commits as usize);
    let good = if spec.good.is_empty() {
        "not known yet".to_owned()
    } else {
        spec.good.iter().map(|hash| short(hash)).collect::<Vec<_>>().join(", ")
    };
    let sought = if spec.find_fix { ", for the fix" } else { "" };
    say!(
        "{} {} of {}{sought}: good {good}, bad {}",
        style(format!("Bisect {}:", status.id)).for_stderr().bold(),
        count(commits, "commit"),
        line(&spec.source().name),
        short(&spec.bad)
    );
    if !spec.steps().carried_paths.is_empty() {
        say!("Carrying {}", line(&spec.steps().carried_paths.join(", ")));
    }
    for overlay in spec.fixes.iter().filter_map(|fix| fix.overlay.as_ref()) {
        say!("Patching with {}", line(&overlay.name));
    }
    if let Some(model) = &spec.model {
        let alone = if spec.steps().test.is_empty() {
            "; with no test, it alone judges"
        } else {
            ""
        };
        say!("Sending diffs to {} at {}{alone}", line(&model.name), line(&model.url));
    }
    if spec.good.is_empty() || !spec.steps().metric.is_empty() || spec.steps().test.is_empty() {
        return;
    }
    // The ends are tested too, and a careful search repeats the last two results.
    let extra = spec.good.len() + if spec.deterministic { 1 } else { 5 };
    let rounds = |slots: usize| {
        (((commits.max(2) as f64).ln() / (slots as f64 + 1.0).ln() + extra as f64 / slots as f64 - 0.3).ceil() as usize)
            .max(1)
    };
    let slots = if options.ssh.is_empty() {
        options.jobs.unwrap_or(1) as usize
    } else {
        options.ssh.len()
    };
    let more = (2 * slots + 1).max(7);
    let saving = if options.ssh.is_empty() && !fleet && rounds(more) < rounds(slots) {
        format!("; -j {more} would take about {}", rounds(more))
    } else {
        String::new()
    };
    match slots {
        _ if fleet => {
            say!(
                "Expect about {} if the test is steady, shared among the fleet",
                count(rounds(1), "test run")
            )
        }
        1 => say!(
            "Expect about {} in a row if the test is steady{saving}",
            count(rounds(1), "test run")
        ),
        _ => say!(
            "Expect about {} of {slots} tests if the test is steady{saving}",
            count(rounds(slots), "round")
        ),
    }
}

pub struct Progress {
    /// Hidden unless stderr is a terminal.
    bar: ProgressBar,
    /// The probes that have been told of, by number and start.
    told: HashSet<(u32, u64)>,
    said: HashSet<String>,
    waiting: String,
    reach: Reach,
    /// The latest status's working time, and when it came.
    heard: (u64, Instant),
}

fn is_news(probe: &Probe) -> bool {
    !probe.running
        && (probe.counts || probe.source != "llm")
        && !matches!(probe.reason.as_str(), "" | "cancelled" | "built")
}

fn title(probe: &Probe) -> String {
    let patched = if probe.overlays.is_empty() {
        String::new()
    } else {
        format!(" + {}", line(&probe.overlays.join(" + ")))
    };
    format!(
        "{} {}{patched}",
        short(&probe.commit),
        console::truncate_str(&line(&probe.subject), 50, "…")
    )
}

impl Progress {
    pub fn new(status: &Status, reach: Reach) -> Self {
        let told = status
            .probes
            .iter()
            .filter(|probe| !probe.running)
            .map(|probe| (probe.number, probe.started))
            .collect();
        let bar =
            ProgressBar::new_spinner().with_style(ProgressStyle::with_template("{msg}").expect("a valid template"));
        Self {
            bar,
            told,
            said: HashSet::new(),
            waiting: String::new(),
            reach,
            heard: (0, Instant::now()),
        }
    }

    pub fn clear(&self) {
        self.bar.set_message("");
        self.bar.finish_and_clear();
    }

    pub fn show(&mut self, status: &Status) {
        if self.bar.is_finished() {
            self.bar.reset();
        }
        let mut news = Vec::new();
        for probe in status
            .probes
            .iter()
            .filter(|probe| is_news(probe) && self.told.insert((probe.number, probe.started)))
        {
            let plain = probe.reason == "the test exited with 0" || probe.reason == "the test exited with 1";
            let worker = Some(line(&probe.worker)).filter(|worker| !worker.is_empty() && worker != "local");
            let details = [
                (!plain).then(|| line(probe.reason.lines().next().unwrap_or(""))),
                worker,
                (probe.number > 0).then(|| duration(probe.duration_ms)),
            ];
            let details = style(format!(
                "({})",
                details.into_iter().flatten().collect::<Vec<_>>().join(", ")
            ))
            .for_stderr()
            .dim();
            news.push(format!(
                "{} {} {details}",
                verdict(probe.verdict()).for_stderr(),
                title(probe)
            ));
        }
        if let Some(last) = news
            .last_mut()
            .filter(|_| self.bar.is_hidden() && status.spec().check.is_empty())
        {
            *last += &format!(", {} left", status.candidates_left);
        }
        let notes = status
            .notes
            .iter()
            .filter(|note| !matches!(&*note.kind, "worker-fault" | "unanswered"))
            .map(|note| format!("note: {}", line(&note.message)));
        let flaky = status
            .flaky
            .map(|_| "note: the test is flaky, so results are repeated until the answer is sure".to_owned());
        let halted = (status.state() == State::Halted && self.bar.is_hidden()).then(|| line(&status.headline()));
        let explaining = status
            .model
            .as_ref()
            .filter(|model| model.explaining)
            .map(|_| format!("{}; asking the model why", line(&status.headline())));
        news.extend(
            notes
                .chain(explaining)
                .chain(flaky)
                .chain(halted)
                .filter(|note| self.said.insert(note.clone())),
        );
        // A local run's agent is always on its way.
        let waiting = if self.reach != Reach::Fleet && status.waiting.starts_with("no agent") {
            ""
        } else {
            &status.waiting
        };
        if self.waiting != waiting {
            news.extend((!waiting.is_empty()).then(|| format!("Waiting: {}", line(waiting))));
            waiting.clone_into(&mut self.waiting);
        }
        if !news.is_empty() {
            self.bar.suspend(|| say!("{}", news.join("\n")));
        }
        if !self.bar.is_hidden() {
            let board = self.board(status);
            self.bar.set_message(board);
        }
    }

    /// What is running, and how far the search is.
    fn board(&mut self, status: &Status) -> String {
        if self.heard.0 != status.working_ms {
            self.heard = (status.working_ms, Instant::now());
        }
        let (since, (height, width)) = (self.heard.1.elapsed().as_millis() as u64, Term::stderr().size());
        let running: Vec<&Probe> = status.probes.iter().filter(|probe| probe.running).collect();
        let mut lines = vec![String::new()];
        for probe in running.iter().take(usize::from(height).saturating_sub(6).max(1)) {
            let phase = if probe.work() == Work::Test && probe.phase() < polysect_proto::Phase::Test {
                "deploy".to_owned()
            } else {
                probe.phase().word()
            };
            let time = duration((probe.duration_ms + since) / 1000 * 1000);
            lines.push(format!(
                "  {} {:8} {time:>7}  {}",
                line(&probe.worker),
                style(phase).for_stderr().cyan(),
                title(probe)
            ));
        }
        if status.spec().check.is_empty() {
            let left = if status.time_left_ms == 0 {
                String::new()
            } else {
                format!(", about {} to go", duration(status.time_left_ms.div_ceil(1000) * 1000))
            };
            let summary = format!(
                "{} of {} left, {} running{left}",
                status.candidates_left,
                count(status.commits as usize, "commit"),
                running.len()
            );
            lines.push(style(summary).for_stderr().bold().to_string());
        }
        lines
            .iter()
            .map(|line| console::truncate_str(line, usize::from(width).saturating_sub(1), "…"))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
