//! The words that a symptom and a change may have in common.

use std::collections::HashMap;

const COMMON: &str = "a about after all an and another any are as at back be because been before but by can could did do does \
    each for from get gets had has have how i if in instead into is it its longer me my no not now of on one only or other our \
    out same so some sometimes still than that the their them then there these they this though to too up us used was we were what \
    when where which while will with would you your";

/// Calls `visit` with the stem of each word, and of each part of a name such as `openFile` or `open_file`.
pub fn each(text: &str, mut visit: impl FnMut(&str)) {
    let (mut word, mut lower) = (String::new(), false);
    for c in text.chars().chain([' ']) {
        if !c.is_alphabetic() || lower && c.is_uppercase() {
            if word.len() > 1 {
                visit(stem(&word));
            }
            word.clear();
        }
        lower = c.is_lowercase();
        word.extend(c.to_lowercase().filter(|_| c.is_alphabetic()));
    }
}

fn stem(word: &str) -> &str {
    let cut = |word: &'_ str, endings: &[&str]| {
        endings
            .iter()
            .find(|ending| word.ends_with(*ending) && word.len() >= ending.len() + 3)
            .map_or(0, |ending| ending.len())
    };
    let word = &word[..word.len()
        - if word.ends_with("ss") {
            0
        } else {
            cut(word, &["ing", "ed", "es", "s"])
        }];
    let word = &word[..word.len() - cut(word, &["e"])];
    word.char_indices().nth(7).map_or(word, |(end, _)| &word[..end])
}

/// What to look for: each stem with its place in `weights`.
pub struct Query {
    places: HashMap<String, usize>,
    pub weights: Vec<f64>,
}

impl Query {
    /// The output's words count for less, and for less each the more of them there are.
    pub fn new(symptom: &str, output: &str) -> Self {
        let mut common = Vec::new();
        each(COMMON, |word| common.push(word.to_owned()));
        let stems = |text: &str| {
            let mut stems: Vec<String> = Vec::new();
            each(text, |word| {
                stems.extend(
                    (!common.iter().chain(&stems).any(|other| other == word) && stems.len() < 200)
                        .then(|| word.to_owned()),
                )
            });
            stems
        };
        let (told, seen) = (
            stems(symptom),
            stems(&output.lines().rev().take(30).collect::<Vec<_>>().join("\n")),
        );
        let weight = (5.0 / seen.len() as f64).min(0.5);
        let mut query = Self {
            places: HashMap::new(),
            weights: Vec::new(),
        };
        for (stem, weight) in told
            .into_iter()
            .map(|stem| (stem, 1.0))
            .chain(seen.into_iter().map(|stem| (stem, weight)))
        {
            if !query.places.contains_key(&stem) {
                query.places.insert(stem, query.weights.len());
                query.weights.push(weight);
            }
        }
        query
    }

    pub fn count(&self, text: &str, field: &mut Field) {
        each(text, |word| {
            field.words += 1.0;
            self.places
                .get(word)
                .into_iter()
                .for_each(|&place| *field.hits.entry(place).or_default() += 1.0);
        });
    }

    pub fn field(&self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Field {
        let mut field = Field::default();
        texts.into_iter().for_each(|text| self.count(text.as_ref(), &mut field));
        field
    }

    /// The BM25 score of each field among the others.
    pub fn score<'a>(&self, fields: impl IntoIterator<Item = &'a Field>) -> Vec<f64> {
        let fields: Vec<&Field> = fields.into_iter().collect();
        let (count, mut holders) = (fields.len() as f64, vec![0.0; self.weights.len()]);
        fields
            .iter()
            .flat_map(|field| field.hits.keys())
            .for_each(|&place| holders[place] += 1.0);
        let usual = fields.iter().map(|field| field.words).sum::<f64>().max(1.0) / count;
        let term = |field: &Field, place: usize, hits: f64| {
            let rarity = (1.0 + (count - holders[place] + 0.5) / (holders[place] + 0.5)).ln();
            self.weights[place] * rarity * hits * 2.2 / (hits + 1.2 * (0.5 + 0.5 * field.words / usual))
        };
        fields
            .iter()
            .map(|field| field.hits.iter().map(|(&place, &hits)| term(field, place, hits)).sum())
            .collect()
    }
}

/// What one text holds of a query.
#[derive(Default)]
pub struct Field {
    hits: std::collections::BTreeMap<usize, f64>,
    words: f64,
}

#[test]
fn names_and_inflections_meet_in_their_stems() {
    let stems = |text| {
        let mut stems = Vec::new();
        each(text, |word| stems.push(word.to_owned()));
        stems
    };
    assert_eq!(
        stems("Parsing quoted values, classes"),
        stems("parseQuote(value_class)")
    );
}
