//! A rig with only dropbear, busybox and rsync, in a container.

use crate::support::docker::build_images;
use crate::support::fleet::{BUILD_ARTIFACT, JUDGE_ARTIFACT};
use crate::support::lab::Lab;
use crate::support::shell::{quoted, sh, shell};

struct Container(String);

impl Drop for Container {
    fn drop(&mut self) {
        drop(shell("/".as_ref(), &format!("docker rm -f {}", self.0)).output());
    }
}

#[test]
#[ignore = "needs Docker"]
fn under_dropbear_a_timed_out_test_and_its_strays_are_ended_with_setsid_or_without() {
    let (lab, history) = Lab::planted(4, 3);
    build_images(&lab);
    let name = format!("polysect-test-{:08x}", fastrand::u32(..));
    let key = sh(&lab.root, "ssh-keygen -q -t ed25519 -N '' -f key && cat key.pub");
    let start = format!(
        "mkdir -p /etc/dropbear /root/.ssh && echo '{key}' >/root/.ssh/authorized_keys && \
         dropbearkey -t ed25519 -f /etc/dropbear/key && rm /bin/setsid && dropbear -s -r /etc/dropbear/key && touch /ready && sleep 600"
    );
    let _container = Container(name.clone());
    sh(
        &lab.root,
        &format!(
            "docker run -d --init --network none --name {name} polysect-test-rig sh -c {}",
            quoted(&start)
        ),
    );
    let inside = |line: &str| sh(&lab.root, &format!("docker exec {name} sh -c {}", quoted(line)));
    inside("until [ -e /ready ]; do sleep 0.1; done");
    let config = format!(
        "ProxyCommand docker exec -i {name} nc 127.0.0.1 22\nUser root\nIdentityFile {}\n\
         UserKnownHostsFile {}\nStrictHostKeyChecking accept-new\n",
        lab.at("key"),
        lab.at("known")
    );
    let rig = format!("--ssh board --ssh-config {}", lab.write("config", config));
    let test = format!(
        "ps | grep -q 'sleep 30[0]$' && exit 255; {JUDGE_ARTIFACT} && exit; (sleep 300 &); env -i sleep 300; exit"
    );
    for _ in 0..2 {
        lab.run(&format!(
            "{rig} {BUILD_ARTIFACT} --deterministic --timeout 5s --test {}",
            quoted(&test)
        ))
        .found(&history[3]);
        assert!(!inside("ps").contains("sleep 300"));
        inside("ln -sf busybox /bin/setsid");
    }
}
