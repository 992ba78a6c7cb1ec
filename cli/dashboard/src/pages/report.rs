//! The HTML report: a bisect's page as one file, with its pictures inside it.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use maud::html;
use polysect_client::kept::StepFiles;
use polysect_proto::{Connection, Status};

use super::bisect;
use super::frame::{Frame, section};
use crate::sections::gallery;

/// Each commit has two.
const MOST_PICTURES: usize = 80;
const LARGEST_PIXELS: u32 = 480;

/// `output` is the end of what a failing run printed.
pub async fn report(connection: &Connection, status: &Status, output: &str) -> String {
    let files = StepFiles::new(connection, &status.id);
    let mut inlined = HashMap::new();
    for picture in gallery::pictures(status).into_iter().take(MOST_PICTURES) {
        let png = picture.png(files, LARGEST_PIXELS).await.unwrap_or_default();
        let address = format!("data:image/png;base64,{}", BASE64_STANDARD.encode(png));
        inlined.insert(picture, address);
    }
    let address = |picture| inlined.get(&picture).cloned().unwrap_or_default();
    let content = html! {
        (bisect::sections(status, false, address))
        (section("output", "The end of the failure's output", !output.is_empty(), || html! { pre { (output) } }))
    };
    Frame::Report.around(&bisect::title(status), content)
}
