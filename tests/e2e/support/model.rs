//! Answers for a scripted model, and the flags that name it.

use std::time::Duration;

use serde_json::{Value, json};

use super::history::{BUG, History, JUDGE, Plan};
use super::http::{Reply, Request, Server};
use super::job::Ended;
use super::json::list;
use super::lab::Lab;
use super::shell::{sh, wait_until};

pub fn prompt(request: &Request) -> &str {
    list(&request.body["messages"]).last().unwrap()["content"]
        .as_str()
        .unwrap()
}

pub fn verdict(bad: bool) -> Value {
    json!({
        "target_behaviour": "", "has_compile_error": false, "behaviour_change": "modify", "behaviour_confidence": 90, "sem_edits": [],
        "counterfactual_fix": "write fine", "reasoning_chain": ["it writes \u{1b}[2Jbroken"], "reflection": "", "bisect_mark": if bad { "bad" } else { "good" },
    })
}

pub fn completion(answer: &Value) -> Reply {
    let choice = json!({"finish_reason": "stop", "message": {"role": "assistant", "content": answer.to_string(), "refusal": null}});
    (
        "200 OK",
        json!({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}).to_string(),
    )
}

pub fn rightly(request: &Request) -> Reply {
    completion(&verdict(prompt(request).contains("\n+broken")))
}

pub fn model_flags(model: &Server) -> String {
    format!(
        "--symptom 'it misbehaves' --llm-url http://127.0.0.1:{}/v1 --llm-model scripted",
        model.port
    )
}

/// Holds the tests back until the model has been quiet for two seconds.
pub fn with_head_start(lab: &Lab, model: &Server, flags: &str) -> Ended {
    sh(&lab.root, "rm -f go runs");
    let job = lab.start_run(&format!(
        "{flags} {} {}",
        model_flags(model),
        lab.test(&format!("until [ -e $LAB/go ]; do sleep 0.1; done; {JUDGE}"))
    ));
    wait_until("the model to rest", || {
        model
            .requests()
            .last()
            .is_some_and(|last| last.at.elapsed() > Duration::from_secs(2))
    });
    lab.write("go", "");
    job.wait()
}

/// Commits 2, 4 and 6 change the tax. Of those the model is unsure and wavers, until it is shown an example.
pub fn queue_of_three() -> (Lab, History, Server) {
    let taxes = [
        (2, ("tax", "round tax <b>down</b>\n")),
        (4, ("tax", "round tax up\n")),
        (6, ("tax", "floor tax\n")),
    ];
    let (lab, history) =
        Lab::of(Plan::new().line(6, &[&taxes[..], &[(3, BUG), (5, ("library", "steady\n"))]].concat()));
    let model = Server::start(0, |number, request| {
        let (shown, mut answer) = (list(&request.body["messages"]).len() > 2, verdict(number % 5 < 2));
        answer["behaviour_confidence"] = 50.into();
        match prompt(request) {
            text if text.contains("+steady") => answer["bisect_mark"] = "good".into(),
            text if !text.contains("file tax") => return rightly(request),
            text if shown && text.contains("+round tax up") => answer = verdict(true),
            _ => {}
        }
        completion(&answer)
    });
    (lab, history, model)
}
