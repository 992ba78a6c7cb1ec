//! JUnit XML, in the dialects of pytest, CTest, cargo-nextest, Meson and googletest.

use std::io::BufRead;

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};

use super::Error;
use super::list::{Status, TestList};
use crate::limits;

const OTHER_FORMAT: Error = Error::OtherFormat("JUnit XML, which starts with <testsuites> or <testsuite>");

/// A `testcase` that is not yet closed. Until it is, a failure may follow.
struct TestCase {
    class: String,
    name: String,
    status: Status,
    depth: usize,
}

pub fn read(report: impl BufRead, tests: &mut TestList) -> Result<(), Error> {
    let mut reader = Reader::from_reader(report);
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().allow_dangling_amp = true;
    let mut buffer = Vec::new();
    let (mut depth, mut has_root) = (0, false);
    let mut open: Option<TestCase> = None;
    let (mut has_unloaded_module, mut has_run) = (false, false);
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer) {
            Ok(Event::Start(element)) => {
                depth += 1;
                match (element.local_name().as_ref(), &mut open) {
                    _ if depth > limits::REPORT_DEPTH => return Err(Error::too_deep()),
                    ("testsuites" | "testsuite", _) => has_root = true,
                    _ if !has_root => return Err(OTHER_FORMAT),
                    ("testcase", None) => open = Some(TestCase::new(&element, depth)),
                    (_, Some(test)) if depth == test.depth + 1 => test.read_child(&element),
                    _ => {}
                }
            }
            Ok(Event::End(_)) => {
                if let Some(test) = open.take_if(|test| test.depth == depth) {
                    has_unloaded_module |= test.is_unloaded_module();
                    has_run |= !test.is_unloaded_module() && test.status != Status::NotRun;
                    test.close(tests)?;
                }
                depth -= 1;
            }
            Ok(Event::Eof) | Err(_) if !has_root => return Err(OTHER_FORMAT),
            Ok(Event::Eof) if depth == 0 => {
                // pytest gives up at such a module, so the other tests may exist all the same.
                tests.cut |= has_unloaded_module && !has_run;
                return Ok(());
            }
            Ok(Event::Eof) | Err(_) => {
                tests.cut = true;
                return Ok(());
            }
            Ok(_) => {}
        }
    }
}

impl TestCase {
    fn new(element: &BytesStart, depth: usize) -> Self {
        // CTest and googletest say it only here, so their disabled tests look like passes.
        let status = match (&*attribute(element, "status"), &*attribute(element, "result")) {
            ("fail" | "failed", _) => Status::failed(""),
            ("disabled" | "notrun" | "skipped", _) | (_, "skipped" | "suppressed") => Status::NotRun,
            _ => Status::Passed,
        };
        Self {
            class: attribute(element, "classname"),
            name: attribute(element, "name"),
            status,
            depth,
        }
    }

    /// A test that passed when it was run again has `flakyFailure`, and no `failure`.
    fn read_child(&mut self, element: &BytesStart) {
        let has_message = matches!(&self.status, Status::Failed(message) if !message.is_empty());
        match element.local_name().as_ref() {
            "failure" | "error" if !has_message => self.status = Status::failed(&attribute(element, "message")),
            "skipped" if self.status == Status::Passed => self.status = Status::NotRun,
            _ => {}
        }
    }

    fn is_unloaded_module(&self) -> bool {
        matches!(&self.status, Status::Failed(message) if message == "collection failure")
    }

    fn close(self, tests: &mut TestList) -> Result<(), Error> {
        if self.class.is_empty() {
            return tests.add(&self.name, self.status);
        }
        if self.status != Status::NotRun {
            tests.add_class(&self.class);
        }
        tests.add(&format!("{}.{}", self.class, self.name), self.status)
    }
}

/// Empty if the element has none.
fn attribute(element: &BytesStart, name: &str) -> String {
    let Ok(Some(attribute)) = element.try_get_attribute(name) else {
        return String::new();
    };
    let raw = attribute.value;
    quick_xml::escape::unescape(&raw).map_or_else(|_| raw.to_string(), String::from)
}

#[test]
fn a_run_that_pytest_gave_up_breaks_off() {
    let report = r#"<testsuite><testcase name="b"><error message="collection failure"/></testcase></testsuite>"#;
    let listed = super::listed(super::Format::JUnit, report);
    assert_eq!(listed, ["b: failed collection failure", "cut"]);
}

#[cfg(test)]
mod tests {
    use super::super::{Format, listed};
    use super::*;

    fn cases(cases: &str) -> Vec<String> {
        let report =
            format!("\u{feff}<?xml version='1.0'?>\r\n<testsuites><testsuite>{cases}</testsuite></testsuites>");
        listed(Format::JUnit, &report)
    }

    #[test]
    fn errors_fail_and_neither_skips_nor_disabled_tests_pass() {
        let found = cases(
            r#"<testcase classname="c" name="a[&lt;1&gt;]"><system-out>R & D</system-out></testcase>
            <testcase classname="c" name="b"><failure message="1 != 2&#10;more">text</failure><error/></testcase>
            <testcase classname="" name="module"><error message="collection failure"/></testcase>
            <testcase classname="c" name="d"><skipped type="pytest.xfail"/></testcase>
            <testcase classname="c" name="e" status="disabled"/>
            <testcase classname="c" name="f" status="notrun" result="suppressed"/>
            <testcase classname="c" name="g"><flakyFailure><failure/></flakyFailure></testcase>"#,
        );
        let expected = [
            "c.a[<1>]: passed",
            "c.b: failed 1 != 2",
            "c.d: not run",
            "c.e: not run",
            "c.f: not run",
            "c.g: passed",
            "module: failed collection failure",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_report_that_is_cut_anywhere_never_makes_a_failure_pass() {
        let report = r#"<testsuite><testcase name="a"/><testcase name="b"><failure/></testcase></testsuite>"#;
        for end in "<testsuite>".len()..report.len() {
            let mut found = listed(Format::JUnit, &report[..end]);
            assert_eq!(found.pop().unwrap(), "cut");
            assert_eq!(found, ["a: passed", "b: failed"][..found.len()]);
        }
    }

    #[test]
    fn other_xml_and_deep_nesting_are_refused() {
        let error = |report: &str| read(report.as_bytes(), &mut TestList::default()).unwrap_err();
        assert!(matches!(error("<coverage/>"), Error::OtherFormat(_)));
        assert!(matches!(error(""), Error::OtherFormat(_)));
        assert!(matches!(error(&"<testsuite>".repeat(100)), Error::PastLimit(_)));
    }
}
