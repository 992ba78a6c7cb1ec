//! Few-shot examples: diffs that a model got wrong, shown to it with their right answers before a similar one.

use polysect_proto::Model;
use polysect_text::key;

use super::prompt::{self, Prompt};
use super::words::{Field, Query};

const MOST_SHOTS: usize = 3;

#[derive(Clone)]
pub struct Lesson {
    /// The user's part of the prompt.
    pub question: String,
    pub diff: String,
    /// In the brief and in the full form.
    pub answers: [String; 2],
}

/// Adds the lessons whose diffs are most like the prompt's, as far as there is room. Returns their digests.
pub fn add(prompt: &mut Prompt, model: &Model, lessons: &[Lesson]) -> Vec<String> {
    // The words of a diff's own layout would make any two alike.
    let code = |diff: &str| {
        diff.lines()
            .map(|line| line.strip_prefix("file ").unwrap_or(line))
            .filter(|line| !line.starts_with("@@"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let query = Query::new(&code(&prompt.diff), "");
    let fields: Vec<Field> = lessons.iter().map(|lesson| query.field([code(&lesson.diff)])).collect();
    let mut ranked: Vec<(f64, &Lesson)> = query.score(&fields).into_iter().zip(lessons).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, lesson) in ranked.into_iter().filter(|(score, _)| *score > 0.0) {
        let shot = (
            lesson.question.clone(),
            lesson.answers[usize::from(!model.brief)].clone(),
        );
        let fits = prompt.bytes() + shot.0.len() + shot.1.len() <= prompt::budget(model);
        if fits && prompt.shots.len() < MOST_SHOTS && !prompt.shots.contains(&shot) {
            // The likest goes last, next to the question.
            prompt.shots.insert(0, shot);
        }
    }
    let mut digests: Vec<String> = prompt
        .shots
        .iter()
        .map(|(question, answer)| key([question, answer]))
        .collect();
    digests.sort();
    digests
}
