//! deqp-runner's `results.csv`: a name, a status and a duration on each line.

use std::io::{self, BufRead};

use super::Error;
use super::list::{Status, TestList};

pub fn read(report: impl BufRead, tests: &mut TestList) -> Result<(), Error> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).comment(Some(b'#'));
    let (mut has_results, mut ends_in_result) = (false, true);
    for record in builder.from_reader(report).into_records() {
        let record = record.map_err(io::Error::from)?;
        let fields: Vec<&str> = record.iter().collect();
        // A name may have commas, which deqp-runner does not quote.
        let mut places = (1..fields.len()).rev();
        let result = places.find_map(|place| Some((place, status(fields[place].trim())?)));
        ends_in_result = result.is_some();
        if let Some((place, status)) = result {
            has_results = true;
            tests.add(&fields[..place].join(","), status)?;
        }
    }
    if !has_results && !ends_in_result {
        return Err(Error::OtherFormat("deqp-runner's CSV, with lines like `name,Pass,0.1`"));
    }
    tests.cut |= !ends_in_result;
    Ok(())
}

fn status(word: &str) -> Option<Status> {
    // The result is better than the baseline's, and may still be a failure.
    if let Some(result) = word.strip_prefix("UnexpectedImprovement(") {
        return status(result.strip_suffix(')')?);
    }
    match word {
        // A flake has passed when it was run again.
        "Pass" | "Warn" | "Flake" | "UnexpectedPass" => Some(Status::Passed),
        "Fail" => Some(Status::failed("")),
        "Crash" | "Timeout" => Some(Status::failed(word)),
        "Skip" | "Missing" | "ExpectedFail" | "KnownFlake" => Some(Status::NotRun),
        _ => None,
    }
}

#[test]
fn each_status_is_read_and_a_last_line_without_one_is_a_cut() {
    let report =
        "\u{feff}a,Pass,0.1\r\n# a comment\nb (1,2),Crash,3\nc,ExpectedFail\nd,UnexpectedImprovement(Fail),1\ne,Fa";
    let expected = ["a: passed", "b (1,2): failed Crash", "c: not run", "d: failed", "cut"];
    assert_eq!(super::listed(super::Format::Deqp, report), expected);
    assert!(read(&b"name;status\n"[..], &mut TestList::default()).is_err());
}
