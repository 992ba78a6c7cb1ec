//! The queue of a model's labels.

use axum::Extension;
use axum::extract::Form;
use axum::response::{Html, IntoResponse, Redirect};
use maud::{Markup, html};
use polysect_proto::label::State;
use polysect_proto::{Label, Verdict};

use super::backend::Viewer;
use super::{Reply, pages, parts};
use crate::commands::label;
use crate::error::{explain, usage};
use crate::show::line;

const MOST_SHOWN: usize = 20;

#[derive(serde::Deserialize)]
pub struct Click {
    id: String,
    /// `good`, `bad` or `discard`.
    action: String,
}

fn card(label: &Label) -> Markup {
    let name = |mark: Verdict| match label.proposed() {
        Verdict::Unspecified => format!("It is {}", mark.word()),
        proposed if proposed == mark => format!("Accept: {}", mark.word()),
        _ => format!("Correct: {}", mark.word()),
    };
    html! {
        h3 { (parts::commit(&label.example().commit, &label.subject)) }
        .beside {
            div {
                p { "Does it show this after the diff? " q { (line(&label.symptom)) } }
                @if label.proposed() != Verdict::Unspecified {
                    p { "The model says " (parts::badge(label.proposed())) " " span.faint { (label::sureness(label)) } }
                }
                @for reason in label.reasoning.lines() { p.faint { (line(reason)) } }
                form method="post" action="/labels" {
                    input type="hidden" name="id" value=(label.id);
                    @for mark in [Verdict::Good, Verdict::Bad] {
                        button id={ "label-" (label.id) "-" (mark.word()) } class=(mark.word()) name="action" value=(mark.word()) { (name(mark)) }
                    }
                    button id={ "label-" (label.id) "-discard" } name="action" value="discard" { "Discard" }
                }
            }
            (parts::diff(&label.diff))
        }
    }
}

pub async fn queue(Extension(viewer): Extension<Viewer>) -> Reply {
    let queue = label::list(&viewer.connection, true).await?;
    let cards = html! {
        @if queue.is_empty() { p { "No label waits for you; " code { "polysect label" } " has a model label a range." } }
        @for label in queue.iter().take(MOST_SHOWN) { (card(label)) }
    };
    Ok(Html(pages::labels(queue.len(), cards)).into_response())
}

pub async fn decide(Extension(viewer): Extension<Viewer>, Form(click): Form<Click>) -> Reply {
    let mark = match &*click.action {
        "discard" => None,
        word @ ("good" | "bad") => Some(Verdict::bad_if(word == "bad")),
        _ => return Err(usage("a decision is good, bad or discard").into()),
    };
    if label::decide(&viewer.connection, &click.id, mark).await?.state() == State::Corrected {
        tokio::spawn(async move {
            let asked = async {
                let mut labels = label::ask_again(&viewer.connection, viewer.is_local()).await?;
                while labels.message().await?.is_some() {}
                anyhow::Ok(())
            };
            if let Err(error) = asked.await {
                tracing::warn!("the queue of labels was not asked again: {}", explain(&error).1);
            }
        });
    }
    Ok(Redirect::to("/labels").into_response())
}
