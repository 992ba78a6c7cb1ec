//! Noticing that a commit moves a pinned dependency. Nothing here fetches anything.

mod formats;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::user::location::is_url;

/// A larger file is not read for pins.
pub const LARGEST_FILE: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Moved {
    pub file: String,
    /// None if the file's format does not tell it.
    pub url: Option<String>,
}

static HASH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[0-9a-f]{40}\b").expect("a valid pattern"));

/// The pins that differ between two versions of a file.
pub fn moved(file: &str, before: &str, after: &str) -> Vec<Moved> {
    let (old, new) = (formats::read(file, before), formats::read(file, after));
    let has_moved = |pin: &&(String, String)| !old.contains(pin) && old.iter().any(|(url, _)| *url == pin.0);
    let urls: BTreeSet<&String> = new.iter().filter(has_moved).map(|(url, _)| url).collect();
    let mut urls: Vec<Option<String>> = urls
        .into_iter()
        .map(|url| is_plain_url(url).then(|| url.clone()))
        .collect();
    if urls.is_empty() && swaps_a_hash(before, after) {
        urls.push(None);
    }
    let file = file.to_owned();
    urls.into_iter()
        .map(|url| Moved {
            file: file.clone(),
            url,
        })
        .collect()
}

/// The URL of each repository that the file pins.
pub fn urls(file: &str, text: &str) -> BTreeSet<String> {
    let urls = formats::read(file, text).into_iter().map(|(url, _)| url);
    urls.filter(|url| is_plain_url(url)).collect()
}

/// The user may paste it, so it must not name a remote helper such as `ext::`.
fn is_plain_url(url: &str) -> bool {
    (is_url(url) || url.starts_with('/')) && !url.contains("::") && !url.starts_with('-') && !url.contains(['$', '{'])
}

/// Whether some line differs only in a hash that the other version lacks.
fn swaps_a_hash(before: &str, after: &str) -> bool {
    let forms = |text: &str, other: &str| -> BTreeSet<String> {
        let known: BTreeSet<&str> = HASH.find_iter(other).map(|hash| hash.as_str()).collect();
        let has_own = |line: &&str| HASH.find_iter(line).any(|hash| !known.contains(hash.as_str()));
        // The `index` line of a patch.
        let lines = text.lines().filter(|line| !line.starts_with("index ")).filter(has_own);
        lines
            .map(|line| HASH.replace_all(line.trim(), "").into_owned())
            .collect()
    };
    !forms(before, after).is_disjoint(&forms(after, before))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn urls_moved(file: &str, form: &str) -> Vec<Option<String>> {
        let [before, after] = ["1", "2"].map(|digit| form.replace("REV", &digit.repeat(40)));
        moved(file, &before, &after)
            .into_iter()
            .map(|moved| moved.url)
            .collect()
    }

    #[test]
    fn each_format_tells_the_url_of_the_pin_that_moved() {
        let files = [
            (
                "Cargo.lock",
                "source = \"git+https://example.org/other#aaaaaaa\"\r\n\
                 source = \"git+https://example.org/team/dep?branch=main#REV\"\r\n",
            ),
            (
                "flake.lock",
                r#"{"nodes": {"root": {}, "dep": {"locked":
                    {"type": "gitlab", "host": "example.org", "owner": "team", "repo": "dep", "rev": "REV"}}}}"#,
            ),
            (
                "app/west.yml",
                "manifest:\n  defaults: {remote: up}\n  remotes:\n  - {name: up, url-base: https://example.org/team}\n  \
                 projects:\n  - {name: other, revision: v1}\n  - name: hal\n    repo-path: dep\n    revision: xREV\n",
            ),
            (
                "DEPS",
                "vars = {'git': 'https://example.org', # it's ours\n \"rev\": 'REV'}\n\
                 deps = {'a': Var('git') + '/other@v1', 'b': {'url': '{git}/team/dep' + '@' +\n Var('rev')}}",
            ),
            (
                "default.xml",
                r#"<manifest><remote name="up" fetch="https://example.org/"/><default remote="up" revision="main"/>
                   <project name="team/dep" revision="REV"/><project name="other"/></manifest>"#,
            ),
            (
                "cmake/deps.cmake",
                "set(DEP_TAG \"REV\")\nFetchContent_Declare(dep # (ours)\n GIT_TAG ${DEP_TAG}\n \
                 GIT_REPOSITORY \"https://example.org/team/dep\")",
            ),
            (
                "subprojects/dep.wrap",
                "\u{feff}[wrap-git]\r\nurl = https://example.org/team/dep\r\nrevision=REV\r\n",
            ),
            (
                "requirements-dev.txt",
                "other==1.0\ndep @ git+https://example.org/team/dep@REV#egg=dep\n",
            ),
        ];
        for (file, form) in files {
            let expected = [Some("https://example.org/team/dep".to_owned())];
            assert_eq!(urls_moved(file, form), expected, "{file}");
        }
    }

    #[test]
    fn any_other_file_that_swaps_a_hash_has_no_url_and_nor_has_a_remote_helper() {
        assert_eq!(urls_moved("llvm-hash.txt", "REV\n"), [None]);
        assert_eq!(urls_moved("a.wrap", "url = ext::sh -c x\nrevision = REV"), [None]);
        assert_eq!(urls_moved("sums.txt", "REVREV\n"), []);
    }
}
