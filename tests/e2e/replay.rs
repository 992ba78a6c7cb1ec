//! Starting from a log of `git bisect`.

use crate::support::history::JUDGE;
use crate::support::json::notes;
use crate::support::lab::Lab;

#[test]
fn a_mistake_in_the_log_is_found_out() {
    let (lab, history) = Lab::planted(64, 10);
    let marks = [("bad", 64), ("good", 0), ("good", 32), ("bad", 48), ("bad", 33)];
    let log = marks.map(|(mark, at)| format!("> # {mark}: [{}] Change {at}\r\n", history[at]));
    let log = lab.write("mail", format!("Dev wrote:\r\n{}Thanks!", log.concat()));
    for flag in ["", "--deterministic"] {
        let ended = lab.call(&format!("run --json {flag} --replay {log} {}", lab.test(JUDGE)));
        assert_eq!(
            notes(&ended.says(&history[32][..10]).found(&history[10])),
            ["log-mistaken"]
        );
    }
}

#[test]
fn a_word_after_start_that_is_no_commit_is_a_path() {
    let (lab, history) = Lab::planted(20, 7);
    history.git("bisect start notes && git bisect bad && git bisect good good && git bisect log >../log");
    history.git("bisect reset");
    lab.call(&format!("run --json --replay ../log {}", lab.test(JUDGE)))
        .found(&history[7]);
}
