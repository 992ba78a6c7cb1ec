//! Asks a model, through Anthropic's Messages API or OpenAI's Chat Completions. llama.cpp, Ollama and vLLM serve the
//! latter too.

use std::time::Duration;

use polysect_engine::{CommitId, Model, Opinion};
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::http;
use crate::prompt::{BYTES_PER_TOKEN, Prompt};

const MOST_TRIES: u32 = 4;
const REPLY_BYTES: usize = 1 << 20;
const ERROR_CHARS: usize = 300;
/// A hosted model may reason before it answers, and that counts against the limit on tokens.
const REASONING_TOKENS: u32 = 8000;
/// A larger count from a server is nonsense, and could overflow a sum.
const MOST_TOKENS_COUNTED: u64 = 1 << 32;
/// A shorter key is a placeholder. Hiding it would garble ordinary words in the answer.
const SHORTEST_SECRET: usize = 8;
/// How the servers say that a prompt is too long.
const TOO_LONG: [&str; 4] = [
    "exceed_context_size",
    "context_length_exceeded",
    "maximum context length",
    "prompt is too long",
];

pub struct Provider<'a> {
    pub model: &'a Model,
    /// Empty if there is none.
    pub key: &'a str,
    pub most_requests: u32,
}

struct Failure {
    kind: FailureKind,
    why: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FailureKind {
    /// Worth another try. The server may have said how long to wait.
    Transient(Option<Duration>),
    /// This question will get no answer.
    Unanswered,
    TooLong,
    /// No question will get an answer.
    Fatal,
}

impl FailureKind {
    fn because(self, why: impl Into<String>) -> Failure {
        Failure {
            kind: self,
            why: why.into(),
        }
    }
}

/// The field of Chat Completions that limits the answer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum LimitField {
    MaxTokens,
    /// OpenAI's reasoning models accept only this one.
    MaxCompletionTokens,
}

impl Provider<'_> {
    /// Completes `opinion` with the answer or the error, and with the cost. Returns the reply if it is in the form.
    pub async fn answer(&self, prompt: &Prompt, among: &[CommitId], opinion: &mut Opinion) -> Option<String> {
        match self.ask(prompt, opinion).await {
            Ok(reply) => match prompt.form.read(&reply, among, opinion) {
                Ok(()) => return Some(reply),
                Err(why) => opinion.error = format!("its answer is not in the form asked for: {why}"),
            },
            Err(Failure { kind, why }) => {
                // If the server asked us to wait, another question must not follow at once.
                opinion.fatal = matches!(kind, FailureKind::Fatal | FailureKind::Transient(Some(_)));
                opinion.too_long = kind == FailureKind::TooLong;
                opinion.error = why;
            }
        }
        None
    }

    /// A message if the server gave no reply at all. None if it replied, even if the reply is of no use.
    pub fn silence(&self, opinion: &Opinion) -> Option<String> {
        let is_silent = !opinion.error.is_empty() && opinion.prompt_tokens == 0 && !opinion.too_long;
        let Model { name, url, .. } = self.model;
        is_silent.then(|| format!("{name} at {url} does not answer: {}", opinion.error))
    }

    /// Tries until there is an answer, or no try or no time is left. Counts the cost in `opinion`.
    async fn ask(&self, prompt: &Prompt, opinion: &mut Opinion) -> Result<String, Failure> {
        let deadline = Instant::now() + Duration::from_millis(self.model.timeout_ms);
        let mut field = LimitField::MaxTokens;
        if self.model.url.starts_with("https://api.openai.com/") {
            field = LimitField::MaxCompletionTokens;
        }
        loop {
            opinion.requests += 1;
            let failure = match self.post(&self.body(prompt, field), deadline).await {
                Ok(reply) => {
                    count_tokens(prompt, &reply, opinion);
                    return self.answer_in(&reply);
                }
                Err(failure) => failure,
            };
            if opinion.requests >= MOST_TRIES.min(self.most_requests) {
                return Err(failure);
            }
            let wants_other_field = field == LimitField::MaxTokens && failure.why.contains("max_completion_tokens");
            match failure.kind {
                FailureKind::Fatal if wants_other_field => field = LimitField::MaxCompletionTokens,
                FailureKind::Transient(wait) => {
                    let wait = wait.unwrap_or(Duration::from_millis(250 << opinion.requests));
                    if wait >= deadline - Instant::now() {
                        return Err(failure);
                    }
                    tokio::time::sleep(wait).await;
                }
                _ => return Err(failure),
            }
        }
    }

    fn body(&self, prompt: &Prompt, field: LimitField) -> Value {
        let message = |role: &str, content: &str| json!({"role": role, "content": content});
        let mut messages = Vec::new();
        for shot in &prompt.shots {
            messages.push(message("user", &shot.question));
            messages.push(message("assistant", &shot.answer));
        }
        messages.push(message("user", &prompt.chat.user));

        let schema = prompt.form.schema();
        let answer_tokens = prompt.form.answer_tokens();
        if self.model.anthropic {
            return json!({
                "model": self.model.name,
                "max_tokens": answer_tokens + REASONING_TOKENS,
                "system": prompt.chat.system,
                "messages": messages,
                "output_config": {"format": {"type": "json_schema", "schema": schema}},
            });
        }
        messages.insert(0, message("system", &prompt.chat.system));
        let (limit_name, limit) = match field {
            LimitField::MaxTokens => ("max_tokens", answer_tokens),
            LimitField::MaxCompletionTokens => ("max_completion_tokens", answer_tokens + REASONING_TOKENS),
        };
        json!({
            "model": self.model.name,
            "messages": messages,
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "answer", "strict": true, "schema": schema},
            },
            limit_name: limit,
        })
    }

    async fn post(&self, body: &Value, deadline: Instant) -> Result<Value, Failure> {
        let broken = |error| self.connection_failure(error);
        let request = self.request(deadline - Instant::now()).map_err(broken)?;
        let mut response = request.json(body).send().await.map_err(broken)?;
        let wait = http::retry_after(response.headers());
        let text = self.read_body(&mut response).await.map_err(broken)?;

        let status = response.status();
        if !status.is_success() {
            return Err(self.kind_of(status, &text, wait).because(server_error(status, &text)));
        }
        serde_json::from_str(&text).map_err(|_| FailureKind::Unanswered.because("the reply is not JSON"))
    }

    fn request(&self, timeout: Duration) -> reqwest::Result<reqwest::RequestBuilder> {
        let base = self.model.url.trim_end_matches('/');
        let url = match self.model.anthropic {
            true => format!("{base}/messages"),
            false => format!("{base}/chat/completions"),
        };
        let mut request = http::client(&url, timeout)?.post(&url);
        if self.model.anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        Ok(match self.key {
            "" => request,
            key if self.model.anthropic => request.header("x-api-key", key),
            key => request.bearer_auth(key),
        })
    }

    /// Hides the key, which an error may quote.
    async fn read_body(&self, response: &mut reqwest::Response) -> reqwest::Result<String> {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            if body.len() >= REPLY_BYTES {
                break;
            }
            body.extend(chunk);
        }
        let text = String::from_utf8_lossy(&body);
        if self.key.len() < SHORTEST_SECRET {
            return Ok(text.into_owned());
        }
        Ok(text.replace(self.key, "[the key]"))
    }

    fn connection_failure(&self, error: reqwest::Error) -> Failure {
        if error.is_timeout() {
            let limit = polysect_text::duration(self.model.timeout_ms);
            return FailureKind::Unanswered.because(format!("no answer came within {limit}"));
        }
        let causes = anyhow::Error::from(error.without_url());
        FailureKind::Transient(None).because(format!("{causes:#}"))
    }

    /// What an error status means.
    fn kind_of(&self, status: StatusCode, text: &str, wait: Option<Duration>) -> FailureKind {
        if TOO_LONG.iter().any(|words| text.contains(words)) {
            return FailureKind::TooLong;
        }
        let is_out_of_quota = text.contains("insufficient_quota") || (self.model.anthropic && wait.is_none());
        match status.as_u16() {
            413 => FailureKind::TooLong,
            429 if is_out_of_quota => FailureKind::Fatal,
            408 | 409 | 429 | 500.. => FailureKind::Transient(wait),
            _ => FailureKind::Fatal,
        }
    }

    /// The model's own words in a server's reply.
    fn answer_in(&self, reply: &Value) -> Result<String, Failure> {
        let choice = &reply["choices"][0];
        if choice["message"]["refusal"].as_str().is_some_and(|why| !why.is_empty()) {
            return Err(FailureKind::Unanswered.because("it refused to answer"));
        }
        let (stop_reason, answer) = match reply["content"].as_array() {
            Some(blocks) if self.model.anthropic => {
                let texts = blocks.iter().filter(|block| block["type"] == "text");
                let answer = texts.filter_map(|block| block["text"].as_str()).collect();
                (&reply["stop_reason"], Some(answer))
            }
            _ => {
                let answer = choice["message"]["content"].as_str();
                (&choice["finish_reason"], answer.map(str::to_owned))
            }
        };
        match (stop_reason.as_str(), answer) {
            (Some("stop" | "end_turn") | None, Some(answer)) => Ok(answer),
            (Some("model_context_window_exceeded"), _) => {
                Err(FailureKind::TooLong.because("the prompt leaves no room for an answer"))
            }
            (reason, _) => {
                let reason = reason.unwrap_or("there is none");
                Err(FailureKind::Unanswered.because(format!("its answer did not come to an end ({reason})")))
            }
        }
    }
}

fn server_error(status: StatusCode, text: &str) -> String {
    let body: Value = serde_json::from_str(text).unwrap_or_default();
    let message = body["error"]["message"].as_str().unwrap_or(text);
    let message: String = message.chars().take(ERROR_CHARS).collect();
    format!("the server answered {status} {message}").trim_end().to_owned()
}

/// If the server does not count, the tokens are estimated, so that `--llm-max-tokens` still holds.
fn count_tokens(prompt: &Prompt, reply: &Value, opinion: &mut Opinion) {
    let tokens = |names: [&str; 2], bytes: usize| {
        let counted = names.iter().find_map(|name| reply["usage"][name].as_u64());
        let estimate = (bytes / BYTES_PER_TOKEN) as u64;
        counted.unwrap_or(estimate).min(MOST_TOKENS_COUNTED)
    };
    opinion.prompt_tokens += tokens(["prompt_tokens", "input_tokens"], prompt.bytes());
    opinion.completion_tokens += tokens(["completion_tokens", "output_tokens"], reply.to_string().len());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kind_of(anthropic: bool, status: u16, text: &str, wait: Option<Duration>) -> FailureKind {
        let provider = Provider {
            model: &Model {
                anthropic,
                ..Model::default()
            },
            key: "",
            most_requests: 1,
        };
        provider.kind_of(StatusCode::from_u16(status).unwrap(), text, wait)
    }

    #[test]
    fn only_errors_that_may_pass_are_tried_again() {
        let wait = Some(Duration::from_secs(1));
        assert_eq!(kind_of(false, 503, "", None), FailureKind::Transient(None));
        assert_eq!(kind_of(false, 429, "", None), FailureKind::Transient(None));
        assert_eq!(kind_of(true, 429, "", wait), FailureKind::Transient(wait));
        assert_eq!(kind_of(true, 429, "", None), FailureKind::Fatal);
        assert_eq!(kind_of(false, 429, "insufficient_quota", wait), FailureKind::Fatal);
        assert_eq!(kind_of(false, 401, "", None), FailureKind::Fatal);
        assert_eq!(kind_of(false, 500, "exceed_context_size", None), FailureKind::TooLong);
    }
}
