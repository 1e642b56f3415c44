//! The taps that come with Flumen.

pub(crate) mod azure;
mod ftp;
pub(crate) mod gcs;
#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
mod objects;
pub(crate) mod s3;
#[cfg(feature = "sftp")]
mod sftp;
mod web;

pub(crate) use ftp::FtpTap;
#[cfg(feature = "hdfs")]
pub(crate) use hdfs::HdfsTap;
pub use local::LocalTap;
#[cfg(feature = "sftp")]
pub(crate) use sftp::SftpTap;
pub(crate) use web::WebTap;
