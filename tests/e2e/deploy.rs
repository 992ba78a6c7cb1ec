//! What `deploy/` holds: the units, the Compose fleet, the CI recipe and the Debian package.

use std::sync::PoisonError;

use crate::support::docker::{NETWORKS, build_images};
use crate::support::history::{BUG, BUILD, JUDGE, Plan};
use crate::support::lab::{BINARY, DEPLOY, Lab, binaries};
use crate::support::shell::{free_port, quoted, read, sh, wait_until};
use crate::support::suite::{suite_flags, two_culprits};

#[test]
#[ignore = "needs systemd-analyze"]
fn the_units_are_sound_and_confined() {
    let lab = Lab::new();
    // Exposure is in tenths, and lower is tighter.
    for (unit, exposure) in [("polysect-coordinator.service", 15), ("polysect-agent.service", 55)] {
        // The program must exist, and is not installed.
        let text = read(format!("{DEPLOY}/systemd/{unit}"));
        assert!(!text.contains("%d"), "that needs systemd 251");
        let path = lab.write(
            unit,
            text.replace("ExecStart=polysect ", &format!("ExecStart={BINARY} ")),
        );
        // An unknown key is only a warning.
        let verified = lab
            .spawn(&format!("systemd-analyze verify --man=no {path}"))
            .wait()
            .exits(0);
        assert!(!verified.stderr.contains("polysect"), "{}", verified.stderr);
        lab.spawn(&format!(
            "systemd-analyze security --offline=true --threshold={exposure} {path}"
        ))
        .wait()
        .exits(0);
    }
}

struct Compose<'a> {
    lab: &'a Lab,
    line: String,
}

impl Compose<'_> {
    fn call(&self, words: &str) -> String {
        self.lab
            .spawn(&format!("{} {words} </dev/null", self.line))
            .wait()
            .exits(0)
            .stdout
    }
}

impl Drop for Compose<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprint!(
                "{}",
                self.lab.spawn(&format!("{} logs --tail 20", self.line)).wait().stdout
            );
        }
        self.lab
            .spawn(&format!("{} down --volumes --rmi local --timeout 0", self.line))
            .wait();
    }
}

#[test]
#[ignore = "needs Docker and Compose"]
fn one_command_brings_up_a_fleet_whose_agents_have_only_their_own_token() {
    let _turn = NETWORKS.read().unwrap_or_else(PoisonError::into_inner);
    let ((lab, history), port) = (Lab::planted(40, 23), free_port());
    build_images(&lab);
    sh(
        &lab.root,
        &format!(
            "mkdir -p source/deploy source/target/release && cp -r {DEPLOY}/docker source/deploy/ \
             && cp {DEPLOY}/../.dockerignore source/ && cp {BINARY} source/target/release/"
        ),
    );
    let program = sh(
        &lab.root,
        "docker compose version >/dev/null && echo docker compose || echo docker-compose",
    );
    let line = format!(
        "BASE=polysect-test-host PUBLISH=127.0.0.1:{port} COMPOSE_HTTP_TIMEOUT=240 {} -p polysect-test-{port} -f {}",
        program.trim(),
        lab.at("source/deploy/docker/compose.yaml")
    );
    let compose = Compose { lab: &lab, line };
    compose.call("up -d --build");

    let admin = compose.call("exec -T coordinator cat state/admin.token");
    let client = format!(
        "--coordinator 127.0.0.1:{port} --token-file {}",
        lab.write("admin.token", &admin)
    );
    wait_until("two agents", || {
        lab.call(&format!("workers --json {client}"))
            .exits(0)
            .json()
            .as_array()
            .unwrap()
            .len()
            == 2
    });
    lab.run(&format!("{client} --test '[ $(id -u) != 0 ] || exit 255; {JUDGE}'"))
        .found(&history[23]);

    let within_reach = "find /run /var/lib -name '*.token' -exec cat {} +";
    assert_eq!(
        compose.call(&format!("exec -T agent {within_reach}")),
        compose.call("exec -T coordinator cat state/agent.token")
    );
}

/// Runs the CI recipe in a shallow clone. Returns its exit status and its report.
fn nightly(lab: &Lab, green: &str, flags: &str) -> (i32, String) {
    sh(
        &lab.root,
        &format!(
            "rm -rf runner && git clone -q --depth 1 file://{} runner",
            lab.at("repo")
        ),
    );
    let line = format!(
        "cd ../runner && PATH={}:$PATH {DEPLOY}/ci/bisect.sh {} {flags}",
        binaries(),
        quoted(green)
    );
    let ended = lab.spawn(&line).wait();
    eprint!("{}", ended.stderr);
    (ended.code, read(lab.at("runner/bisect.md")))
}

#[test]
fn the_ci_recipe_gives_each_culprit_of_a_suite_its_section() {
    let (lab, history) = two_culprits();
    let (code, report) = nightly(&lab, &history[0], &suite_flags(&lab, "", ""));
    let headings: Vec<&str> = report.lines().filter(|line| line.contains(" broke ")).collect();
    let expected = [
        format!("### {} broke 2 tests", history[10]),
        format!("### {} broke 1 test", history[30]),
    ];
    assert_eq!(headings, expected);
    assert_eq!(code, 0);
}

#[test]
fn the_ci_recipe_names_the_culprit_whatever_is_known_of_the_last_green_commit() {
    let (lab, history) = Lab::planted(20, 13);
    let rewritten = history.git("commit-tree -m 'Pushed over' -p good good^{tree}");
    for (green, good) in [
        (history[9].as_str(), history[9].as_str()),
        (rewritten.trim(), rewritten.trim()),
        ("", "auto"),
        (&"1".repeat(40), "auto"),
        (&history[20], "auto"),
    ] {
        let (code, report) = nightly(&lab, green, &format!("--deterministic --test '{JUDGE}'"));
        assert_eq!(code, 0);
        assert!(
            report.starts_with(&format!("### {} is the first bad commit", history[13])),
            "{report}"
        );
        assert!(report.contains(&format!("--good {good}")), "{report}");
    }
}

#[test]
fn the_ci_recipe_reports_candidates_a_question_and_a_failure() {
    let (lab, history) = Lab::of(Plan::new().line(
        12,
        &[(6, ("library", "syntax error\n")), (7, BUG), (8, ("library", "x"))],
    ));
    let (code, report) = nightly(
        &lab,
        &history[0],
        &format!("--no-repair --build \"{BUILD}\" --test '{JUDGE}'"),
    );
    assert!(
        code == 0 && report.contains("ambiguous") && report.contains(&history[7][..10]),
        "{code}: {report}"
    );
    let (code, report) = nightly(&lab, &history[0], "--test true");
    assert!(code == 4 && report.contains("bad-end-passes"), "{code}: {report}");
    let (code, report) = nightly(&lab, &history[0], "--no-such-flag");
    assert!(code == 2 && report.contains("did not finish"), "{code}: {report}");
}

#[test]
#[ignore = "needs Debian, with dpkg-dev"]
fn the_debian_package_bisects_also_as_a_git_subcommand() {
    let (lab, history) = Lab::planted(20, 7);
    // Unoptimised binaries are slow to compress.
    let package = sh(
        &lab.root,
        &format!("DPKG_DEB_COMPRESSOR_TYPE=none {DEPLOY}/deb/build.sh {} .", binaries()),
    );
    let package = package.trim();
    let depends = sh(&lab.root, &format!("dpkg-deb --field {package} Depends"));
    assert!(
        depends.contains("libc6 (>= ") && depends.contains("git (>= "),
        "{depends}"
    );
    sh(
        &lab.root,
        &format!("apt-get install --simulate --no-install-recommends {package} >&2"),
    );

    sh(
        &lab.root,
        &format!("dpkg-deb --raw-extract {package} root && cd root && md5sum --check DEBIAN/md5sums"),
    );
    for file in [
        "lib/systemd/system/polysect-agent.service",
        "usr/share/bash-completion/completions/polysect",
        "usr/share/doc/polysect/copyright",
        "usr/share/fish/vendor_completions.d/polysect.fish",
        "usr/share/man/man1/git-polysect.1.gz",
        "usr/share/man/man1/polysect-run.1.gz",
        "usr/share/zsh/vendor-completions/_polysect",
    ] {
        assert!(read(lab.root.join("root").join(file)).len() > 100, "{file}");
    }
    assert_eq!(sh(&lab.root, "find root/etc ! -type d"), "", "nothing is enabled");

    let path = format!("PATH={}:/usr/bin:/bin", lab.at("root/usr/bin"));
    for program in ["polysect", "git polysect"] {
        lab.spawn(&format!("{path} {program} run --json --good good --test '{JUDGE}'"))
            .wait()
            .found(&history[7]);
    }
    lab.spawn(&format!("{path} git polysect run --good good --test 'exit 255'"))
        .wait()
        .exits(4);
}
