//! Pictures for the gallery. Each is decoded and encoded again, so only pixels reach the browser.

use std::io::Cursor;

use anyhow::Result;
use image::{DynamicImage, ImageFormat, Rgba, RgbaImage};
use polysect_client::kept::{OUT, StepFiles};
use polysect_proto::PICTURE;
use polysect_store::blocking;

/// The colour of a pixel that differs clearly.
const MAGENTA: [u8; 3] = [170, 0, 120];
/// A channel that differs by so much gets the full colour.
const CLEAR_DIFFERENCE: f32 = 64.0;

/// A step's picture, or its difference from another step's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Picture {
    pub step: u32,
    /// The other step. Zero for the picture itself.
    pub against: u32,
}

impl Picture {
    /// At most `largest` pixels each way.
    pub async fn png(self, files: StepFiles<'_>, largest: u32) -> Result<Vec<u8>> {
        let name = format!("{OUT}{PICTURE}");
        let own = files.read(self.step, &name).await?;
        let other = match self.against {
            0 => None,
            step => Some(files.read(step, &name).await?),
        };
        blocking(move || render(&own, other.as_deref(), largest)).await
    }
}

fn render(own: &[u8], other: Option<&[u8]>, largest: u32) -> Result<Vec<u8>> {
    let decode = |file| image::load_from_memory(file).map(DynamicImage::into_rgba8);
    let mut pixels = decode(own)?;
    if let Some(other) = other {
        pixels = difference(&pixels, &decode(other)?);
    }
    let mut picture = DynamicImage::from(pixels);
    if picture.width().max(picture.height()) > largest {
        picture = picture.thumbnail(largest, largest);
    }
    let mut png = Vec::new();
    picture.write_to(&mut Cursor::new(&mut png), ImageFormat::Png)?;
    Ok(png)
}

/// The other picture in pale grey, and in magenta where this one differs from it.
fn difference(picture: &RgbaImage, other: &RgbaImage) -> RgbaImage {
    RgbaImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue] = match other.get_pixel_checked(x, y) {
            Some(theirs) => tint(picture[(x, y)], *theirs),
            None => MAGENTA,
        };
        Rgba([red, green, blue, 255])
    })
}

fn tint(ours: Rgba<u8>, theirs: Rgba<u8>) -> [u8; 3] {
    let channels = ours.0.into_iter().zip(theirs.0);
    let distance = channels.map(|(a, b)| a.abs_diff(b)).max().unwrap_or(0);
    let strength = (f32::from(distance) / CLEAR_DIFFERENCE).min(1.0);
    let grey = 215.0 + f32::from(theirs[1]) / 6.4;
    MAGENTA.map(|channel| (strength * f32::from(channel) + (1.0 - strength) * grey) as u8)
}
