//! Settings that promise protection which Trimaran does not give. Ignoring one would leave a site
//! believing itself secured, so each stops start-up.

use trimaran_client::{SiteConfig, SiteError};

/// Each key, and the values with which it asks for nothing.
const SECURITY_KEYS: [(&str, &[&str]); 17] = [
    ("hadoop.security.authentication", &["simple"]),
    ("hadoop.security.authorization", &["false"]),
    ("hadoop.rpc.protection", &["authentication"]),
    ("hadoop.http.authentication.type", &["simple"]),
    ("hadoop.http.authentication.simple.anonymous.allowed", &["true"]),
    ("dfs.web.authentication.simple.anonymous.allowed", &["true"]),
    (
        "hadoop.security.impersonation.provider.class",
        &["org.apache.hadoop.security.authorize.DefaultImpersonationProvider"],
    ),
    ("dfs.https.enable", &["false"]),
    ("hadoop.ssl.enabled", &["false"]),
    ("hadoop.security.key.provider.path", &[]),
    (
        "hadoop.security.group.mapping",
        &[
            "org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback",
            "org.apache.hadoop.security.JniBasedUnixGroupsMapping",
            "org.apache.hadoop.security.ShellBasedUnixGroupsMapping",
        ],
    ),
    ("dfs.block.access.token.enable", &["false"]),
    ("dfs.data.transfer.protection", &[]),
    ("dfs.encrypt.data.transfer", &["false"]),
    ("dfs.encryption.key.provider.uri", &[]),
    ("dfs.http.policy", &["HTTP_ONLY"]),
    ("dfs.namenode.inode.attributes.provider.class", &[]),
];

pub fn refuse_unsupported(site: &SiteConfig) -> Result<(), SiteError> {
    for (key, harmless) in SECURITY_KEYS {
        if site.text(key)?.is_some_and(|value| !harmless.iter().any(|known| known.eq_ignore_ascii_case(&value))) {
            return Err(site.error(key, "this security setting is not supported, and is too important to ignore"));
        }
    }
    Ok(())
}
