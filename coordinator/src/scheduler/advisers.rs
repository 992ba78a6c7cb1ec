//! Sending out the errands that advice needs, and taking in what comes of them.

use polysect_proto::Spec;
use polysect_proto::event::What;
use tokio_util::sync::CancellationToken;

use super::Scheduler;
use crate::advice::Task;

impl Scheduler {
    /// The key goes only to the URL that it came with.
    pub fn keep_key(&mut self, id: &str, spec: &Spec, key: String) {
        if let Some(model) = spec.model.as_ref().filter(|_| !key.is_empty()) {
            self.model_keys.insert(id.to_owned(), (model.url.clone(), key));
        }
    }

    /// Each bisect has at most one hint being worked out, and one question with its model.
    pub(super) fn send_errands(&mut self) {
        for (id, entry) in self.bisects.iter_mut().filter(|(_, entry)| entry.changed) {
            let (bisect, hint, question) = (&entry.bisect, entry.bisect.next_hint(), entry.bisect.next_question());
            let mut send = |task: Task| {
                let stop = CancellationToken::new();
                self.errands.push(bisect.errand(task, stop.clone()));
                stop.drop_guard()
            };
            if entry.hinting.is_none() {
                entry.hinting = hint.map(|(source, key)| send(Task::Hint { source, key }));
            }
            // While the search is open, any answer is of some use.
            entry.asking.take_if(|(asked, _)| {
                !bisect.is_open() && question.as_ref().is_none_or(|question| question.about != asked.about)
            });
            if let Some(question) = question.filter(|_| entry.asking.is_none()) {
                let for_model =
                    |(url, _): &&(String, String)| bisect.spec().model.as_ref().is_some_and(|model| model.url == *url);
                let model_key = self
                    .model_keys
                    .get(id)
                    .filter(for_model)
                    .map(|(_, key)| key.clone())
                    .unwrap_or_default();
                entry.asking = Some((
                    question.clone(),
                    send(Task::Ask {
                        question: question.into(),
                        model_key,
                    }),
                ));
            }
        }
    }

    /// `stop` is the errand's own.
    pub fn advised(&mut self, id: &str, what: What, stop: &CancellationToken) {
        let Some(entry) = self.bisects.get_mut(id).filter(|_| !stop.is_cancelled()) else {
            return;
        };
        if matches!(what, What::Hint(_)) {
            entry.hinting = None
        } else {
            entry.asking = None
        }
        (entry.changed, self.stirred) = (true, true);
        if let Err(error) = entry.bisect.record(&mut self.journal, self.now, what) {
            tracing::error!("{error}");
        }
    }
}
