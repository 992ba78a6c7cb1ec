//! The small pages that come between the others: the login, a doubt about a mark, and a failure.

use maud::html;
use polysect_text::safe::{line, text};

use super::frame::Frame;
use crate::widgets;

pub fn login(for_admins: bool, was_wrong: bool) -> String {
    let form = html! {
        section {
            @if was_wrong { p.note { "That token is not valid here." } }
            form method="post" action="/login" {
                label for="token" {
                    @if for_admins {
                        "An admin's token, such as the content of admin.token"
                    } @else {
                        "The token in the address that `polysect ui` printed"
                    }
                }
                input #token name="token" type="password" autofocus required;
                button #enter { "Open the dashboard" }
            }
        }
    };
    Frame::Still.around("A token is needed", form)
}

pub fn objections(bisect: &str, objections: &[String]) -> String {
    let content = html! {
        section #objection .asked {
            @for objection in objections {
                // After the semicolon comes advice for the terminal.
                @let fact = objection.split(';').next().unwrap_or_default();
                p { "Your mark stands, but " (line(fact)) "." }
            }
            (widgets::buttons(bisect, "objection", "", &[("undo", "Undo it")]))
            p { a #keep href={ "/b/" (bisect) } { "Keep it, and go back" } }
        }
    };
    Frame::Still.around("Are you sure?", content)
}

pub fn failure(message: &str) -> String {
    let content = html! {
        section {
            p { (text(message)) }
            p { a href="/" { "All bisects" } }
        }
    };
    Frame::Still.around("That did not work", content)
}
