//! The taps that come with Flumen.

mod ftp;
#[cfg(feature = "hdfs")]
mod hdfs;
pub(crate) mod local;
mod objects;
mod s3;
mod web;

pub use local::LocalTap;

use crate::Taps;

pub(crate) fn register(taps: &mut Taps) {
    taps.register("file", |_| Ok(LocalTap))
        .register("ftp", ftp::FtpTap::new)
        .register("ftps", ftp::FtpTap::new)
        .register("http", web::WebTap::new)
        .register("https", web::WebTap::new)
        .register("s3", s3::S3Tap::new);
    #[cfg(feature = "hdfs")]
    taps.register("hdfs", hdfs::HdfsTap::new);
    #[cfg(not(feature = "hdfs"))]
    taps.register::<LocalTap>("hdfs", |_| {
        Err(flumen_base::Error::mistake("this build has no HDFS tap")
            .with_hint("build with `--features hdfs`")
            .into())
    });
}

/// A hidden name for a file that is not finished.
fn temporary_name() -> String {
    format!(".flumen-{}.tmp", uuid::Uuid::new_v4().simple())
}
