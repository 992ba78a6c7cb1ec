//! The scripts that commands run without carrying them: tracked ones, and those named by an absolute path.

use polysect_proto::Steps;
use polysect_repo::user::Repo;

use super::script::small_text;

/// Their text as it is today. It is only searched for hints, since other commits and machines have their own.
pub fn text(repo: &Repo, steps: &Steps) -> String {
    let lines = [&steps.setup, &steps.build, &steps.test];
    let words = lines
        .into_iter()
        .flat_map(|line| shell_words::split(line).unwrap_or_default());
    let texts = words.filter_map(|word| {
        let text = small_text(&repo.root.as_ref()?.join(&word))?;
        (text.starts_with("#!") || word.ends_with(".sh")).then_some(text + "\n")
    });
    texts.collect()
}
