//! What every page has around its content.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use polysect_text::safe::line;

pub const STYLE: &str = include_str!("../../assets/style.css");
pub const SCRIPT: &str = include_str!("../../assets/live.js");

const REPORT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

#[derive(Clone, Copy, PartialEq)]
pub enum Frame {
    /// The browser fetches the page every second, and swaps in the sections that have changed.
    Live,
    Still,
    /// One file, with no link to anything outside it.
    Report,
}

impl Frame {
    pub fn around(self, title: &str, content: Markup) -> String {
        let is_report = self == Self::Report;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (line(title)) }
                    link rel="icon" href="data:,";
                    @if is_report {
                        meta http-equiv="Content-Security-Policy" content=(REPORT_POLICY);
                        style { (PreEscaped(STYLE)) }
                    } @else {
                        link rel="stylesheet" href="/style.css";
                    }
                    @if self == Self::Live { script src="/live.js" defer {} }
                }
                body {
                    header {
                        a.home href=[(!is_report).then_some("/")] { "polysect" }
                        h1 { (line(title)) }
                        span #offline role="status" {}
                    }
                    main { (content) }
                }
            }
        };
        page.into_string()
    }
}

/// A section that is not shown is still on the page, empty, so that a later update can fill it.
pub fn section(id: &str, title: &str, shown: bool, content: impl FnOnce() -> Markup) -> Markup {
    html! {
        section id=(id) hidden[!shown] {
            @if shown { h2 { (title) } (content()) }
        }
    }
}
