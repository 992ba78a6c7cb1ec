//! Lessons: diffs that a model got wrong. It is shown them, with their right answers, before a similar diff.

use polysect_engine::{Mark, Model};
use polysect_text::key;

use crate::form::Form;
use crate::prompt::{self, Prompt, Shot};
use crate::words::Query;

const MOST_SHOTS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    /// The user's part of the prompt.
    pub question: String,
    pub diff: String,
    pub symptom: String,
    pub find_fix: bool,
    /// The right mark.
    pub mark: Mark,
}

/// Adds the lessons whose diffs are most like `diff`, as far as there is room. Returns their digests, sorted.
pub fn add_shots(prompt: &mut Prompt, diff: &str, model: &Model, lessons: &[Lesson]) -> Vec<String> {
    let query = Query::new(&without_layout(diff), "");
    let counts = |lesson: &&Lesson| query.counts([without_layout(&lesson.diff)]);
    let ranking = query.rank(lessons.iter().collect(), counts);

    for (lesson, _) in ranking.into_iter().filter(|(_, score)| *score > 0.0) {
        let shot = Shot {
            question: lesson.question.clone(),
            answer: Form::of(model).right_answer(&lesson.symptom, lesson.mark, lesson.find_fix),
        };
        let fits = prompt.bytes() + shot.bytes() <= prompt::budget(model);
        if fits && prompt.shots.len() < MOST_SHOTS && !prompt.shots.contains(&shot) {
            // The most similar one ends up last, next to the real question.
            prompt.shots.insert(0, shot);
        }
    }

    let digest = |shot: &Shot| key([&shot.question, &shot.answer]);
    let mut digests: Vec<String> = prompt.shots.iter().map(digest).collect();
    digests.sort();
    digests
}

/// Every excerpt has words such as `file`, which would make any two look alike.
fn without_layout(excerpt: &str) -> String {
    let lines = excerpt.lines().map(|line| line.strip_prefix("file ").unwrap_or(line));
    let lines: Vec<&str> = lines.filter(|line| !line.starts_with("@@")).collect();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use polysect_engine::Chat;

    use super::*;

    fn questions_shown(prompt_tokens: u32) -> Vec<String> {
        let lesson = |question: &str, code: &str| Lesson {
            question: question.to_owned(),
            diff: format!("file x\n+{code}\n"),
            symptom: String::new(),
            find_fix: false,
            mark: Mark::Bad,
        };
        let lessons = [
            lesson("like", "round(tax)"),
            lesson("unlike", "draw(menu)"),
            lesson("somewhat", "print(tax)"),
        ];
        let model = Model {
            brief: true,
            prompt_tokens,
            ..Model::default()
        };
        let mut prompt = Prompt {
            chat: Chat::default(),
            shots: Vec::new(),
            form: Form::Brief,
        };
        add_shots(&mut prompt, "file y\n-round(tax)\n", &model, &lessons);
        prompt.shots.into_iter().map(|shot| shot.question).collect()
    }

    #[test]
    fn similar_lessons_are_shown_as_far_as_there_is_room() {
        assert_eq!(questions_shown(1000), ["somewhat", "like"]);
        assert_eq!(questions_shown(10), ["like"]);
    }
}
