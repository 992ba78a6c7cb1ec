//! The search below the culprit in words, for every view.

use polysect_proto::{Hunks, Level, State, Status, short};
use polysect_text::count;
use polysect_text::safe::line;

/// Whether the culprit is known, and the search goes on below it.
pub fn is_open(status: &Status) -> bool {
    status.culprit.is_some() && status.state() != State::Found
}

/// Goes on from the culprit's name. Empty unless it is a suite's.
pub fn scope(status: &Status) -> String {
    let test = status.culprits.first().and_then(|cause| cause.tests.first());
    test.map(|test| format!(", for the test {test} alone"))
        .unwrap_or_default()
}

/// As in `the submodule dep moves from 1a2b to 3c4d, over 40 commits`.
pub fn movement(level: &Level) -> String {
    let what = if level.is_pin { "The pin in" } else { "The submodule" };
    let (path, from, to) = (line(&level.path), short(&level.from), short(&level.to));
    let commits = count(level.commits as usize, "commit");
    let extent = match level.commits {
        0 => String::new(),
        _ if level.dropped => format!(", which drops {commits}"),
        _ => format!(", over {commits}"),
    };
    format!("{what} {path} moves from {from} to {to}{extent}")
}

/// What the search inside has come to, beside its culprit.
pub fn finding(level: &Level) -> String {
    match &*level.state {
        "found" => {
            let mut sentences = vec![match level.verified {
                true if level.confidence >= 1.0 => "Verified, trusting every result.".to_owned(),
                true => format!("Verified, {:.1}% sure.", (1000.0 * level.confidence).floor() / 10.0),
                false => "Not verified.".to_owned(),
            }];
            if level.dropped {
                sentences.push("It is the loss of this commit that changes the result.".to_owned());
            }
            if level.needs_outer_change {
                sentences.push("It was tested together with the rest of the commit that moves it.".to_owned());
            }
            sentences.join(" ")
        }
        "open" => format!("Searching inside: {} left.", level.candidates_left),
        "innocent" if level.is_pin => "That move alone does not change the result, so no commit inside is blamed. \
            Does the build use the rewritten file, or $BISECT_PIN_DIR?"
            .to_owned(),
        "innocent" => "That move alone does not change the result, so no commit inside is blamed.".to_owned(),
        _ => format!(
            "The search inside has stopped: {}.",
            line(level.message.trim_end_matches('.'))
        ),
    }
}

/// As in `2 of its 64 hunks change the result by themselves, on 1a2b`.
pub fn reduction(hunks: &Hunks) -> String {
    let stop = line(hunks.message.trim_end_matches('.'));
    let share = format!("{} of its {}", hunks.count, count(hunks.total as usize, "hunk"));
    let place = match &*hunks.path {
        "" => short(&hunks.base).to_owned(),
        path => format!("{} in {}", short(&hunks.base), line(path)),
    };
    match &*hunks.state {
        "open" => format!("Searching: down to {share}."),
        "found" if hunks.verified => format!("Applying {share} to {place} is enough to change the result. Verified."),
        "found" => format!("Applying {share} to {place} seems enough to change the result. Not verified."),
        _ if hunks.total == 0 => format!("Its hunks were not searched: {stop}."),
        _ => {
            format!("The search among its hunks has stopped: {stop}. The smallest part so far is {share}, on {place}.")
        }
    }
}

/// How far the search below the culprit is. None unless it is open.
pub fn progress(status: &Status) -> Option<String> {
    if let Some(hunks) = status.hunks.as_ref().filter(|hunks| hunks.state == "open") {
        return Some(format!("{} of {} hunks left", hunks.count, hunks.total));
    }
    let level = status.below.iter().find(|level| level.state == "open")?;
    let (left, path) = (level.candidates_left, line(&level.path));
    Some(format!(
        "{left} of {} left in {path}",
        count(level.commits as usize, "commit")
    ))
}
