//! Work that would hold up the shell's thread. `chores/` does it elsewhere, and gives the result as an input.

use std::collections::HashMap;

use polysect_engine::{AdviceId, Announcement, BisectId, Errand, Lookup};
use polysect_store::mirror::Mirror;
use tokio_util::sync::{CancellationToken, DropGuard};

pub enum Chore {
    LookUp {
        bisect: BisectId,
        lookup: Lookup,
        mirror: Mirror,
    },
    Advise {
        errand: Errand,
        mirror: Mirror,
        model_key: String,
        stop: CancellationToken,
    },
    Announce {
        announcement: Announcement,
        status: Box<polysect_proto::Status>,
    },
}

struct ModelKey {
    url: String,
    key: String,
}

#[derive(Default)]
pub struct Chores {
    /// Those that have yet to be started.
    pub queue: Vec<Chore>,
    /// Dropping one stops its errand.
    errands: HashMap<AdviceId, DropGuard>,
    model_keys: HashMap<BisectId, ModelKey>,
}

impl Chores {
    /// The key goes only to the URL that it came with.
    pub fn keep_model_key(&mut self, bisect: BisectId, url: String, key: String) {
        if !key.is_empty() {
            self.model_keys.insert(bisect, ModelKey { url, key });
        }
    }

    pub fn start_errand(&mut self, errand: Errand, mirror: Mirror) {
        let is_for_model = |kept: &&ModelKey| errand.spec.model.as_ref().is_some_and(|model| model.url == kept.url);
        let kept = self.model_keys.get(&errand.bisect).filter(is_for_model);
        let model_key = kept.map(|kept| kept.key.clone()).unwrap_or_default();
        let stop = CancellationToken::new();
        self.errands.insert(errand.id, stop.clone().drop_guard());
        self.queue.push(Chore::Advise {
            errand,
            mirror,
            model_key,
            stop,
        });
    }

    pub fn end_errand(&mut self, id: AdviceId) {
        self.errands.remove(&id);
    }
}
