//! The file formats that pin a repository by its URL and a revision.

use std::collections::HashMap;

use quick_xml::events::Event;
use regex::{Captures, Regex};
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

/// Each URL with its revision.
type Pins = Vec<(String, String)>;

/// Empty for any other kind of file.
pub fn read(path: &str, text: &str) -> Pins {
    let text = text.trim_start_matches('\u{feff}');
    let name = path.rsplit('/').next().unwrap_or(path);
    let pins = match (name, name.rsplit('.').next().unwrap_or(name)) {
        ("Cargo.lock", _) => Some(pairs(r##""git\+([^"?#]+)[^"#]*#(\w+)""##, text)),
        ("flake.lock", _) => flake(text),
        ("DEPS", _) => Some(deps(text)),
        ("CMakeLists.txt", _) | (_, "cmake") => Some(cmake(text)),
        (_, "yml" | "yaml") if name.contains("west") => west(text),
        (_, "xml") if text.contains("<manifest") => Some(repo_manifest(text)),
        (_, "wrap") => wrap(text),
        (_, "txt" | "in" | "toml") => Some(pairs(r#"git\+(\w+://[^\s#"']+)@([^\s#"';]+)"#, text)),
        _ => None,
    };
    pins.unwrap_or_default()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// What the two groups of each match hold.
fn pairs<T: FromIterator<(String, String)>>(groups: &str, text: &str) -> T {
    let pair = |found: Captures| (found[1].to_owned(), found[2].to_owned());
    pattern(groups).captures_iter(text).map(pair).collect()
}

/// Puts each known variable's value in place of a use, which `form` finds with the name as its group.
fn expand(form: &Regex, text: &str, variables: &HashMap<String, String>) -> String {
    let value = |found: &Captures| variables.get(&found[1]).map_or(&found[0], |value| value).to_owned();
    form.replace_all(text, value).into_owned()
}

fn below(base: &str, name: &str) -> String {
    format!("{}/{name}", base.trim_end_matches('/'))
}

fn flake(text: &str) -> Option<Pins> {
    let lock: Value = serde_json::from_str(text).ok()?;
    let pin = |node: &Value| {
        let field = |name: &str| node["locked"][name].as_str();
        let hosted = |usual| {
            let host = field("host").unwrap_or(usual);
            Some(format!("https://{host}/{}/{}", field("owner")?, field("repo")?))
        };
        let url = match field("type")? {
            "github" => hosted("github.com")?,
            "gitlab" => hosted("gitlab.com")?,
            "sourcehut" => hosted("git.sr.ht")?,
            "git" => field("url")?.to_owned(),
            _ => return None,
        };
        Some((url, field("rev")?.to_owned()))
    };
    Some(lock["nodes"].as_object()?.values().filter_map(pin).collect())
}

fn west(text: &str) -> Option<Pins> {
    // The loader copies what an alias names, so a small file could fill the memory.
    if pattern(r"[\s\[,]\*\w").find_iter(text).count() > 8 {
        return None;
    }
    let documents = YamlLoader::load_from_str(text).ok()?;
    let manifest = &documents.first()?["manifest"];
    let pin = |project: &Yaml| {
        let setting = |name: &str| project[name].as_str().or(manifest["defaults"][name].as_str());
        let of_remote = || {
            let mut remotes = manifest["remotes"].as_vec()?.iter();
            let remote = remotes.find(|remote| remote["name"].as_str() == setting("remote"))?;
            Some(below(
                remote["url-base"].as_str()?,
                setting("repo-path").or(setting("name"))?,
            ))
        };
        let url = setting("url").map(str::to_owned).or_else(of_remote)?;
        Some((url, setting("revision")?.to_owned()))
    };
    Some(manifest["projects"].as_vec()?.iter().filter_map(pin).collect())
}

/// gclient's file is Python. Its URLs are sums of strings and variables.
fn deps(text: &str) -> Pins {
    let text = pattern(r"(?m)(^|\s)#.*$").replace_all(text, "").replace('"', "'");
    let variables: HashMap<String, String> = pairs(r"'(\w+)'\s*:\s*'([^']*)'", &text);
    let text = pattern(r"Var\('(\w+)'\)").replace_all(&text, "'{$1}'");
    let text = pattern(r"'\s*\+\s*'").replace_all(&text, "");
    let text = expand(&pattern(r"\{(\w+)\}"), &text, &variables);
    pairs(r"'([^'\s]+)@([^'\s@]+)'", &text)
}

fn repo_manifest(text: &str) -> Pins {
    let mut elements: Vec<(String, HashMap<String, String>)> = Vec::new();
    let mut reader = quick_xml::Reader::from_str(text);
    while let Ok(event) = reader.read_event() {
        match event {
            Event::Start(element) | Event::Empty(element) => {
                let attributes = element.attributes().flatten();
                let attributes = attributes.map(|each| (each.key.as_ref().to_owned(), each.value.into_owned()));
                elements.push((element.name().as_ref().to_owned(), attributes.collect()));
            }
            Event::Eof => break,
            _ => {}
        }
    }
    let named = |wanted: &'static str| (elements.iter()).filter_map(move |(name, all)| (name == wanted).then_some(all));
    let (default, remotes) = (named("default").next(), Vec::from_iter(named("remote")));
    let pin = |project: &HashMap<String, String>| {
        let name = project.get("remote").or_else(|| default?.get("remote"));
        let remote = remotes.iter().find(|remote| remote.get("name") == name)?;
        let url = below(remote.get("fetch")?, project.get("name")?);
        Some((url, project.get("revision")?.clone()))
    };
    named("project").filter_map(pin).collect()
}

fn cmake(text: &str) -> Pins {
    let text = pattern(r"(?m)(^|\s)#.*$").replace_all(text, "").replace('"', "");
    let variables: HashMap<String, String> = pairs(r"(?i)\bset\s*\(\s*(\w+)\s+([^\s)]+)", &text);
    let text = expand(&pattern(r"\$\{(\w+)\}"), &text, &variables);
    let pin = |call: &str| {
        let after = |key| call.split_whitespace().skip_while(|word| *word != key).nth(1);
        Some((after("GIT_REPOSITORY")?.to_owned(), after("GIT_TAG")?.to_owned()))
    };
    text.split(['(', ')']).filter_map(pin).collect()
}

fn wrap(text: &str) -> Option<Pins> {
    let mut settings: HashMap<String, String> = pairs(r"(?m)^\s*(\w+)\s*=\s*(\S+)", text);
    Some(vec![(settings.remove("url")?, settings.remove("revision")?)])
}
