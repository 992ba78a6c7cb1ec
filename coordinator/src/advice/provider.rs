//! Asking a model: OpenAI's Chat Completions, which llama.cpp, Ollama and vLLM also serve, or Anthropic's Messages.

use std::time::Duration;

use polysect_proto::{Model, Opinion};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::prompt::Prompt;
use crate::http;

const MOST_TRIES: u32 = 4;
const REPLY_BYTES: usize = 1 << 20;
/// A hosted model may reason before it answers, and that counts against the limit.
const REASONING_TOKENS: u32 = 8000;

pub struct Provider<'a> {
    pub model: &'a Model,
    /// Empty if there is none.
    pub key: &'a str,
    pub most_requests: u32,
}

enum Failure {
    /// Worth another try, after the time that the server asked for.
    Passing(String, Option<Duration>),
    /// This question will get no answer.
    Unanswered(String),
    TooLong(String),
    /// Nor will any other.
    Fatal(String),
}

impl Provider<'_> {
    /// With `newer`, the limit has the name that OpenAI's own reasoning models insist on.
    fn body(&self, prompt: &Prompt, newer: bool) -> Value {
        let (name, schema, system) = (&self.model.name, prompt.form.schema(), &prompt.chat.system);
        let shots = prompt
            .shots
            .iter()
            .flat_map(|(question, answer)| [("user", question), ("assistant", answer)]);
        let turns = [("system", system)]
            .into_iter()
            .chain(shots)
            .chain([("user", &prompt.chat.user)]);
        let messages: Vec<Value> = turns
            .map(|(role, content)| json!({"role": role, "content": content}))
            .collect();
        let limit = prompt.form.answer_tokens()
            + if newer || self.model.anthropic {
                REASONING_TOKENS
            } else {
                0
            };
        if self.model.anthropic {
            let format = json!({"format": {"type": "json_schema", "schema": schema}});
            return json!({"model": name, "max_tokens": limit, "system": system, "messages": messages[1..], "output_config": format});
        }
        json!({
            "model": name,
            "messages": messages,
            "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}},
            if newer { "max_completion_tokens" } else { "max_tokens" }: limit,
        })
    }

    async fn post(&self, body: &Value, deadline: Instant) -> Result<Value, Failure> {
        let url = format!(
            "{}/{}",
            self.model.url.trim_end_matches('/'),
            if self.model.anthropic {
                "messages"
            } else {
                "chat/completions"
            }
        );
        let broken = |error: reqwest::Error| match error.is_timeout() {
            true => Failure::Unanswered(format!(
                "no answer came within {}",
                polysect_text::duration(self.model.timeout_ms)
            )),
            false => Failure::Passing(format!("{:#}", anyhow::Error::from(error.without_url())), None),
        };
        let mut request = http::client(&url, deadline - Instant::now())
            .map_err(broken)?
            .post(&url)
            .json(body);
        if self.model.anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        if !self.key.is_empty() {
            request = if self.model.anthropic {
                request.header("x-api-key", self.key)
            } else {
                request.bearer_auth(self.key)
            };
        }
        let mut reply = request.send().await.map_err(broken)?;
        let (status, wait, mut text) = (reply.status(), http::retry_after(reply.headers()), Vec::new());
        while let Some(chunk) = reply
            .chunk()
            .await
            .map_err(broken)?
            .filter(|_| text.len() < REPLY_BYTES)
        {
            text.extend(chunk);
        }
        // An error may quote the key. One of a few letters is a stand-in, and would spoil the answer's own words.
        let text = String::from_utf8_lossy(&text);
        let text = if self.key.len() < 8 {
            text.into_owned()
        } else {
            text.replace(self.key, "[the key]")
        };
        if status.is_success() {
            return serde_json::from_str(&text).map_err(|_| Failure::Unanswered("the reply is not JSON".to_owned()));
        }
        let said = serde_json::from_str::<Value>(&text)
            .ok()
            .and_then(|body| Some(body["error"]["message"].as_str()?.to_owned()));
        let why = format!(
            "the server answered {status} {}",
            said.as_ref().unwrap_or(&text).chars().take(300).collect::<String>()
        )
        .trim_end()
        .to_owned();
        let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
        Err(match status.as_u16() {
            _ if has(&[
                "exceed_context_size",
                "context_length_exceeded",
                "maximum context length",
                "prompt is too long",
            ]) =>
            {
                Failure::TooLong(why)
            }
            413 => Failure::TooLong(why),
            429 if has(&["insufficient_quota"]) || self.model.anthropic && wait.is_none() => Failure::Fatal(why),
            408 | 409 | 429 | 500.. => Failure::Passing(why, wait),
            _ => Failure::Fatal(why),
        })
    }

    fn text(&self, reply: &Value) -> Result<String, Failure> {
        let choice = &reply["choices"][0];
        let (stop, text) = match reply["content"].as_array().filter(|_| self.model.anthropic) {
            Some(blocks) => (
                &reply["stop_reason"],
                Some(
                    blocks
                        .iter()
                        .filter(|block| block["type"] == "text")
                        .filter_map(|block| block["text"].as_str())
                        .collect(),
                ),
            ),
            None => (
                &choice["finish_reason"],
                choice["message"]["content"].as_str().map(str::to_owned),
            ),
        };
        match (stop.as_str(), text) {
            _ if choice["message"]["refusal"].as_str().is_some_and(|why| !why.is_empty()) => {
                Err(Failure::Unanswered("it refused to answer".to_owned()))
            }
            (Some("stop" | "end_turn") | None, Some(text)) => Ok(text),
            (Some("model_context_window_exceeded"), _) => {
                Err(Failure::TooLong("the prompt leaves no room for an answer".to_owned()))
            }
            (stop, _) => Err(Failure::Unanswered(format!(
                "its answer did not come to an end ({})",
                stop.unwrap_or("there is none")
            ))),
        }
    }

    /// Fills `opinion` in with the answer or the error, and what was spent. Returns the reply if it is in the form.
    pub async fn answer(&self, prompt: &Prompt, among: &[String], opinion: &mut Opinion) -> Option<String> {
        let reply = self.ask(prompt, opinion).await?;
        let read = prompt.form.read(&reply, among, opinion);
        read.map_err(|why| opinion.error = format!("its answer is not in the form asked for: {why}"))
            .ok()?;
        Some(reply)
    }

    /// Why the server gave no reply at all, as opposed to one that is of no use.
    pub fn silence(&self, opinion: &Opinion) -> Option<String> {
        let silent = !opinion.error.is_empty() && opinion.prompt_tokens == 0 && !opinion.too_long;
        silent.then(|| {
            format!(
                "{} at {} does not answer: {}",
                self.model.name, self.model.url, opinion.error
            )
        })
    }

    async fn ask(&self, prompt: &Prompt, opinion: &mut Opinion) -> Option<String> {
        let deadline = Instant::now() + Duration::from_millis(self.model.timeout_ms);
        let mut newer = self.model.url.starts_with("https://api.openai.com/");
        loop {
            opinion.requests += 1;
            let answered = self.post(&self.body(prompt, newer), deadline).await.and_then(|reply| {
                // A server that counts nothing must not get round the cap.
                let spent = |names: [&str; 2], bytes: usize| {
                    names
                        .iter()
                        .find_map(|name| reply["usage"][name].as_u64())
                        .unwrap_or(bytes as u64 / 3)
                        .min(1 << 32)
                };
                opinion.prompt_tokens += spent(["prompt_tokens", "input_tokens"], prompt.bytes());
                opinion.completion_tokens += spent(["completion_tokens", "output_tokens"], reply.to_string().len());
                self.text(&reply)
            });
            let (may_retry, pause) = (
                opinion.requests < MOST_TRIES.min(self.most_requests),
                Duration::from_millis(250 << opinion.requests),
            );
            match answered {
                Ok(text) => return Some(text),
                Err(Failure::Fatal(why)) if may_retry && !newer && why.contains("max_completion_tokens") => {
                    newer = true
                }
                Err(Failure::Passing(_, wait)) if may_retry && wait.unwrap_or(pause) < deadline - Instant::now() => {
                    tokio::time::sleep(wait.unwrap_or(pause)).await
                }
                Err(failure) => {
                    // To ask anything else now would not honour the wait.
                    opinion.fatal = matches!(failure, Failure::Fatal(_) | Failure::Passing(_, Some(_)));
                    opinion.too_long = matches!(failure, Failure::TooLong(_));
                    let (Failure::Passing(why, _)
                    | Failure::Unanswered(why)
                    | Failure::TooLong(why)
                    | Failure::Fatal(why)) = failure;
                    opinion.error = why;
                    return None;
                }
            }
        }
    }
}
