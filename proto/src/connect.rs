//! Connections to a coordinator: a private socket, or TLS that trusts the token's fingerprint.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tokio::net::{TcpStream, UnixStream};
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};

use crate::generated::admin_client::AdminClient;
use crate::generated::bisects_client::BisectsClient;
use crate::generated::fleet_client::FleetClient;
use crate::generated::learning_client::LearningClient;
use crate::token::{Token, fingerprint};

/// The largest message that either end reads. Bulk data goes in chunks.
pub const MESSAGE_LIMIT: usize = 32 << 20;

const WRONG_CERTIFICATE: &str = "the coordinator's certificate is not the one that this token names";

/// Adds the token to each call.
#[derive(Clone)]
pub struct Credentials(Option<MetadataValue<Ascii>>);

impl Interceptor for Credentials {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, tonic::Status> {
        if let Some(bearer) = &self.0 {
            request.metadata_mut().insert("authorization", bearer.clone());
        }
        Ok(request)
    }
}

/// Connects on first use, and again after a break.
#[derive(Clone)]
pub struct Connection(InterceptedService<Channel, Credentials>);

impl Connection {
    pub fn bisects(&self) -> BisectsClient<InterceptedService<Channel, Credentials>> {
        BisectsClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn admin(&self) -> AdminClient<InterceptedService<Channel, Credentials>> {
        AdminClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn learning(&self) -> LearningClient<InterceptedService<Channel, Credentials>> {
        LearningClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn fleet(&self) -> FleetClient<InterceptedService<Channel, Credentials>> {
        FleetClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    /// Whether trying again cannot help, because the token or the peer is refused.
    pub fn is_refused(status: &tonic::Status) -> bool {
        matches!(
            status.code(),
            tonic::Code::Unauthenticated | tonic::Code::PermissionDenied
        ) || cause(status).contains(WRONG_CERTIFICATE)
    }

    /// Whether the call failed on the way, rather than being answered with an error.
    pub fn is_broken(status: &tonic::Status) -> bool {
        let on_the_way = std::error::Error::source(status).is_some() || status.code() == tonic::Code::Unavailable;
        on_the_way && !Self::is_refused(status)
    }
}

/// The innermost reason for a failed call.
pub fn cause(status: &tonic::Status) -> String {
    let sources = std::iter::successors(std::error::Error::source(status), |error| error.source());
    sources
        .last()
        .map_or_else(|| status.message().to_owned(), |error| error.to_string())
}

/// The connector below does the TLS, so to tonic the address is plain.
fn endpoint() -> Endpoint {
    Endpoint::from_static("http://polysect")
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20)
}

pub fn connect_local(socket: &Path) -> Connection {
    let socket = socket.to_owned();
    let connector = tower::service_fn(move |_| {
        let socket = socket.clone();
        async move { UnixStream::connect(socket).await.map(TokioIo::new) }
    });
    Connection(InterceptedService::new(
        endpoint().connect_with_connector_lazy(connector),
        Credentials(None),
    ))
}

/// `address` is HOST:PORT.
pub fn connect_tls(address: &str, token: &Token) -> io::Result<Connection> {
    let invalid = || {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("`{address}` is not of the form HOST:PORT"),
        )
    };
    let (host, _) = address
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .ok_or_else(invalid)?;
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(|_| invalid())?;
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let system = token
        .site
        .then(|| rustls_platform_verifier::Verifier::new(provider.clone()).ok())
        .flatten();
    let verifier = Pinned {
        fingerprint: token.fingerprint,
        system,
        provider: provider.clone(),
    };
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (tls, address) = (tokio_rustls::TlsConnector::from(Arc::new(config)), address.to_owned());
    let connector = tower::service_fn(move |_| {
        let (tls, address, name) = (tls.clone(), address.clone(), name.clone());
        let connect = async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            tls.connect(name, stream).await.map(TokioIo::new).map_err(|error| {
                match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                    Some(rustls::Error::InvalidCertificate(_)) => io::Error::other(WRONG_CERTIFICATE),
                    _ => error,
                }
            })
        };
        async move { tokio::time::timeout(Duration::from_secs(10), connect).await? }
    });
    let channel = endpoint()
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(15))
        .connect_with_connector_lazy(connector);
    let mut bearer: MetadataValue<Ascii> = format!("Bearer {token}").parse().expect("a token is ASCII");
    bearer.set_sensitive(true);
    Ok(Connection(InterceptedService::new(channel, Credentials(Some(bearer)))))
}

#[derive(Debug)]
struct Pinned {
    fingerprint: [u8; 32],
    system: Option<rustls_platform_verifier::Verifier>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.system {
            _ if fingerprint(certificate) == self.fingerprint => Ok(ServerCertVerified::assertion()),
            Some(system) => system.verify_server_cert(certificate, chain, name, ocsp, now),
            None => Err(rustls::CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
