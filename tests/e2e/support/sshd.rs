//! A real sshd on loopback, to stand for rigs.

use super::job::Job;
use super::lab::Lab;
use super::shell::{free_port, read, sh, wait_until};

/// Ends the sshd of the test's own connection, which is its nearest ancestor of that kind.
pub const CUT_LINK: &str = "up() { cut -d' ' -f4 /proc/$1/stat; }; p=$$; until grep -q ^sshd /proc/$p/comm; do p=$(up $p); done; kill -9 $p; sleep 30";

/// Serves every host name but `dead`.
pub struct Sshd<'a>(&'a Lab, u16);

impl<'a> Sshd<'a> {
    pub fn new(lab: &'a Lab) -> Self {
        let (home, port) = (lab.at("ssh"), free_port());
        let server = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\nSetEnv HOME={home}\n"
        );
        lab.write(
            "ssh/server",
            server + "StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\n",
        );
        let client = format!(
            "Host dead\nPort {}\nHost *\nHostName 127.0.0.1\nPort {port}\nIdentityFile {home}/user\n",
            free_port()
        );
        lab.write(
            "ssh/config",
            client
                + &format!("UserKnownHostsFile {home}/known\nIdentitiesOnly yes\nStrictHostKeyChecking accept-new\n"),
        );
        sh(
            &lab.root,
            "for key in host user; do ssh-keygen -q -t ed25519 -N '' -f ssh/$key; done; [ $(id -u) != 0 ] || mkdir -p /run/sshd",
        );
        Self(lab, port)
    }

    /// Adds settings to the file `server` or `config`.
    pub fn add(&self, file: &str, settings: &str) {
        let name = format!("ssh/{file}");
        self.0.write(&name, read(self.0.at(&name)) + settings + "\n");
    }

    pub fn start(&self) -> Job {
        let job = self.0.spawn(&format!(
            "exec \"$(PATH=$PATH:/usr/sbin command -v sshd)\" -D -e -f {}",
            self.0.at("ssh/server")
        ));
        wait_until("sshd", || std::net::TcpStream::connect(("127.0.0.1", self.1)).is_ok());
        job
    }

    pub fn flags(&self, hosts: &[&str]) -> String {
        hosts
            .iter()
            .fold(format!("--ssh-config {}", self.0.at("ssh/config")), |flags, host| {
                format!("{flags} --ssh '{host}:{} rig'", self.0.at(host))
            })
    }
}
