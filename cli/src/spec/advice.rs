//! The parts of a spec that advise the search: a model, and code to suspect.

use anyhow::Result;
use polysect_proto::{Model, Suspect, short};

use crate::error::usage;
use crate::options::Options;
use crate::repo::Repo;
use crate::values::millis;

const OWN_KEY: &str = "POLYSECT_LLM_KEY";
/// Each provider's usual variable is sent only to that provider.
const PROVIDERS: [(&str, &str); 2] = [
    ("https://api.openai.com/", "OPENAI_API_KEY"),
    ("https://api.anthropic.com/", "ANTHROPIC_API_KEY"),
];

pub fn key_variables() -> Vec<String> {
    PROVIDERS.iter().map(|(_, variable)| (*variable).to_owned()).collect()
}

/// `is_users_own` tells whether the user named the URL, rather than a file in the repository.
pub fn key(model: &Model, is_users_own: bool) -> String {
    let usual = PROVIDERS
        .iter()
        .filter(|(start, _)| model.url.starts_with(start))
        .map(|(_, variable)| *variable);
    let key = [OWN_KEY]
        .into_iter()
        .chain(usual)
        .find_map(|name| std::env::var(name).ok().filter(|key| !key.trim().is_empty()));
    if key.is_some() && !is_users_own {
        say!(
            "warning: a file in the repository names the model's URL, so your key is not sent there; give --llm-url yourself"
        );
    }
    key.filter(|_| is_users_own).unwrap_or_default().trim().to_owned()
}

pub fn model(options: &Options) -> Result<Option<Model>> {
    let Some(url) = options.llm_url.as_deref().filter(|url| !url.is_empty()) else {
        return if options.llm_model.is_some() && options.llm_url.is_none() {
            Err(usage(
                "--llm-model needs --llm-url; no endpoint is used unless you name it",
            ))
        } else {
            Ok(None)
        };
    };
    let Some(rest) = url
        .strip_prefix("http://")
        .or(url.strip_prefix("https://"))
        .filter(|rest| !rest.is_empty())
    else {
        return Err(usage(format!(
            "--llm-url: `{url}` is not a base URL such as http://127.0.0.1:8080/v1"
        )));
    };
    if rest.contains(['@', '?']) {
        return Err(usage(format!(
            "--llm-url is stored with the bisect, so it must hold no password or query; put the key in {OWN_KEY}"
        )));
    }
    let url = url
        .trim_end_matches('/')
        .trim_end_matches("/chat/completions")
        .trim_end_matches("/messages");
    let url = if rest.trim_end_matches('/').contains('/') {
        url.to_owned()
    } else {
        format!("{url}/v1")
    };
    let anthropic = match options.llm_api.as_deref() {
        None => url.starts_with(PROVIDERS[1].0),
        Some(api @ ("openai" | "anthropic")) => api == "anthropic",
        Some(other) => return Err(usage(format!("--llm-api takes openai or anthropic, not `{other}`"))),
    };
    let model = Model {
        url,
        name: options
            .llm_model
            .clone()
            .ok_or_else(|| usage("--llm-url needs --llm-model"))?,
        anthropic,
        brief: options.llm_brief.unwrap_or(false),
        prompt_tokens: options.llm_context.unwrap_or(Model::PROMPT_TOKENS),
        max_requests: options.llm_max_requests.unwrap_or(100),
        max_tokens: options.llm_max_tokens.unwrap_or(500_000),
        timeout_ms: Some(millis("--llm-timeout", &options.llm_timeout)?)
            .filter(|&time| time > 0)
            .unwrap_or(120_000),
    };
    check_context(model.prompt_tokens, model.brief)?;
    Ok(Some(model))
}

pub fn check_context(tokens: u32, brief: bool) -> Result<()> {
    match tokens < if brief { 500 } else { 1500 } {
        true => Err(usage(
            "--llm-context leaves no room for a diff: give at least 1500, or 500 with --llm-brief",
        )),
        false => Ok(()),
    }
}

/// `PATH`, `PATH:12` or `PATH:12-40`, in the commit `tip`. A folder stands for its files.
pub fn suspects(text: &str, repo: &Repo, tip: &str, from_root: impl Fn(&String) -> String) -> Result<Vec<Suspect>> {
    let lines = |lines: &str| {
        let (first, last) = lines.split_once(['-', ',']).unwrap_or((lines, lines));
        first.parse::<u32>().ok().zip(last.parse::<u32>().ok())
    };
    let (path, (first, last)) = text
        .rsplit_once(':')
        .and_then(|(path, rest)| Some((path, lines(rest)?)))
        .unwrap_or((text, (0, 0)));
    if first > last || first == 0 && path != text {
        return Err(usage(format!(
            "--suspect: in `{text}` the lines must count up from 1, as in main.c:10-40"
        )));
    }
    let listed = repo
        .git([
            "ls-tree",
            "-r",
            "-z",
            "--name-only",
            tip,
            "--",
            &from_root(&path.to_owned()),
        ])
        .text()
        .unwrap_or_default();
    let found: Vec<Suspect> = listed
        .split_terminator('\0')
        .take(200)
        .map(|path| Suspect {
            path: path.to_owned(),
            first,
            last,
        })
        .collect();
    if found.is_empty() {
        Err(usage(format!("--suspect: there is no {path} in {}", short(tip))))
    } else {
        Ok(found)
    }
}
