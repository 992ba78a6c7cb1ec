//! Numbers whose unit changes from run to run, as from 990 ms to 1.02 s. All are put in the first run's unit.

use crate::outcome::Reading;

#[derive(Default)]
pub struct Units {
    first: Option<f64>,
}

impl Units {
    pub fn of<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Self {
        Self {
            first: readings.into_iter().find_map(|reading| reading.unit),
        }
    }

    pub fn number(&self, reading: &Reading) -> Option<f64> {
        let number = reading.number?;
        match self.first.zip(reading.unit) {
            // Rounding keeps 1.02 s from becoming 1020.0000000000001 ms.
            Some((first, unit)) if first != unit => format!("{:.6e}", number * unit / first).parse().ok(),
            _ => Some(number),
        }
    }
}

#[test]
fn later_numbers_take_the_first_unit() {
    let reading = |number, unit| Reading {
        matched: true,
        number: Some(number),
        unit,
    };
    let readings = [reading(7.0, None), reading(990.0, Some(1e-3)), reading(1.02, Some(1.0))];
    let units = Units::of(&readings);
    assert_eq!(readings.map(|each| units.number(&each).unwrap()), [7.0, 990.0, 1020.0]);
}
