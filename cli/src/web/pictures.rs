//! Pictures for the gallery. A picture is decoded and written anew, so only pixels reach the browser.

use std::io::Cursor;

use anyhow::Result;
use image::{DynamicImage, ImageFormat, Rgba, RgbaImage};
use polysect_proto::{Connection, PICTURE};
use polysect_store::blocking;

use crate::kept;

/// The other picture, pale, and dark where this one differs from it.
fn difference(picture: &RgbaImage, other: &RgbaImage) -> RgbaImage {
    RgbaImage::from_fn(picture.width(), picture.height(), |x, y| {
        let Some(theirs) = other.get_pixel_checked(x, y) else {
            return Rgba([170, 0, 120, 255]);
        };
        let apart = picture[(x, y)]
            .0
            .iter()
            .zip(theirs.0)
            .map(|(ours, theirs)| ours.abs_diff(theirs))
            .max()
            .unwrap_or(0);
        let (share, pale) = ((f32::from(apart) / 64.0).min(1.0), 215.0 + f32::from(theirs[1]) / 6.4);
        let [red, green, blue] = [170.0, 0.0, 120.0].map(|strong: f32| (share * strong + (1.0 - share) * pale) as u8);
        Rgba([red, green, blue, 255])
    })
}

/// A step's picture, or its difference from that of step `against`, at most `widest` pixels each way.
pub async fn png(connection: &Connection, id: &str, number: u32, against: u32, widest: u32) -> Result<Vec<u8>> {
    let name = format!("out/{PICTURE}");
    let own = kept::read(connection, id, number, &name).await?;
    let other = if against == 0 {
        None
    } else {
        Some(kept::read(connection, id, against, &name).await?)
    };
    blocking(move || {
        let mut picture = image::load_from_memory(&own)?.into_rgba8();
        if let Some(other) = other {
            picture = difference(&picture, &image::load_from_memory(&other)?.into_rgba8());
        }
        let (large, picture, mut png) = (
            picture.width().max(picture.height()) > widest,
            DynamicImage::from(picture),
            Vec::new(),
        );
        if large {
            picture.thumbnail(widest, widest)
        } else {
            picture
        }
        .write_to(&mut Cursor::new(&mut png), ImageFormat::Png)?;
        Ok(png)
    })
    .await
}
