//! Works out a hint, or asks a model. The tests never wait for either.

use polysect_advice::{Prompt, Provider};
use polysect_engine::{Advice, Errand, Model, ModelQuestion, Opinion, Task};
use polysect_store::blocking;
use polysect_store::mirror::Mirror;

use crate::owner::Owner;
use crate::state::StateDir;

pub async fn run(errand: Errand, mirror: Mirror, model_key: &str, state: &StateDir, owner: &Owner) -> Advice {
    let Errand {
        bisect,
        spec,
        failure,
        task,
        ..
    } = errand;
    let failed_step = failure.map(|number| state.step(bisect.as_str(), number));
    let output = blocking(move || failed_step.as_deref().map(polysect_advice::output).unwrap_or_default()).await;
    match task {
        Task::Hint(request) => {
            Advice::Hint(blocking(move || polysect_advice::hint(&request, &spec, &mirror, &output)).await)
        }
        Task::Ask(question) => {
            let model = spec.model.clone().unwrap_or_default();
            let asked = question.clone();
            let (mut opinion, prompt) = blocking(move || polysect_advice::pose(&asked, &spec, &mirror, &output)).await;
            if let Some(prompt) = prompt {
                ask(&question, &prompt, &model, model_key, &mut opinion, owner).await;
            }
            Advice::Opinion(opinion.into())
        }
    }
}

/// The journal keeps the first reply to each prompt.
async fn ask(
    question: &ModelQuestion,
    prompt: &Prompt,
    model: &Model,
    key: &str,
    opinion: &mut Opinion,
    owner: &Owner,
) {
    let cache_key = prompt.cache_key(model);
    if !question.again {
        let wanted = cache_key.clone();
        if let Ok(Some(reply)) = owner.ask(move |shell| shell.journal.reply(&wanted)).await
            && prompt.form.read(&reply, &question.among, opinion).is_ok()
        {
            return;
        }
    }
    let provider = Provider {
        model,
        key,
        most_requests: question.requests_left,
    };
    let reply = provider.answer(prompt, &question.among, opinion).await;
    if let Some(reply) = reply.filter(|_| !question.again) {
        owner.tell(move |shell| {
            if let Err(error) = shell.journal.put_reply(&cache_key, &reply) {
                tracing::warn!("{error}");
            }
        });
    }
}
