//! Reading a number as people and benchmarks print it, with its unit.

use std::sync::LazyLock;

use regex::Regex;

/// Reads `1234.5`, `1.2e3`, `1_234`, `1,234.5` and `12,5`. A full stop or a comma may follow.
fn number(text: &str) -> Option<f64> {
    let text = text.trim().trim_end_matches(['.', ',']).replace(['_', ' ', '\''], "");
    let before_point = text.split('.').next()?;
    let in_threes = before_point.split(',').skip(1).all(|group| group.len() == 3);
    let commas_mark_thousands = in_threes && !text.starts_with("0,");
    let text = text.replace(',', if commas_mark_thousands { "" } else { "." });
    let number: f64 = text.parse().ok()?;
    number.is_finite().then_some(number)
}

/// In seconds.
fn duration(text: &str) -> Option<f64> {
    // The Greek letter looks like the micro sign.
    let duration = humantime::parse_duration(&text.replace('μ', "µ")).ok()?;
    Some(duration.as_secs_f64())
}

/// In seconds or in bytes.
fn unit(word: &str) -> Option<f64> {
    let size = || Some(format!("1 {word}").parse::<bytesize::ByteSize>().ok()?.as_u64() as f64);
    let time = (word != "M").then(|| duration(&format!("1{word}")));
    time.flatten().or_else(size)
}

/// Reads `1:02.5` and `1:02:03`, in the unit of the last part.
fn clock(text: &str) -> Option<f64> {
    let (larger, last) = text.trim().rsplit_once(':')?;
    Some(60.0 * number(larger).or_else(|| clock(larger))? + number(last)?)
}

/// The number that a pattern's `group` starts with, and its unit, which may lie in the text `after` the group.
pub fn read(group: &str, after: &str) -> Option<(f64, Option<f64>)> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        let prefixed = r"(?<prefix>[kKMG])(?i:elem|ops?|it|req|hz|bits?|bps|flops)?\b";
        let timed_or_sized = r"(?<unit>\p{L}+)(?<smaller>(?: ?[0-9.]+\p{Ll}+)*)";
        Regex::new(&format!(r"^[ \t]*(?:{prefixed}|{timed_or_sized})")).expect("a valid pattern")
    });
    let digits = match (number(group), group.find(char::is_alphabetic)) {
        (None, Some(letter)) => &group[..letter],
        _ => group,
    };
    let rest = [&group[digits.len()..], after].concat();
    let parts = PARTS.captures(&rest);
    let part = |name| Some(parts.as_ref()?.name(name)?.as_str());
    let named = part("unit").and_then(unit);
    if let Some(number) = clock(digits) {
        // In `01:02 min`, the unit is that of the first part.
        return Some((number, Some(named.map_or(1.0, |unit| (unit / 60.0).max(1.0)))));
    }
    let number = number(digits)?;
    // It is a part of the number, since 998 is followed by 1.00k.
    if let Some(factor) = part("prefix").and_then(unit) {
        return Some((number * factor, None));
    }
    let Some(unit) = named else {
        return (digits == group).then_some((number, None));
    };
    // As in `1m2.5s`.
    let smaller = part("smaller").and_then(duration).filter(|&smaller| smaller < unit);
    Some(smaller.map_or((number, Some(unit)), |smaller| (number * unit + smaller, Some(1.0))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_people_write_them() {
        for (text, value) in [
            ("1,234.5", 1234.5),
            ("12,5", 12.5),
            ("0,125", 0.125),
            ("1.5e3", 1500.0),
            ("7.", 7.0),
        ] {
            assert_eq!(read(text, ""), Some((value, None)));
        }
        assert_eq!(read("nan", ""), None);
        assert_eq!(read("3rd", ""), None);
    }

    #[test]
    fn a_unit_is_read_inside_the_group_or_after_it() {
        for (group, after, number, unit) in [
            ("990", " ms per frame", 990.0, Some(1e-3)),
            ("1.02 s", "", 1.02, Some(1.0)),
            ("4", "μs", 4.0, Some(1e-6)),
            ("1", "m30s", 90.0, Some(1.0)),
            ("1:01.50", "elapsed", 61.5, Some(1.0)),
            ("01:30", " h", 90.0, Some(60.0)),
            ("990", " Kelem/s", 990e3, None),
            ("3", " keys", 3.0, None),
            ("1.5", " GiB/s", 1.5, Some(f64::from(1 << 30))),
            ("1.2", "M ops", 1.2e6, None),
            ("12", " frames", 12.0, None),
        ] {
            assert_eq!(read(group, after), Some((number, unit)), "{group}{after}");
        }
    }
}
