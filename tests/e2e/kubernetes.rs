//! The manifests and pools of `deploy/kubernetes`, on a real control plane. It has no node, so the test runs each pod's
//! command as a plain process.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::cluster::{command_lines, localize_pools, spy_on};
use crate::support::fleet::{BUILD_ARTIFACT, JUDGE_ARTIFACT};
use crate::support::job::{Ended, Job, wait_for_port};
use crate::support::json::{list, text};
use crate::support::lab::{DEPLOY, Lab, binaries};
use crate::support::shell::{free_port, quoted, read, sh, wait_until};

const AGENTS: &str = "--namespace polysect-agents";

struct Cluster<'a> {
    lab: &'a Lab,
    port: u16,
    daemons: Vec<Job>,
}

impl<'a> Cluster<'a> {
    fn start(lab: &'a Lab) -> Self {
        let (home, [clients, peers, port]) = (lab.at("cluster"), [(); 3].map(|()| free_port()));
        let (mut cluster, token) = (
            Self {
                lab,
                port,
                daemons: Vec::new(),
            },
            format!("{:x}", fastrand::u128(..)),
        );
        spy_on(lab, "kubectl");
        lab.write("cluster/users", format!("{token},admin,admin,system:masters\n"));
        sh(&lab.root, "openssl genrsa -out cluster/accounts.key 2048");
        cluster.add_user("admin", &token);

        let [store, peer] = [clients, peers].map(|port| format!("http://127.0.0.1:{port}"));
        let etcd = format!(
            "etcd --data-dir {home}/etcd --listen-client-urls {store} --advertise-client-urls {store} \
             --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} --initial-cluster default={peer}"
        );
        let server = format!(
            "kube-apiserver --etcd-servers {store} --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
             --secure-port {port} --cert-dir {home} --endpoint-reconciler-type none --token-auth-file {home}/users \
             --authorization-mode RBAC --enable-admission-plugins OwnerReferencesPermissionEnforcement \
             --service-cluster-ip-range 10.0.0.0/24 --service-account-issuer https://127.0.0.1:{port} \
             --service-account-key-file {home}/accounts.key --service-account-signing-key-file {home}/accounts.key"
        );
        for (line, port) in [(etcd, clients), (server, port)] {
            let mut daemon = lab.spawn(&format!("exec {line}"));
            wait_for_port(&mut daemon, port);
            cluster.daemons.push(daemon);
        }
        wait_until("the API server", || {
            cluster.call("admin", "sleep 0.5; kubectl get --raw /readyz").code == 0
        });
        cluster.daemons.push(lab.spawn(&format!(
            "exec kube-controller-manager --kubeconfig {home}/admin --secure-port 0 --leader-elect=false \
             --controllers deployment,garbagecollector,job,replicaset,serviceaccount"
        )));
        cluster
    }

    fn add_user(&self, name: &str, token: &str) {
        let server = json!({
            "server": format!("https://127.0.0.1:{}", self.port),
            "certificate-authority": self.lab.at("cluster/apiserver.crt"),
        });
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        });
        self.lab.write(&format!("cluster/{name}"), config.to_string());
    }

    fn spawn(&self, user: &str, line: &str) -> Job {
        let (home, bin) = (self.lab.at("cluster"), self.lab.at("bin"));
        let exports = format!(
            "KUBECONFIG={home}/{user} KUBECACHEDIR={home}/cache PATH={bin}:{}:$PATH",
            binaries()
        );
        self.lab.spawn(&format!("export {exports}; {line}"))
    }

    fn call(&self, user: &str, line: &str) -> Ended {
        self.spawn(user, line).wait()
    }

    /// Pauses first, since it is called in loops.
    fn get(&self, words: &str) -> Value {
        self.call("admin", &format!("sleep 0.3; kubectl get --output json {words}"))
            .exits(0)
            .json()
    }

    /// Does a kubelet's job: lays out the pod's volumes below `pods/NAME`, and returns the line that starts it there.
    fn mount(&self, pod: &Value, secret: Option<&Value>) -> String {
        let (container, root) = (
            &pod["spec"]["containers"][0],
            format!("pods/{}", text(&pod["metadata"]["name"])),
        );
        for mount in list(&container["volumeMounts"]) {
            let volume = list(&pod["spec"]["volumes"])
                .iter()
                .find(|volume| volume["name"] == mount["name"])
                .unwrap();
            let folder = format!("{root}{}", text(&mount["mountPath"]));
            std::fs::create_dir_all(self.lab.at(&folder)).unwrap();
            if let Some(name) = volume["configMap"]["name"].as_str() {
                for (file, data) in self.get(&format!("--namespace polysect cm/{name}"))["data"]
                    .as_object()
                    .unwrap()
                {
                    self.lab.write(&format!("{folder}/{file}"), text(data));
                }
            } else if let Some(secret) = secret.filter(|it| it["metadata"]["name"] == volume["secret"]["secretName"]) {
                for (file, data) in secret["data"].as_object().unwrap() {
                    self.lab
                        .write(&format!("{folder}/{file}"), BASE64_STANDARD.decode(text(data)).unwrap());
                }
            }
        }
        let variable = |variable: &Value| {
            let (name, value) = (text(&variable["name"]), text(&variable["value"]));
            let prefix = if value.starts_with('/') {
                self.lab.at(&root)
            } else {
                String::new()
            };
            format!("{name}={prefix}{}", quoted(value))
        };
        let command = list(&container["command"]).iter().map(|word| quoted(text(word)));
        list(&container["env"])
            .iter()
            .map(variable)
            .chain(["exec".into()])
            .chain(command)
            .collect::<Vec<_>>()
            .join(" ")
    }
}

#[test]
#[ignore = "needs etcd, kube-apiserver, kube-controller-manager and kubectl"]
fn the_coordinator_launches_jobs_with_the_rights_of_its_role_and_leaves_nothing() {
    let (lab, history) = Lab::planted(16, 11);
    let cluster = Cluster::start(&lab);
    let applied = cluster
        .call("admin", &format!("kubectl apply --kustomize {DEPLOY}/kubernetes"))
        .exits(0);
    assert!(!applied.stderr.contains("Warning"), "{}", applied.stderr);

    let token = cluster
        .call("admin", "kubectl create token coordinator --namespace polysect")
        .exits(0)
        .stdout;
    cluster.add_user("coordinator", token.trim());
    for words in [
        "get secrets --namespace polysect-agents",
        "get secret any --namespace polysect-agents",
        "get pods --namespace polysect-agents",
        "get secret any --namespace polysect",
        "create job any --image any --namespace polysect",
    ] {
        cluster
            .call("coordinator", &format!("kubectl {words}"))
            .exits(1)
            .says("forbidden");
    }

    // That a pod exists shows that it meets its namespace's restricted policy.
    let pods = || list(&cluster.get("pods --namespace polysect")["items"]).to_vec();
    wait_until("the coordinator's pod", || !pods().is_empty());
    let (pod, [port, metrics]) = (pods().remove(0), [free_port(), free_port()]);
    let line = cluster
        .mount(&pod, None)
        .replace("0.0.0.0:7311", &format!("127.0.0.1:{port}"))
        .replace("0.0.0.0:7312", &format!("127.0.0.1:{metrics}"));
    assert!(!line.contains("0.0.0.0"), "{line}");
    let root = lab.at(&format!("pods/{}", text(&pod["metadata"]["name"])));
    localize_pools(&format!("{root}/etc/polysect/pools.toml"), port);
    let mut coordinator = cluster.spawn("coordinator", &line);
    wait_for_port(&mut coordinator, metrics);
    let probe = text(&pod["spec"]["containers"][0]["livenessProbe"]["httpGet"]["path"]);
    sh(
        &lab.root,
        &format!("curl --fail --silent --noproxy '*' http://127.0.0.1:{metrics}{probe}"),
    );
    let admin = format!("{root}/var/lib/polysect/state/admin.token");
    wait_until("the tokens", || !read(&admin).is_empty());

    let mut job = lab.start_run(&format!(
        "--coordinator 127.0.0.1:{port} --token-file {admin} --deterministic --build-on cpu --test-on gpu {BUILD_ARTIFACT} {}",
        lab.test(JUDGE_ARTIFACT)
    ));
    let script = |name: &str, agent: &str| {
        cluster.call(
            "coordinator",
            &format!("POLYSECT_NAME={agent} {root}/etc/polysect/{name}.sh"),
        )
    };
    let mut agents = BTreeMap::new();
    wait_until("the Jobs, their pods and their Secrets to come and go", || {
        assert!(
            coordinator.child.try_wait().unwrap().is_none(),
            "{}",
            coordinator.stderr()
        );
        let found = cluster.get(&format!("jobs,pods,secrets {AGENTS}"));
        let of_kind = |kind| list(&found["items"]).iter().filter(move |item| item["kind"] == kind);
        for pod in of_kind("Pod") {
            let (name, spec) = (text(&pod["metadata"]["labels"]["job-name"]), &pod["spec"]);
            let secret = of_kind("Secret").find(|secret| secret["metadata"]["name"] == name);
            let Some(secret) = secret.filter(|_| !agents.contains_key(name)) else {
                continue;
            };
            if agents.is_empty() {
                script("alive", name).exits(0);
            }
            assert!(
                list(&spec["volumes"])
                    .iter()
                    .all(|volume| volume["projected"].is_null()),
                "{spec}"
            );
            let gpus = spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"].as_str();
            assert_eq!(gpus, name.starts_with("gpu-").then_some("1"));
            agents.insert(
                name.to_owned(),
                cluster.spawn("nobody", &cluster.mount(pod, Some(secret))),
            );

            let encoded = text(&secret["data"]["token"]);
            let token = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
            let public = command_lines(&lab) + &pod.to_string();
            assert!(public.contains("kubectl create") && !public.contains(token.trim()) && !public.contains(encoded));
        }
        job.child.try_wait().unwrap().is_some() && list(&found["items"]).is_empty()
    });
    job.wait().found(&history[11]);
    assert!(lab.runs().iter().all(|(_, worker)| worker.starts_with("gpu-")));

    let gone = agents.keys().next().unwrap();
    script("alive", gone).exits(1);
    script("cancel", gone).exits(0);
    // A Job that has run out of time is still there, and yet not alive.
    let agent = "POLYSECT_NAME=late POLYSECT_COORDINATOR=127.0.0.1:1 POLYSECT_SLOTS=1 POLYSECT_IDLE_EXIT=1m \
                 POLYSECT_PREEMPTIBLE=true IMAGE=any CPU=1 MEMORY=1Gi LIMIT_SECONDS=1";
    let file = lab.write("late.token", "none");
    cluster
        .call(
            "coordinator",
            &format!("{agent} POLYSECT_TOKEN_FILE={file} {root}/etc/polysect/launch.sh"),
        )
        .exits(0);
    // The limit is the pod's, so that it does not count the wait for a node. A kubelet would enforce it.
    let pods = || cluster.get(&format!("pods --selector job-name=late {AGENTS}"))["items"].clone();
    wait_until("the pod", || !list(&pods()).is_empty());
    assert_eq!(pods()[0]["spec"]["activeDeadlineSeconds"], 1);
    let fail = r#"--subresource status --patch '{"status": {"phase": "Failed"}}'"#;
    let name = text(&pods()[0]["metadata"]["name"]).to_owned();
    cluster
        .call("admin", &format!("kubectl patch pod {name} {AGENTS} {fail}"))
        .exits(0);
    wait_until("the time limit", || {
        cluster.get(&format!("job/late {AGENTS}"))["status"]["conditions"][1]["type"] == "Failed"
    });
    script("alive", "late").exits(1);
}
