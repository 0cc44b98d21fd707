//! The key that vouches for a cluster's nodes.

use std::path::Path;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa};
use rcgen::{Issuer, KeyPair, KeyUsagePurpose, SanType, date_time_ymd};
use trimaran_proto::{ClusterId, Name, Timestamp};

use crate::identity::{Identity, NAMENODE_DNS_NAME, Role};
use crate::{Error, Problem, secret_file, with_file};

pub const DEFAULT_VALIDITY_DAYS: u32 = 730;
/// How far a node's clock may lag the one that issues its certificate.
const CLOCK_SKEW_MAX: Duration = Duration::from_hours(24);
/// rcgen's default is P-384, with which a handshake takes many times as long.
const KEY_ALGORITHM: &rcgen::SignatureAlgorithm = &rcgen::PKCS_ECDSA_P256_SHA256;
const CERTIFICATE_START: &str = "-----BEGIN CERTIFICATE-----";

pub struct Authority {
    cluster: ClusterId,
    issuer: Issuer<'static, KeyPair>,
    /// In PEM.
    certificate: String,
}

impl Authority {
    /// Makes a new one, in place of any at `path`.
    pub fn create(path: &Path, cluster: ClusterId) -> Result<Self, Error> {
        with_file(path, || {
            let key = KeyPair::generate_for(KEY_ALGORITHM)?;
            let certificate = own_params(cluster).self_signed(&key)?.pem();
            secret_file::write(path, &(key.serialize_pem() + &certificate))?;
            Ok(Self { cluster, issuer: Issuer::new(own_params(cluster), key), certificate })
        })
    }

    pub fn open(path: &Path, cluster: ClusterId) -> Result<Self, Error> {
        with_file(path, || {
            let malformed = || Problem::Malformed("the authority's key and then its certificate");
            let text = String::from_utf8(secret_file::read(path)?).map_err(|_| malformed())?;
            let (key, certificate) = text.split_at(text.find(CERTIFICATE_START).ok_or_else(malformed)?);
            let key = KeyPair::from_pem(key).map_err(|_| malformed())?;
            Ok(Self { cluster, issuer: Issuer::new(own_params(cluster), key), certificate: certificate.into() })
        })
    }

    /// Writes credentials with a new key to `path`, in place of any that are there.
    pub fn issue(&self, path: &Path, role: Role, name: &Name, validity: Duration) -> Result<Identity, Error> {
        let issued = Timestamp::now();
        let expires = Timestamp(issued.0.saturating_add(validity.as_millis().try_into().unwrap_or(i64::MAX)));
        let identity = Identity { cluster: self.cluster, role, name: name.clone(), issued, expires };
        with_file(path, || {
            let key = KeyPair::generate_for(KEY_ALGORITHM)?;
            let certificate = node_params(&identity)?.signed_by(&key, &self.issuer)?;
            let text = key.serialize_pem() + &certificate.pem() + &self.certificate;
            // Another cluster's authority, or a damaged one, must not replace credentials that work.
            crate::keys::Keys::parse(text.as_bytes())?;
            secret_file::write(path, &text)?;
            Ok(identity)
        })
    }
}

fn common_name(name: String) -> DistinguishedName {
    let mut names = DistinguishedName::new();
    names.push(DnType::CommonName, name);
    names
}

/// It never expires. The subject must stay as it is, since nodes' certificates name their issuer by it.
fn own_params(cluster: ClusterId) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = common_name(format!("Trimaran cluster {cluster}"));
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn node_params(identity: &Identity) -> Result<CertificateParams, rcgen::Error> {
    let latest = date_time_ymd(9999, 1, 1);
    let date = |time: Timestamp| {
        date_time_ymd(1970, 1, 1) + Duration::from_secs((time.0 / 1000).clamp(0, latest.unix_timestamp()) as u64)
    };
    let mut params = CertificateParams::default();
    params.distinguished_name = common_name(identity.name.to_string());
    (params.not_before, params.not_after) = (date(identity.issued.minus(CLOCK_SKEW_MAX)), date(identity.expires));
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    params.subject_alt_names = vec![SanType::URI(identity.uri().try_into()?)];
    if identity.role == Role::Namenode {
        params.extended_key_usages.push(ExtendedKeyUsagePurpose::ServerAuth);
        params.subject_alt_names.push(SanType::DnsName(NAMENODE_DNS_NAME.try_into()?));
    }
    Ok(params)
}
