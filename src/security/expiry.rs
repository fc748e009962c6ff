//! When certificates run out, as a metric.

use marchland_shared::{metrics::CERTIFICATE_EXPIRY, net::tls};
use x509_cert::{Certificate, der::Decode};

use super::File;

/// Shows under this label when the first of a file's certificates runs out.
pub fn show(certificate: &'static str, file: &File) {
    let all = file.parse(|pem| tls::certificates(pem.as_bytes())).unwrap_or_default();
    let ends = all
        .iter()
        .filter_map(|der| Some(Certificate::from_der(der).ok()?.tbs_certificate.validity.not_after));
    if let Some(end) = ends.map(|end| end.to_unix_duration().as_secs()).min() {
        CERTIFICATE_EXPIRY.get_or_create(&[("certificate", certificate)]).set(end.cast_signed());
    }
}
