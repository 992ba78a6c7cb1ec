//! The way down from the culprit, as a path: the commit, the commits inside its dependencies, and the hunks.

use maud::{Markup, html};
use polysect_client::{below, summary};
use polysect_proto::Status;
use polysect_text::safe::line;

use crate::widgets::{commit, diff};

pub fn path(status: &Status) -> Markup {
    html! {
        ol.path {
            @if let Some(culprit) = &status.culprit { li { p { (commit(&culprit.hash, &culprit.subject)) (line(&below::scope(status))) } } }
            @for level in &status.below {
                li {
                    p.faint { (below::movement(level)) }
                    @if let Some(culprit) = &level.culprit {
                        p { strong { (line(&culprit.subject)) } }
                        p { code { (culprit.hash) } }
                        p.faint { (line(&culprit.author)) ", " (summary::commit_date(culprit)) }
                    }
                    p { (below::finding(level)) }
                }
            }
            @if let Some(hunks) = &status.hunks {
                li {
                    p { strong { (below::reduction(hunks)) } }
                    @if !hunks.diff.is_empty() { (diff(&String::from_utf8_lossy(&hunks.diff))) }
                }
            }
        }
    }
}
