//! The forms that a model fills in. A server may not enforce the schema, so every answer is checked here.

use polysect_proto::{Model, Opinion, Verdict};
use serde_json::{Map, Value, json};

const MOST_SHORTLISTED: usize = 6;
const TEXT_CHARS: usize = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Verdict,
    Brief,
    Shortlist,
    Failure,
}

/// Every field is required and there are no bounds, as strict schemas demand.
fn object(fields: Vec<(&str, Value)>) -> Value {
    let required: Vec<&str> = fields.iter().map(|(name, _)| *name).collect();
    let properties: Map<String, Value> = fields
        .iter()
        .map(|(name, field)| ((*name).to_owned(), field.clone()))
        .collect();
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required})
}

fn plain(kind: &str, about: &str) -> Value {
    json!({"type": kind, "description": about})
}

fn one_of(words: &[&str], about: &str) -> Value {
    json!({"type": "string", "enum": words, "description": about})
}

fn list(item: Value, about: &str) -> Value {
    json!({"type": "array", "items": item, "description": about})
}

fn check(schema: &Value, value: &Value, name: &str) -> Result<(), String> {
    let fits = match schema["type"].as_str() {
        Some("object") if value.is_object() => {
            return schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .try_for_each(|(name, field)| check(field, &value[name], name));
        }
        Some("array") if value.is_array() => {
            return value
                .as_array()
                .into_iter()
                .flatten()
                .try_for_each(|item| check(&schema["items"], item, name));
        }
        Some("string") => value.as_str().is_some_and(|text| {
            schema["enum"]
                .as_array()
                .is_none_or(|words| words.contains(&text.to_lowercase().into()))
        }),
        Some("integer") => value.as_u64().is_some_and(|percent| percent <= 100),
        Some("boolean") => value.is_boolean(),
        _ => false,
    };
    if fits {
        Ok(())
    } else {
        Err(format!("{name} is missing or wrong"))
    }
}

impl Form {
    /// The form in which this model gives its verdicts.
    pub fn of(model: &Model) -> Self {
        if model.brief { Self::Brief } else { Self::Verdict }
    }

    /// A verdict in this form that says no more than is known: the mark.
    pub fn answer(self, symptom: &str, mark: Verdict, changed: bool) -> String {
        match self {
            Self::Verdict => json!({
                "target_behaviour": symptom,
                "has_compile_error": false,
                "behaviour_change": match mark { _ if !changed => "none", Verdict::Bad => "intro", _ => "del" },
                "behaviour_confidence": 100,
                "sem_edits": [],
                "counterfactual_fix": "",
                "reasoning_chain": [],
                "reflection": "",
                "bisect_mark": mark.word(),
            }),
            _ => json!({"bisect_mark": mark.word()}),
        }
        .to_string()
    }

    /// The order of the fields is the order of thought, so the mark comes last.
    pub fn schema(self) -> Value {
        let mark = (
            "bisect_mark",
            one_of(
                &["good", "bad"],
                "bad when the program shows the symptom once the diff is applied",
            ),
        );
        let edit = object(vec![
            ("id", plain("string", "a short name for the edit")),
            ("kind", plain("string", "add, modify, delete or move")),
            (
                "semantic",
                plain("boolean", "whether it can alter what the program does"),
            ),
            ("behaviour", plain("string", "how the program acts with it")),
            (
                "likelihood",
                plain("integer", "the chance that it is the cause, from 0 to 100"),
            ),
            ("dependency", plain("string", "the code that it depends on or bears on")),
            ("precedent", plain("string", "the code as it was")),
        ]);
        object(match self {
            Self::Brief => vec![mark],
            Self::Verdict => vec![
                ("target_behaviour", plain("string", "the symptom, in your own words")),
                (
                    "has_compile_error",
                    plain("boolean", "whether the code would fail to build"),
                ),
                (
                    "behaviour_change",
                    one_of(
                        &["intro", "del", "modify", "none"],
                        "the diff's effect on that behaviour",
                    ),
                ),
                (
                    "behaviour_confidence",
                    plain("integer", "how sure you are of that, from 0 to 100"),
                ),
                ("sem_edits", list(edit, "the edits that matter, at most three")),
                (
                    "counterfactual_fix",
                    plain("string", "an edit that would make the symptom go away"),
                ),
                (
                    "reasoning_chain",
                    list(
                        json!({"type": "string"}),
                        "the facts behind your mark that a reader can check",
                    ),
                ),
                ("reflection", plain("string", "how this answer might be mistaken")),
                mark,
            ],
            Self::Shortlist => vec![(
                "commits",
                list(
                    json!({"type": "string"}),
                    "at most six hashes from the list, the likeliest first",
                ),
            )],
            Self::Failure => vec![
                ("reason", plain("string", "what the output shows, in one sentence")),
                ("confidence", plain("integer", "how sure you are, from 0 to 100")),
                ("same_failure", plain("boolean", "whether the output shows the symptom")),
            ],
        })
    }

    /// Room for the answer. A model that reasons first spends some of it on that.
    pub fn answer_tokens(self) -> u32 {
        if self == Self::Verdict { 1500 } else { 300 }
    }

    /// The JSON object in a reply. Some models think aloud first, or fence their answer.
    pub fn object(reply: &str) -> Option<&str> {
        let reply = reply.rsplit("</think>").next()?;
        reply.get(reply.find('{')?..=reply.rfind('}')?)
    }

    /// A shortlist may name only commits that are `among` those offered.
    pub fn read(self, reply: &str, among: &[String], opinion: &mut Opinion) -> Result<(), String> {
        let text = Self::object(reply).ok_or("it holds no JSON")?;
        let answer: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
        check(&self.schema(), &answer, "the answer")?;
        let texts = |name: &str| {
            answer[name]
                .as_array()
                .into_iter()
                .flatten()
                .chain([&answer[name]])
                .filter_map(Value::as_str)
        };
        let text = |name: &str| {
            texts(name)
                .collect::<Vec<_>>()
                .join("\n")
                .chars()
                .take(TEXT_CHARS)
                .collect::<String>()
        };
        let percent = |name: &str| answer[name].as_u64().unwrap_or(0) as u32;

        match self {
            Self::Shortlist => {
                let offered = |start: &str| {
                    among
                        .iter()
                        .find(|hash| start.trim().len() >= 7 && hash.starts_with(start.trim()))
                        .cloned()
                };
                opinion.shortlist = texts("commits").filter_map(offered).take(MOST_SHORTLISTED).collect();
            }
            Self::Failure => {
                opinion.set_verdict(Verdict::bad_if(answer["same_failure"] == true));
                (opinion.confidence, opinion.reasoning) = (percent("confidence"), text("reason"));
            }
            Self::Verdict | Self::Brief => {
                opinion.set_verdict(Verdict::bad_if(text("bisect_mark").eq_ignore_ascii_case("bad")));
                // Code that does not build has no behaviour to be sure of.
                opinion.confidence = if answer["has_compile_error"] == true || self == Self::Brief {
                    0
                } else {
                    percent("behaviour_confidence")
                };
                (opinion.reasoning, opinion.fix) = (text("reasoning_chain"), text("counterfactual_fix"));
            }
        }
        Ok(())
    }
}

#[test]
fn only_an_answer_in_the_form_counts() {
    let read = |form: Form, reply: &str| {
        let mut opinion = Opinion::default();
        form.read(reply, &["abcdef0123".to_owned()], &mut opinion)
            .map(|()| opinion)
    };
    assert_eq!(
        read(Form::Brief, "<think>{}</think>```json\n{\"bisect_mark\": \"Bad\"}\n```")
            .unwrap()
            .verdict(),
        Verdict::Bad
    );
    for reply in [
        "bad",
        "} {",
        "{\"bisect_mark\": \"maybe\"}",
        "{\"bisect_mark\": \"bad\"",
    ] {
        assert!(read(Form::Brief, reply).is_err(), "{reply}");
    }
    for form in [Form::Brief, Form::Verdict] {
        assert_eq!(
            read(form, &form.answer("it \"hangs\"", Verdict::Good, false))
                .unwrap()
                .verdict(),
            Verdict::Good
        );
    }
    assert!(
        read(Form::Verdict, "{\"bisect_mark\": \"bad\"}")
            .unwrap_err()
            .contains("target_behaviour")
    );
    assert!(
        read(
            Form::Failure,
            "{\"reason\": \"\", \"confidence\": 101, \"same_failure\": true}"
        )
        .is_err()
    );
    assert_eq!(
        read(Form::Shortlist, "{\"commits\": [\"\", \"1234567\", \"abcdef0\"]}")
            .unwrap()
            .shortlist,
        ["abcdef0123"]
    );
}
