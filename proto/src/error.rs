//! Refusals, and the Java exception that stands for each.

use std::fmt;

use crate::api::{ErrorKind, FsError};

/// Makes an [`FsError`] from a kind and a format string.
#[macro_export]
macro_rules! refusal {
    ($kind:ident, $($message:tt)+) => {
        $crate::FsError::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

impl FsError {
    pub fn new(kind: ErrorKind, message: String) -> Self {
        Self { kind: kind.into(), message }
    }
}

impl fmt::Display for FsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for FsError {}

impl ErrorKind {
    /// Hadoop clients act on the exact class name. With no `_` arm, a new kind has to choose one.
    pub fn java_class(self) -> &'static str {
        match self {
            Self::Io => "java.io.IOException",
            Self::NotFound => "java.io.FileNotFoundException",
            Self::AlreadyExists => "org.apache.hadoop.fs.FileAlreadyExistsException",
            Self::ParentNotDirectory => "org.apache.hadoop.fs.ParentNotDirectoryException",
            Self::DirectoryNotEmpty => "org.apache.hadoop.fs.PathIsNotEmptyDirectoryException",
            Self::NotADirectory => "org.apache.hadoop.fs.PathIsNotDirectoryException",
            Self::InvalidPath => "org.apache.hadoop.fs.InvalidPathException",
            Self::InvalidArgument => "org.apache.hadoop.HadoopIllegalArgumentException",
            Self::IllegalArgument => "java.lang.IllegalArgumentException",
            Self::AccessDenied => "org.apache.hadoop.security.AccessControlException",
            Self::ProxyDenied => "org.apache.hadoop.security.authorize.AuthorizationException",
            Self::Standby => "org.apache.hadoop.ipc.StandbyException",
            Self::Retriable => "org.apache.hadoop.ipc.RetriableException",
            Self::AlreadyBeingCreated => "org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException",
            Self::RecoveryInProgress => "org.apache.hadoop.hdfs.protocol.RecoveryInProgressException",
            Self::LeaseExpired => "org.apache.hadoop.hdfs.server.namenode.LeaseExpiredException",
            Self::NotReplicatedYet => "org.apache.hadoop.hdfs.server.namenode.NotReplicatedYetException",
            Self::NameQuotaExceeded => "org.apache.hadoop.hdfs.protocol.NSQuotaExceededException",
            Self::SpaceQuotaExceeded => "org.apache.hadoop.hdfs.protocol.DSQuotaExceededException",
            Self::StorageTypeQuotaExceeded => "org.apache.hadoop.hdfs.protocol.QuotaByStorageTypeExceededException",
            Self::SafeMode => "org.apache.hadoop.hdfs.server.namenode.SafeModeException",
            Self::Unsupported => "java.lang.UnsupportedOperationException",
            Self::NameTooLong => "org.apache.hadoop.hdfs.protocol.FSLimitException$PathComponentTooLongException",
            Self::DirectoryFull => {
                "org.apache.hadoop.hdfs.protocol.FSLimitException$MaxDirectoryItemsExceededException"
            }
            Self::InvalidAcl => "org.apache.hadoop.hdfs.protocol.AclException",
            Self::XattrNotFound => "org.apache.hadoop.hdfs.protocol.XAttrNotFoundException",
            Self::Snapshot => "org.apache.hadoop.hdfs.protocol.SnapshotException",
            Self::ReplicaNotFound => "org.apache.hadoop.hdfs.server.datanode.ReplicaNotFoundException",
        }
    }
}
