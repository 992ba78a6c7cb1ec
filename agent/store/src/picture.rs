//! Pictures that tests write.

use std::path::Path;

use image::{ImageReader, ImageResult, RgbaImage};
use polysect_proto::Picture;

/// A picture is summed up in at most this many cells each way. A cell's mean keeps a change of one pixel, and
/// evens out noise.
const GRID: u32 = 96;

/// The format is told by the content.
pub fn open(path: &Path) -> ImageResult<RgbaImage> {
    Ok(ImageReader::open(path)?.with_guessed_format()?.decode()?.into_rgba8())
}

pub fn sum_up(image: &RgbaImage) -> Picture {
    let (width, height) = image.dimensions();
    let (columns, rows) = (width.min(GRID), height.min(GRID));
    let mut cells = vec![([0u64; 4], 0u64); (columns * rows) as usize];
    let place = |at: u32, cells: u32, pixels: u32| u64::from(at) * u64::from(cells) / u64::from(pixels);
    for (x, y, pixel) in image.enumerate_pixels() {
        let (sums, count) =
            &mut cells[(place(y, rows, height) * u64::from(columns) + place(x, columns, width)) as usize];
        sums.iter_mut()
            .zip(pixel.0)
            .for_each(|(sum, level)| *sum += u64::from(level));
        *count += 1;
    }
    let means = cells
        .into_iter()
        .flat_map(|(sums, count)| sums.map(|sum| (256 * sum / count) as u16));
    Picture {
        width,
        height,
        columns,
        cells: means.flat_map(u16::to_le_bytes).collect(),
    }
}
