//! The programs that histories are made from: their files, their harmless changes and their regressions.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::error::HistoryError;

macro_rules! programs {
    ($set:literal: $($name:literal),*) => {
        &[$(($name, include_str!(concat!("../", $set, "/", $name, ".toml")))),*]
    };
}

#[derive(Clone, Copy)]
pub enum Set {
    Evaluation,
    /// Other programs, to tune a model on.
    Training,
}

impl Set {
    /// Each program's name and its text.
    pub(crate) fn programs(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Evaluation => programs!("evaluation": "elevator", "logstat", "quiz", "thermostat", "till", "todo"),
            Self::Training => {
                programs!("training": "bank", "converter", "library", "parking", "payroll", "shipping", "vending")
            }
        }
    }
}

/// Each file's path and its text.
pub type Files = BTreeMap<String, String>;

#[derive(Deserialize)]
pub struct Program {
    pub files: Files,
    #[serde(rename = "change")]
    pub changes: Vec<Change>,
    #[serde(rename = "regression")]
    pub bad_changes: Vec<BadChange>,
}

#[derive(Deserialize)]
pub struct Change {
    pub subject: String,
    edits: Vec<Edit>,
}

/// Replaces `old` with `new`, or appends `new` if `old` is empty.
#[derive(Deserialize)]
struct Edit {
    file: String,
    old: String,
    new: String,
}

#[derive(Deserialize)]
pub struct BadChange {
    pub category: String,
    pub symptom: String,
    pub check: String,
    #[serde(flatten)]
    pub change: Change,
}

impl Change {
    pub fn apply(&self, files: &mut Files) -> Result<(), HistoryError> {
        for Edit { file, old, new } in &self.edits {
            let text = files.entry(file.clone()).or_default();
            if old.is_empty() {
                text.push_str(new);
                continue;
            }
            let times = text.matches(old).count();
            if times != 1 {
                return Err(HistoryError::Edit {
                    subject: self.subject.clone(),
                    file: file.clone(),
                    times,
                });
            }
            *text = text.replace(old, new);
        }
        Ok(())
    }
}
