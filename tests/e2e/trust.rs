//! Tokens, TLS and limits, tried by clients and agents that speak the protocol themselves.

use polysect_proto::*;
use tokio_stream::{StreamExt, once};
use tonic::Code;

use crate::support::fleet::Fleet;
use crate::support::history::JUDGE;
use crate::support::lab::{BINARY, Lab};
use crate::support::shell::{read, sh, wait_until};

fn connect(lab: &Lab, fleet: &Fleet, role: &str) -> Connection {
    connect_tls(
        &fleet.address,
        &read(lab.at(&format!("hub/{role}.token"))).parse().unwrap(),
    )
    .unwrap()
}

#[track_caller]
fn assert_refused<T>(reply: Result<T, tonic::Status>, code: Code) {
    assert_eq!(reply.err().map(|status| status.code()), Some(code));
}

async fn join(connection: &Connection, protocol: u32, name: &str) -> Result<tonic::Streaming<ToAgent>, tonic::Status> {
    let hello = Hello {
        protocol,
        name: name.into(),
        slots: 1,
        instance: fastrand::u64(..),
        ..Hello::default()
    };
    let messages = once(FromAgent {
        message: Some(from_agent::Message::Hello(hello)),
    })
    .chain(tokio_stream::pending());
    connection.fleet().join(messages).await.map(tonic::Response::into_inner)
}

#[test]
fn a_wrong_token_starts_nothing_and_gets_no_work() {
    let (lab, _) = Lab::planted(8, 3);
    let fleet = Fleet::start(&lab);
    assert_eq!(
        sh(&lab.root, "stat -c %a hub/admin.token hub/agent.token hub/tls.pem hub"),
        "600\n600\n600\n700\n"
    );
    let [admin, agent]: [Token; 2] =
        ["admin", "agent"].map(|role| read(lab.at(&format!("hub/{role}.token"))).parse().unwrap());
    let wrong = [
        (
            Token {
                secret: [7; 32],
                ..admin.clone()
            },
            "unknown",
        ),
        (
            Token {
                fingerprint: [7; 32],
                ..admin.clone()
            },
            "certificate",
        ),
        (
            Token {
                role: Role::Admin,
                ..agent.clone()
            },
            "unknown",
        ),
        (agent.clone(), "takes an admin's token"),
    ];
    for (token, why) in wrong {
        lab.run(&format!(
            "--coordinator {} --token-file {} --test true",
            fleet.address,
            lab.write("token", token.to_string())
        ))
        .refused(why);
    }
    for token in [
        Token {
            secret: [7; 32],
            ..agent
        },
        admin,
    ] {
        lab.write("token", token.to_string());
        fleet
            .agent_with("token", "stranger", "")
            .wait()
            .exits(1)
            .says("refused");
    }
    assert_eq!(
        [fleet.ask("list"), fleet.ask("workers")],
        [serde_json::json!([]), serde_json::json!([])]
    );
}

#[test]
fn a_revoked_or_replaced_token_is_cut_off_at_once_and_for_good() {
    let (lab, history) = Lab::planted(8, 3);
    let mut fleet = Fleet::start(&lab);
    for (name, role) in [("lab", "agent"), ("kim", "admin")] {
        lab.call(&format!(
            "tokens issue {name} --role {role} --out {} {}",
            lab.at(&format!("{name}.token")),
            fleet.client
        ))
        .exits(0);
    }
    let agent = fleet.agent_with("lab.token", "a1", "");
    let as_kim = format!("--coordinator {} --token-file {}", fleet.address, lab.at("kim.token"));
    lab.run(&format!("{as_kim} {}", lab.test(JUDGE))).found(&history[3]);
    lab.call(&format!("tokens revoke lab {}", fleet.client)).exits(0);
    agent.wait().exits(1).says("revoked");

    let job = lab.start_run(&format!("{as_kim} --test true"));
    wait_until("the bisect to wait", || job.stderr().contains("Waiting"));
    lab.call(&format!("tokens issue kim {}", fleet.client))
        .exits(0)
        .says("polysect.admin.");
    job.wait().refused("revoked");
    fleet.restart();
    lab.call(&format!("list {as_kim}")).refused("revoked");
    lab.call(&format!("tokens revoke kim {}", fleet.client)).exits(0);
    lab.call(&format!("tokens revoke admin {}", fleet.client))
        .refused("last admin");
}

#[test]
fn a_sites_own_certificate_is_served_and_may_be_renewed() {
    let lab = Lab::new();
    sh(
        &lab.root,
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=site -keyout ca.key -out ca.pem",
    );
    lab.write("names", "subjectAltName=IP:127.0.0.1\n");
    let issue = || {
        sh(
            &lab.root,
            "openssl req -newkey rsa:2048 -nodes -subj /CN=hub -keyout hub.key | openssl x509 -req -CA ca.pem -CAkey ca.key -extfile names -out hub.pem",
        )
    };
    issue();
    let mut fleet = Fleet::with(
        &lab,
        &format!("--tls-cert {} --tls-key {}", lab.at("hub.pem"), lab.at("hub.key")),
    );
    let handed_out = format!(
        "list --coordinator {} --token-file {}",
        fleet.address,
        lab.write("token", read(lab.at("hub/admin.token")))
    );
    lab.call(&handed_out).exits(0);
    issue();
    fleet.restart();
    fleet.ask("list");
    lab.call(&handed_out).refused("certificate");
    lab.spawn(&format!("SSL_CERT_FILE={} {} {handed_out}", lab.at("ca.pem"), BINARY))
        .wait()
        .exits(0);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_with_a_later_protocol_or_a_name_in_use_is_refused() {
    let (lab, _) = Lab::planted(8, 3);
    let fleet = Fleet::start(&lab);
    let agent = connect(&lab, &fleet, "agent");
    let refusal = join(&agent, PROTOCOL + 1, "later").await.unwrap_err();
    assert!(refusal.code() == Code::FailedPrecondition && refusal.message().contains("upgrade"));
    let _first = join(&agent, PROTOCOL, "a1").await.unwrap();
    assert_refused(join(&agent, PROTOCOL, "a1").await, Code::AlreadyExists);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_agent_reaches_only_what_its_lease_names() {
    let (lab, _) = Lab::planted(8, 3);
    let fleet = Fleet::start(&lab);
    let agent = connect(&lab, &fleet, "agent");
    let mut messages = join(&agent, PROTOCOL, "a1").await.unwrap();
    let id = fleet.detach("--test true");
    let Some(to_agent::Message::Lease(lease)) = messages.message().await.unwrap().unwrap().message else {
        panic!("no lease")
    };
    let mut calls = agent.fleet();

    let blobs = polysect_store::blobs::Blobs::open(lab.root.join("hub/blobs")).unwrap();
    let secret = blobs.put(b"another bisect's file").unwrap();
    let own = lease.source.unwrap().manifest;
    let blob = |lease: u64, digest: &str| BlobRequest {
        lease,
        digest: digest.to_owned(),
    };
    calls.get_blob(blob(lease.id, &own)).await.unwrap();
    for request in [
        blob(lease.id, &secret),
        blob(lease.id ^ 1, &own),
        blob(lease.id, "../admin.token"),
    ] {
        assert_refused(calls.get_blob(request).await, Code::NotFound);
    }
    let pack = PackRequest {
        lease: 1,
        wanted: vec![255],
    };
    assert_refused(calls.get_pack(pack).await, Code::NotFound);

    let piece = |name: &str| FilePiece {
        lease: lease.id,
        name: name.into(),
        data: vec![0],
    };
    for name in ["../../lock", "out/../../x", "other.log"] {
        assert_refused(calls.put_files(once(piece(name))).await, Code::InvalidArgument);
    }
    let many: Vec<_> = (0..3000).map(|number| piece(&format!("out/{number}"))).collect();
    assert_refused(calls.put_files(tokio_stream::iter(many)).await, Code::ResourceExhausted);
    let artifact = ArtifactPiece {
        lease: lease.id,
        ..ArtifactPiece::default()
    };
    assert_refused(calls.put_artifact(once(artifact)).await, Code::InvalidArgument);

    assert_refused(agent.bisects().cancel(BisectId { id }).await, Code::PermissionDenied);
    assert_refused(agent.admin().list_tokens(Empty {}).await, Code::PermissionDenied);
}

#[tokio::test(flavor = "multi_thread")]
async fn malformed_requests_are_refused_even_from_an_admin() {
    let (lab, _) = Lab::planted(8, 3);
    let fleet = Fleet::start(&lab);
    let id = fleet.detach("--test true");
    let mut calls = connect(&lab, &fleet, "admin").bisects();
    let status = calls.get(BisectId { id: id.clone() }).await.unwrap();
    let spec = status.into_inner().spec.unwrap();
    let start = |spec| StartRequest {
        spec: Some(spec),
        ..StartRequest::default()
    };

    let flag_as_commit = Spec {
        bad: "--output=x".into(),
        ..spec.clone()
    };
    assert_refused(calls.start(start(flag_as_commit)).await, Code::InvalidArgument);
    let huge = Spec {
        request: "x".repeat(5 << 20),
        ..spec
    };
    assert_refused(calls.start(start(huge)).await, Code::ResourceExhausted);

    let outside = FileRequest {
        id,
        probe: 1,
        name: "../../../../admin.token".into(),
    };
    assert_refused(calls.get_file(outside).await, Code::NotFound);
    let wrong_digest = BlobPiece {
        digest: "0".repeat(64),
        data: b"x".to_vec(),
    };
    assert_refused(calls.put_blob(once(wrong_digest)).await, Code::InvalidArgument);
}

#[test]
fn an_oversized_patch_or_carried_file_is_refused() {
    let (lab, _) = Lab::planted(8, 3);
    sh(&lab.root, "truncate -s 65M huge.patch; truncate -s 5G repo/huge");
    lab.run("--patch good..main=../huge.patch --test true")
        .refused("limit of 64 MiB");
    lab.run("--carry huge --test true").refused("limit is 4 GiB");
}

#[tokio::test(flavor = "multi_thread")]
async fn health_and_reflection_need_no_token() {
    use tonic_reflection::pb::v1::{ServerReflectionRequest, server_reflection_client, server_reflection_request};
    let lab = Lab::new();
    let fleet = Fleet::start(&lab);
    let certificate = tonic::transport::Certificate::from_pem(read(lab.at("hub/tls.pem")));
    let tls = tonic::transport::ClientTlsConfig::new()
        .ca_certificate(certificate)
        .domain_name("localhost");
    let channel = tonic::transport::Endpoint::from_shared(format!("https://{}", fleet.address))
        .unwrap()
        .tls_config(tls)
        .unwrap()
        .connect()
        .await
        .unwrap();
    let health = tonic_health::pb::health_client::HealthClient::new(channel.clone())
        .check(tonic_health::pb::HealthCheckRequest::default())
        .await;
    assert_eq!(
        health.unwrap().into_inner().status(),
        tonic_health::pb::health_check_response::ServingStatus::Serving
    );
    let request = ServerReflectionRequest {
        host: String::new(),
        message_request: Some(server_reflection_request::MessageRequest::ListServices(String::new())),
    };
    let listed = server_reflection_client::ServerReflectionClient::new(channel.clone())
        .server_reflection_info(once(request))
        .await;
    assert!(format!("{:?}", listed.unwrap().into_inner().message().await).contains("polysect.v1.Fleet"));
    let mut bisects = bisects_client::BisectsClient::new(channel);
    assert_refused(bisects.list(Empty {}).await, Code::Unauthenticated);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_start_that_is_sent_again_with_its_key_starts_nothing_new_even_after_a_restart() {
    let (lab, _) = Lab::planted(8, 3);
    let mut fleet = Fleet::start(&lab);
    let id = fleet.detach("--test true");
    let mut calls = connect(&lab, &fleet, "admin").bisects();
    let request = StartRequest {
        spec: calls.get(BisectId { id }).await.unwrap().into_inner().spec,
        idempotency_key: "nightly-1".into(),
        ..StartRequest::default()
    };
    let mut other_calls = calls.clone();
    let (first, at_once) = tokio::join!(calls.start(request.clone()), other_calls.start(request.clone()));
    let first = first.unwrap().into_inner().id;
    assert_eq!(at_once.unwrap().into_inner().id, first);

    fleet.restart();
    let mut calls = connect(&lab, &fleet, "admin").bisects();
    assert_eq!(calls.start(request.clone()).await.unwrap().into_inner().id, first);
    assert_eq!(calls.list(Empty {}).await.unwrap().into_inner().bisects.len(), 2);

    let mut changed = request.clone();
    changed.spec.as_mut().unwrap().deterministic = true;
    assert_eq!(calls.start(changed).await.unwrap_err().code(), Code::AlreadyExists);
    let with_new_key = StartRequest {
        idempotency_key: "nightly-2".into(),
        ..request
    };
    assert_ne!(calls.start(with_new_key).await.unwrap().into_inner().id, first);
}
