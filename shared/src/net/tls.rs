//! TLS settings from PEM text, and what makes a certificate a member's.

use std::{sync::Arc, time::Duration};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier},
};

/// Members check each other for this name, and not for a host's. So a node can come up at any address,
/// and the authority's other certificates are not members.
pub const MEMBER: &str = "member.marchland.internal";

/// What is wrong with a certificate or a key. The error never quotes the file, which may be secret.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("it has no {0} in PEM form")]
    Missing(&'static str),
    #[error(transparent)]
    Refused(#[from] rustls::Error),
}

pub struct Identity {
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
}

pub fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    all.ok().filter(|all| !all.is_empty()).ok_or(TlsError::Missing("certificate"))
}

pub fn key(pem: &[u8]) -> Result<PrivateKeyDer<'static>, TlsError> {
    PrivateKeyDer::from_pem_slice(pem).map_err(|_| TlsError::Missing("private key"))
}

pub fn authorities(pem: &[u8]) -> Result<Arc<RootCertStore>, TlsError> {
    let mut roots = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots.into())
}

#[allow(deprecated, reason = "the provider with post-quantum key exchange takes minutes to build")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

pub fn client(roots: Arc<RootCertStore>, identity: Option<&Identity>) -> Result<Arc<ClientConfig>, TlsError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let mut config = match identity {
        Some(Identity { chain, key }) => builder.with_client_auth_cert(chain.clone(), key.clone_key())?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config.into())
}

/// With `roots`, a client may show a certificate, which must be from one of them.
pub fn server(identity: &Identity, roots: Option<Arc<RootCertStore>>) -> Result<Arc<ServerConfig>, TlsError> {
    let verifier = match roots {
        Some(roots) => WebPkiClientVerifier::builder_with_provider(roots, provider())
            .allow_unauthenticated()
            .build()
            .map_err(|_| TlsError::Missing("authority"))?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder
        .with_client_cert_verifier(verifier)
        .with_single_cert(identity.chain.clone(), identity.key.clone_key())?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config.into())
}

/// Checks that one of the authorities has issued a certificate. `now` is in milliseconds since 1970.
pub fn check_issued(
    roots: Arc<RootCertStore>,
    certificate: &CertificateDer,
    now: u64,
) -> Result<(), TlsError> {
    let (certificate, now) =
        (ParsedCertificate::try_from(certificate)?, UnixTime::since_unix_epoch(Duration::from_millis(now)));
    let algorithms = provider().signature_verification_algorithms.all;
    Ok(rustls::client::verify_server_cert_signed_by_trust_anchor(&certificate, &roots, &[], now, algorithms)?)
}

pub fn member_name() -> ServerName<'static> {
    ServerName::try_from(MEMBER).expect("it is a host name")
}

/// Whether a certificate chain is a cluster member's. The handshake must have verified it already.
pub fn is_member(chain: &[CertificateDer]) -> bool {
    let own = chain.first().and_then(|certificate| ParsedCertificate::try_from(certificate).ok());
    own.is_some_and(|own| rustls::client::verify_server_name(&own, &member_name()).is_ok())
}
