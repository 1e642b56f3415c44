//! The taps that come with Flumen.

mod ftp;
#[cfg(feature = "hdfs")]
mod hdfs;
mod local;
mod objects;
mod s3;
mod web;

pub(crate) use ftp::FtpTap;
#[cfg(feature = "hdfs")]
pub(crate) use hdfs::HdfsTap;
pub use local::LocalTap;
pub(crate) use s3::S3Tap;
pub(crate) use web::WebTap;
