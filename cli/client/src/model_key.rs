//! Finds the key for a model's endpoint in the environment.

pub const OWN_VARIABLE: &str = "POLYSECT_LLM_KEY";
pub const ANTHROPIC_URL: &str = "https://api.anthropic.com/";

/// Each provider's URL, and its usual variable. That key is sent to no other endpoint.
const PROVIDERS: [(&str, &str); 2] = [
    ("https://api.openai.com/", "OPENAI_API_KEY"),
    (ANTHROPIC_URL, "ANTHROPIC_API_KEY"),
];

/// The providers' variables, which no build or test may see.
pub fn provider_variables() -> impl Iterator<Item = &'static str> {
    PROVIDERS.into_iter().map(|(_, variable)| variable)
}

/// Empty if there is none.
pub fn for_url(url: &str) -> String {
    let providers = PROVIDERS.into_iter().filter(|(start, _)| url.starts_with(start));
    let variables = [OWN_VARIABLE]
        .into_iter()
        .chain(providers.map(|(_, variable)| variable));
    variables
        .filter_map(|name| std::env::var(name).ok())
        .map(|key| key.trim().to_owned())
        .find(|key| !key.is_empty())
        .unwrap_or_default()
}
