//! Each halt, each end and each of several culprits is announced once on each channel, also across restarts.

use std::collections::HashSet;

use polysect_search::Node;

use crate::bisect::loaded::Bisect;
use crate::effects::{Action, Announcement, Effects, NEW_CULPRITS};
use crate::event::Event;
use crate::ids::{CommitId, Time};
use crate::spec::Channel;
use crate::state::State;

#[derive(Default)]
pub struct Announcer {
    /// The channels that this process has started to tell of the latest announcement.
    started: HashSet<Channel>,
}

impl Announcer {
    pub fn announce(&mut self, bisect: &mut Bisect, now: Time, effects: &mut Effects) {
        let Some(name) = name(bisect) else {
            return;
        };
        if name != bisect.ledger.announced.name {
            bisect.record(Event::Announced(name.clone()), now, effects);
            self.started.clear();
        }
        for channel in untold(bisect)
            .into_iter()
            .filter(|&channel| self.started.insert(channel))
        {
            let announcement = Announcement {
                bisect: bisect.id.clone(),
                name: name.clone(),
                channel,
            };
            effects.actions.push(Action::Announce(announcement));
        }
    }

    pub fn is_telling(&self, bisect: &Bisect, channel: Channel) -> bool {
        self.started.contains(&channel) && untold(bisect).contains(&channel)
    }
}

/// The channels that have yet to hear of the halt or the end that the bisect is at.
pub fn untold(bisect: &Bisect) -> Vec<Channel> {
    let Some(name) = name(bisect) else {
        return Vec::new();
    };
    let announced = &bisect.ledger.announced;
    let is_told = |channel: &Channel| announced.name == name && announced.delivered.contains(channel);
    bisect
        .spec()
        .channels
        .iter()
        .copied()
        .filter(|channel| !is_told(channel))
        .collect()
}

/// None if nobody is to be told. Journals store this name, so it must not change.
fn name(bisect: &Bisect) -> Option<String> {
    if bisect.spec().channels.is_empty() {
        return None;
    }
    let state = bisect.state();
    let detail = match state {
        State::Running => return name_of_new_culprits(bisect),
        State::Checked => return None,
        State::Found { culprit, .. } => {
            let culprit = bisect.case().range.commit(*culprit);
            match bisect
                .ledger
                .steps
                .iter()
                .filter(|step| step.lease.frame.is_some())
                .count()
            {
                0 => culprit.to_string(),
                below => format!("{culprit}+{below}"),
            }
        }
        State::Halted(halted) => {
            format!(
                "{} {}",
                halted.halt.reason(),
                halted.place.commit.as_ref().map_or("", CommitId::as_str)
            )
        }
        State::Ambiguous { .. } | State::Cancelled => String::new(),
    };
    Some(format!(
        "{} {detail} {}",
        state.kind().word(),
        bisect.ledger.actions.last()
    ))
}

/// The name stays until there is another culprit, so that a restart can finish telling of it.
fn name_of_new_culprits(bisect: &Bisect) -> Option<String> {
    let announced = &bisect.ledger.announced;
    let culprits = bisect.view.many.iter().flat_map(|many| &many.culprits);
    let mut nodes: Vec<Node> = culprits.map(|culprit| culprit.node).collect();
    if let (&State::Found { culprit, .. }, true) = (bisect.top_state(), nodes.is_empty()) {
        nodes.push(culprit);
    }
    let mut new = bisect.case().range.commits(nodes);
    new.retain(|commit| !announced.culprits.contains(commit));
    if new.is_empty() {
        return announced.name.starts_with(NEW_CULPRITS).then(|| announced.name.clone());
    }
    let hashes: Vec<&str> = new.iter().map(CommitId::as_str).collect();
    Some(format!("{NEW_CULPRITS}{}", hashes.join(" ")))
}
