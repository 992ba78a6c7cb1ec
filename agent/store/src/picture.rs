//! Reading the pictures that tests write, and reducing them to a grid that is small enough to compare.

use std::path::Path;

use image::{ImageReader, ImageResult, RgbaImage};
use polysect_proto::Picture;

/// The most cells in a row or a column. A cell's mean evens out noise, but still shows a change of one pixel.
const GRID: u32 = 96;

/// The format is guessed from the content, not the name.
pub fn open(path: &Path) -> ImageResult<RgbaImage> {
    Ok(ImageReader::open(path)?.with_guessed_format()?.decode()?.into_rgba8())
}

/// Reduces a picture to the mean colour of each cell.
pub fn sum_up(image: &RgbaImage) -> Picture {
    let (width, height) = image.dimensions();
    let columns = width.min(GRID);
    let rows = height.min(GRID);
    let mut cells = vec![Cell::default(); (columns * rows) as usize];
    for (x, y, pixel) in image.enumerate_pixels() {
        let row = cell_index(y, height, rows);
        let column = cell_index(x, width, columns);
        cells[row * columns as usize + column].add(pixel.0);
    }
    let means = cells.iter().flat_map(Cell::means);
    Picture {
        width,
        height,
        columns,
        cells: means.flat_map(u16::to_le_bytes).collect(),
    }
}

/// The cell that a pixel falls in, along one side of the picture.
fn cell_index(pixel: u32, pixels: u32, cells: u32) -> usize {
    (u64::from(pixel) * u64::from(cells) / u64::from(pixels)) as usize
}

#[derive(Clone, Default)]
struct Cell {
    /// Red, green, blue and alpha.
    sums: [u64; 4],
    pixels: u64,
}

impl Cell {
    fn add(&mut self, pixel: [u8; 4]) {
        for (sum, level) in self.sums.iter_mut().zip(pixel) {
            *sum += u64::from(level);
        }
        self.pixels += 1;
    }

    /// Each channel's mean, times 256.
    fn means(&self) -> [u16; 4] {
        self.sums.map(|sum| (256 * sum / self.pixels) as u16)
    }
}
