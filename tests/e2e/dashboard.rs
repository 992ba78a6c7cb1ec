//! The dashboard, in a real browser, and its guards.

use crate::support::browser::Browser;
use crate::support::fleet::Fleet;
use crate::support::history::{BUILD, HOSTILE, JUDGE, Plan};
use crate::support::http::Server;
use crate::support::job::Job;
use crate::support::lab::Lab;
use crate::support::model::{model_flags, queue_of_three, rightly};
use crate::support::rendering::{BY_PICTURE, rendering};
use crate::support::shell::{quoted, read, sh, wait_until};
use crate::support::suite::{tap, two_culprits};

/// Returns the address with its token.
fn serve(lab: &Lab) -> (Job, String) {
    let job = lab.start("ui");
    wait_until("the dashboard", || job.stdout().ends_with('\n'));
    let url = job.stdout().trim().to_owned();
    (job, url)
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_live_bisect_is_watched_and_its_halt_answered_by_a_click() {
    let (lab, history) = Lab::of(Plan::unbuildable(380, 400, 390).line(1000, &[]));
    history.git(&format!("commit -q --amend -m {}", quoted(HOSTILE)));
    let test = format!(
        "echo 'working <i>hard</i>'; until [ -e $LAB/go ]; do sleep 0.1; done; [ $BISECT_COMMIT = {} ] && exit 255; {JUDGE}",
        history[390]
    );
    let run = lab.start_run(&format!("-j 3 --build {} {}", quoted(BUILD), lab.test(&test)));
    let ((_ui, url), browser) = (serve(&lab), Browser::start(&lab));
    browser.open(&url);
    browser.sees("#workers", "3 of 3 busy");
    browser.looks_right("index");
    browser.click("#bisects a");
    browser.sees("#running", "working <i>hard</i>");
    browser.sees("#running", HOSTILE);
    browser.looks_right("running");
    lab.write("go", "");
    run.wait().halted("exit-code");
    browser.sees("#outcome", "Waiting for you");
    browser.looks_right("halt");
    browser.enter("#halt-bad", "");
    browser.sees("#culprit", &history[390]);
    browser.sees("#patches", "-syntax error");
    browser.looks_right("found");
    assert_eq!(
        browser.script("[document.querySelectorAll('main img, main i').length, document.title == '1337']"),
        serde_json::json!([0, false])
    );
    browser.open(&format!(
        "file://{}",
        lab.write("report.html", lab.call("report --format html").stdout)
    ));
    browser.sees("#culprit", &history[390]);
    browser.looks_right("report");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_suite_is_shown_as_a_grid_and_its_names_stay_text() {
    let (lab, history) = two_culprits();
    let hostile = format!("[ $t != d ] || {{ result='not ok'; t={}; }}", quoted(HOSTILE));
    let script = tap(&hostile).replace("grep -qx $t \"$BISECT_TESTS\"", "true");
    let test = lab.test(&format!("{{ {script}; }} >all.tap"));
    lab.run(&format!("--results all.tap {test}")).found(&history[10]);
    let ((_ui, url), browser) = (serve(&lab), Browser::start(&lab));
    browser.open(&url);
    browser.click("#bisects a");
    browser.sees("#outcome", "Found 2 culprits for 3 tests; 1 test has none");
    browser.sees(&format!("#culprit-{}", history[30]), "broke 1 test");
    browser.sees("#unexplained", HOSTILE);
    browser.looks_right("suite");

    // Each culprit's frame lies in its column, where its row first fails.
    let frames = "[...document.querySelectorAll('#grid td.blamed')].map(cell => \
        [cell.previousSibling, cell, cell.closest('table').rows[0].cells[cell.cellIndex]].map(c => c.textContent).join(' '))";
    let expected = [10, 30].map(|number| format!("✓ ✗ {}", &history[number][..10]));
    assert_eq!(browser.script(frames), serde_json::json!(expected));
    assert_eq!(browser.script("document.querySelectorAll('main img').length"), 0);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_pictures_verdict_is_corrected_in_a_coordinators_gallery() {
    let (lab, history) = rendering();
    let (fleet, browser) = (Fleet::start(&lab), Browser::start(&lab));
    let _agent = fleet.agent("a1", "");
    let halt = lab
        .run(&format!("{} {}", fleet.client, BY_PICTURE))
        .halted("picture-unknown");
    assert_eq!(halt["commit"], history[32]);
    browser.open(&format!("https://{}/", fleet.address));
    browser.looks_right("login");
    browser.enter("#token", read(lab.at("hub/agent.token")).trim());
    browser.sees("main", "not valid");
    browser.enter("#token", read(lab.at("hub/admin.token")).trim());
    browser.click("#bisects a");

    // A slip of the hand, which leads to an innocent commit.
    browser.click("#halt-bad");
    browser.sees("#culprit", &history[20]);
    browser.click(&format!("[id='{}-good']", &history[32][..10]));
    browser.sees("#objection", "contradicts");
    browser.looks_right("objection");
    browser.click("#keep");
    browser.sees("#outcome", "picture-unknown");
    wait_until("the pictures", || {
        browser.script("[...document.images].every((image) => image.naturalWidth == 120)") == true
    });
    browser.looks_right("gallery");
    browser.click("#halt-bad");
    browser.sees("#culprit", &history[41]);
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_models_answer_is_confirmed_and_a_number_is_plotted() {
    let (lab, history) = Lab::planted(40, 17);
    let model = Server::start(0, |_, request| rightly(request));
    lab.run(&model_flags(&model)).exits(0);
    let ((_ui, url), browser) = (serve(&lab), Browser::start(&lab));
    browser.open(&url);
    browser.sees("#bisects", "needs you");
    browser.click("#bisects a");
    browser.click("#opinions summary");
    browser.sees("#opinions details[open]", "+broken");
    browser.looks_right("model");
    browser.click("#model-confirm");
    browser.sees("#outcome", "Verified by a person");

    let test = lab.test(&format!(
        "base=150; {JUDGE} && base=100; echo took $((base + $(wc -l <$LAB/runs) * 7 % 11))"
    ));
    let id = lab.run(&format!("--metric 'took ([0-9]+)' {test}")).found(&history[17])["id"]
        .as_str()
        .unwrap()
        .to_owned();
    browser.open(&format!("{}b/{id}", url.split('?').next().unwrap()));
    browser.sees("#numbers", "just before the culprit");
    browser.looks_right("number");
}

#[test]
fn the_dashboard_wants_its_token_host_and_origin_and_serves_kept_files_as_text() {
    let (lab, history) = Lab::planted(4, 2);
    let id = lab
        .run(&format!("--test 'echo \"<script>\" >$BISECT_OUT/page.html; {JUDGE}'"))
        .found(&history[2])["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let (_ui, url) = serve(&lab);
    let (site, token) = url.split_once("/?token=").unwrap();
    let cookie = format!("-b polysect-{}={token}", site.rsplit(':').next().unwrap());
    let fetch = |flags: &str, path: &str| {
        sh(
            &lab.root,
            &format!("curl -si --noproxy '*' --path-as-is {flags} '{site}{path}'"),
        )
    };
    let (page, mark) = (format!("/b/{id}"), format!("-d action=bad -d commit={}", history[1]));
    let refusals = [
        (String::new(), page.clone(), 401),
        (format!("{cookie}0"), page.clone(), 401),
        (String::new(), format!("{page}/file/1/out/page.html"), 401),
        (format!("{mark} -H 'Origin: {site}'"), page.clone(), 401),
        (format!("{cookie} -H 'Host: evil.example'"), page.clone(), 403),
        (format!("{cookie} {mark}"), page.clone(), 403),
        (
            format!("{cookie} {mark} -H 'Origin: http://127.0.0.1:1'"),
            page.clone(),
            403,
        ),
        (
            format!("{cookie} -d action=bad -d commit=--help -H 'Origin: {site}'"),
            page.clone(),
            400,
        ),
        (cookie.clone(), format!("{page}/file/1/../../../../journal"), 400),
    ];
    for (flags, path, status) in refusals {
        assert!(
            fetch(&flags, &path).starts_with(&format!("HTTP/1.1 {status}")),
            "{flags} {path}"
        );
    }
    assert_eq!(lab.call("status --json").json()["culprit"], history[2]);
    let kept = fetch(&cookie, &format!("{page}/file/1/out/page.html"));
    assert!(
        ["content-type: text/plain", "nosniff", "default-src 'none'", "<script>"]
            .iter()
            .all(|part| kept.contains(part)),
        "{kept}"
    );
    lab.call("ui --listen 0.0.0.0:0").refused("loopback");
}

#[test]
#[ignore = "needs Chromium and chromedriver"]
fn a_label_is_corrected_by_a_click_and_the_queue_is_asked_again() {
    let (lab, _, model) = queue_of_three();
    let (fleet, browser) = (Fleet::start(&lab), Browser::start(&lab));
    let id = fleet.ask(&format!("label --good good {}", model_flags(&model)))[1]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    browser.open(&format!("https://{}/", fleet.address));
    browser.enter("#token", read(lab.at("hub/admin.token")).trim());
    browser.click("#labels a");
    browser.sees("#queue", "+round tax <b>down</b>");
    browser.looks_right("labels");
    browser.click(&format!("#label-{id}-bad"));
    browser.sees("#queue h2", "1 to review");
    assert_eq!(fleet.ask(&format!("label show {id}"))["source"], "human");
}
