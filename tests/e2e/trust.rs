//! Tokens, TLS and limits, tried by clients and agents that speak the protocol themselves.

use polysect_proto::*;
use tokio_stream::StreamExt;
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

async fn join(connection: &Connection, protocol: u32, name: &str) -> Result<tonic::Streaming<ToAgent>, tonic::Status> {
    let hello = Hello {
        protocol,
        name: name.into(),
        slots: 1,
        instance: fastrand::u64(..),
        ..Hello::default()
    };
    let messages = tokio_stream::once(FromAgent {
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
async fn an_agent_reaches_only_what_its_lease_names() {
    let (lab, _) = Lab::planted(8, 3);
    let fleet = Fleet::start(&lab);
    let (agent, admin) = (connect(&lab, &fleet, "agent"), connect(&lab, &fleet, "admin"));
    let refusal = join(&agent, PROTOCOL + 1, "later").await.unwrap_err();
    assert!(refusal.code() == Code::FailedPrecondition && refusal.message().contains("upgrade"));
    let mut orders = join(&agent, PROTOCOL, "a1").await.unwrap();
    assert_eq!(
        join(&agent, PROTOCOL, "a1").await.unwrap_err().code(),
        Code::AlreadyExists
    );
    let id = fleet.detach("--test true");
    let Some(to_agent::Message::Lease(lease)) = orders.message().await.unwrap().unwrap().message else {
        panic!("no lease")
    };

    let secret = polysect_store::blobs::Blobs::open(lab.root.join("hub/blobs"))
        .unwrap()
        .put(b"another bisect's file")
        .unwrap();
    let (own, mut calls) = (lease.source.unwrap().manifest, agent.fleet());
    assert!(
        calls
            .get_blob(BlobRequest {
                lease: lease.id,
                digest: own.clone()
            })
            .await
            .is_ok()
    );
    for (lease, digest) in [
        (lease.id, secret),
        (lease.id ^ 1, own),
        (lease.id, "../admin.token".into()),
    ] {
        assert_eq!(
            calls.get_blob(BlobRequest { lease, digest }).await.unwrap_err().code(),
            Code::NotFound
        );
    }
    assert_eq!(
        calls
            .get_pack(PackRequest {
                lease: 1,
                wanted: vec![255]
            })
            .await
            .unwrap_err()
            .code(),
        Code::NotFound
    );
    let piece = |name: &str, size| FilePiece {
        lease: lease.id,
        name: name.into(),
        data: vec![0; size],
    };
    for name in ["../../lock", "out/../../x", "other.log"] {
        assert_eq!(
            calls
                .put_files(tokio_stream::once(piece(name, 1)))
                .await
                .unwrap_err()
                .code(),
            Code::InvalidArgument
        );
    }
    let many: Vec<_> = (0..3000).map(|number| piece(&format!("out/{number}"), 1)).collect();
    assert_eq!(
        calls.put_files(tokio_stream::iter(many)).await.unwrap_err().code(),
        Code::ResourceExhausted
    );
    let artifact = ArtifactPiece {
        lease: lease.id,
        ..ArtifactPiece::default()
    };
    assert_eq!(
        calls
            .put_artifact(tokio_stream::once(artifact))
            .await
            .unwrap_err()
            .code(),
        Code::InvalidArgument
    );
    assert_eq!(
        agent
            .bisects()
            .cancel(BisectId { id: id.clone() })
            .await
            .unwrap_err()
            .code(),
        Code::PermissionDenied
    );
    assert_eq!(
        agent.admin().list_tokens(Empty {}).await.unwrap_err().code(),
        Code::PermissionDenied
    );

    let mut calls = admin.bisects();
    let spec = calls
        .get(BisectId { id: id.clone() })
        .await
        .unwrap()
        .into_inner()
        .spec
        .unwrap();
    let huge = Spec {
        request: "x".repeat(5 << 20),
        ..spec.clone()
    };
    for (spec, code) in [
        (
            Spec {
                bad: "--output=x".into(),
                ..spec
            },
            Code::InvalidArgument,
        ),
        (huge, Code::ResourceExhausted),
    ] {
        assert_eq!(
            calls
                .start(StartRequest {
                    spec: Some(spec),
                    ..StartRequest::default()
                })
                .await
                .unwrap_err()
                .code(),
            code
        );
    }
    assert_eq!(
        calls
            .get_file(FileRequest {
                id,
                probe: 1,
                name: "../../../../admin.token".into()
            })
            .await
            .unwrap_err()
            .code(),
        Code::NotFound
    );
    let forged = BlobPiece {
        digest: "0".repeat(64),
        data: b"x".to_vec(),
    };
    assert_eq!(
        calls.put_blob(tokio_stream::once(forged)).await.unwrap_err().code(),
        Code::InvalidArgument
    );
}

#[test]
fn an_oversized_patch_or_carried_file_is_refused_before_it_is_read() {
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
        .server_reflection_info(tokio_stream::once(request))
        .await;
    assert!(format!("{:?}", listed.unwrap().into_inner().message().await).contains("polysect.v1.Fleet"));
    assert_eq!(
        bisects_client::BisectsClient::new(channel)
            .list(Empty {})
            .await
            .unwrap_err()
            .code(),
        Code::Unauthenticated
    );
}
