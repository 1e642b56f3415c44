//! What the taps for S3, Azure and GCS share.
//!
//! `object_store` builds and signs the requests. Below it, an [`ObjectTransport`] sends them and
//! has a [`Dialect`] judge each reply. Above it, a [`BucketTap`] makes a [`Bucket`] into a tap.

mod client;
mod settings;
mod tap;
mod transport;
mod upload;
pub(super) mod xml;

pub(super) use client::{CONCURRENT_REQUESTS, if_found, to_io_error};
pub(super) use settings::{
    check_bucket_name, check_endpoint, check_one_line, is_on, is_plain_name,
};
pub(super) use tap::{Bucket, BucketTap};
pub(super) use transport::{Dialect, ObjectTransport, failure_text, has_parameter};
