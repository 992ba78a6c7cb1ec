//! The pictures that the test wrote, each beside its difference from the good end's.

use maud::{Markup, html};
use polysect_proto::{PICTURE, Probe, Status, short};
use polysect_text::safe::line;

use crate::pictures::Picture;
use crate::widgets::{MARKS, badge, buttons, commit};

const DESCRIPTIONS: [&str; 2] = ["The picture", "Its difference from the good end's"];

struct Figure<'a> {
    step: &'a Probe,
    pair: [Picture; 2],
}

/// The latest picture of each commit, oldest commit first.
fn figures(status: &Status) -> Vec<Figure<'_>> {
    let spec = status.spec();
    if spec.steps().picture.is_empty() {
        return Vec::new();
    }
    let has_picture = |probe: &&Probe| probe.kept.iter().any(|name| name == PICTURE);
    let mut steps: Vec<&Probe> = status.probes.iter().rev().filter(has_picture).collect();
    steps.sort_by_key(|step| (step.place, &step.commit));
    steps.dedup_by_key(|step| &step.commit);

    let at_good_end = steps.iter().find(|step| spec.good.contains(&step.commit));
    let reference = at_good_end.map_or(0, |step| step.number);
    let pair = |step| [0, reference].map(|against| Picture { step, against });
    let figures = steps.into_iter().map(|step| Figure {
        step,
        pair: pair(step.number),
    });
    figures.collect()
}

/// All that the section shows, in its order.
pub fn pictures(status: &Status) -> Vec<Picture> {
    figures(status).into_iter().flat_map(|figure| figure.pair).collect()
}

pub fn section(status: &Status, live: bool, address: impl Fn(Picture) -> String) -> Markup {
    html! {
        p.faint { "Oldest first. Beside each picture is how it differs from the good end's." }
        .gallery {
            @for each in figures(status) { (figure(status, &each, live, &address)) }
        }
    }
}

fn figure(status: &Status, figure: &Figure, live: bool, address: impl Fn(Picture) -> String) -> Markup {
    let hash = &figure.step.commit;
    let is_its_mark = |probe: &&Probe| probe.source == "human" && probe.counts && probe.commit == *hash;
    let judgement = status.probes.iter().rfind(is_its_mark).unwrap_or(figure.step);
    let is_asked = status.halt.as_ref().is_some_and(|halt| halt.commit == *hash);
    html! {
        figure class=[is_asked.then_some("asked")] {
            .pair {
                @for (picture, description) in figure.pair.into_iter().zip(DESCRIPTIONS) {
                    @let source = address(picture);
                    a href=[live.then_some(&source)] { img src=(source) alt=(description); }
                }
            }
            figcaption {
                (badge(judgement.verdict())) " " (commit(hash, &figure.step.subject))
                br;
                span.faint { (line(&judgement.reason)) }
            }
            @if live { (buttons(&status.id, short(hash), hash, &MARKS)) }
        }
    }
}
