//! Connecting to a bucket, by the environment and then by the profile.

use std::io;
use std::sync::Arc;

use flumen_base::Error;
use object_store::aws::AmazonS3Builder;
use object_store::aws::AmazonS3ConfigKey::{
    self, DefaultRegion, Endpoint, Region, S3Endpoint, StsEndpoint,
};

use super::bucket::S3Bucket;
use super::credentials::{KeySource, ProfileCredentials, StsClient};
use super::profiles::{AwsProfile, AwsProfiles, S3_ENDPOINT};
use super::replies::S3Dialect;
use crate::builtin::objects::{
    BucketTap, ObjectTransport, check_bucket_name, check_endpoint, check_one_line, is_on,
    is_plain_name, to_io_error,
};
use crate::net::http::client;
use crate::net::tls::CertificateFile;
use crate::{Server, Tap};

const DIALECT: S3Dialect = S3Dialect {
    endpoint_hint: "check that `AWS_ENDPOINT_URL` names an S3 service",
    access_hint: "check `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or the profile, and what \
                  they may do",
    expiry_hint: "set `AWS_SESSION_TOKEN` to a new token, with its keys, or renew the profile's",
};
const CREDENTIALS_HINT: &str =
    "if no role applies, set `AWS_ACCESS_KEY_ID` or `AWS_PROFILE`, or `AWS_SKIP_SIGNATURE=true`";
const DEFAULT_REGION: &str = "us-east-1";

pub(crate) fn connect(server: &Server) -> io::Result<impl Tap + use<>> {
    check_bucket_name(
        server,
        "set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`",
    )?;
    // Asking for these as secrets has their values removed from every error.
    for name in [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
    ] {
        server.secret(name);
    }
    let profiles = AwsProfiles::read(server)?;
    let named = server.setting("AWS_PROFILE");
    let profile = profiles.get(named.unwrap_or("default"));
    let is_anonymous = is_on(server, "AWS_SKIP_SIGNATURE");
    let is_signed_by_environment = ["AWS_ACCESS_KEY_ID", "AWS_WEB_IDENTITY_TOKEN_FILE"]
        .iter()
        .any(|name| server.setting(name).is_some());
    let has_chosen = is_anonymous || is_signed_by_environment;
    let key_source = if has_chosen || named.is_none() && profile.is_none() {
        None
    } else {
        KeySource::of_profile(&profiles, named.unwrap_or("default"))?
    };
    let uses_machine_role = !has_chosen && key_source.is_none();
    if uses_machine_role {
        check_role_is_allowed(server)?;
    }

    let profile = profile.unwrap_or_default();
    let transport = ObjectTransport::new(
        client(server, ca_bundle(server, &profile))?,
        DIALECT,
        uses_machine_role.then_some(CREDENTIALS_HINT),
    );
    let mut builder = configure(server, &profile)?
        .with_bucket_name(&server.host)
        .with_http_connector(transport.clone());
    if let Some(source) = key_source {
        let sts = sts_client(&builder, &transport);
        builder = builder.with_credentials(Arc::new(ProfileCredentials::new(source, sts)));
    }
    Ok(BucketTap::new(S3Bucket {
        store: Arc::new(builder.build().map_err(to_io_error)?),
        transport,
        signs_requests: !is_anonymous,
    }))
}

/// Fails if the only credentials left are the machine's, and the user forbids asking for those.
fn check_role_is_allowed(server: &Server) -> io::Result<()> {
    let has_container_role = server
        .variables("AWS_CONTAINER_CREDENTIALS_")
        .next()
        .is_some();
    if is_on(server, "AWS_EC2_METADATA_DISABLED") && !has_container_role {
        let error = Error::mistake("there are no AWS credentials");
        return Err(error.with_hint(CREDENTIALS_HINT).into());
    }
    Ok(())
}

fn ca_bundle<'a>(server: &'a Server, profile: &'a AwsProfile) -> Option<CertificateFile<'a>> {
    let candidates = [
        ("AWS_CA_BUNDLE", server.setting("AWS_CA_BUNDLE")),
        ("ca_bundle", profile.get("ca_bundle")),
    ];
    candidates.into_iter().find_map(|(setting, file)| {
        Some(CertificateFile {
            setting,
            file: file?,
        })
    })
}

/// Applies the environment's settings, and the profile's where the environment has none.
fn configure(server: &Server, profile: &AwsProfile) -> io::Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::new();
    for (name, value) in server
        .variables("AWS_")
        .filter(|(_, value)| !value.is_empty())
    {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            check_setting(name, key, value)?;
            builder = builder.with_config(key, value);
        }
    }
    let has_endpoint = builder.get_config_value(&Endpoint).is_some();
    for (name, key) in [
        ("region", Region),
        ("endpoint_url", Endpoint),
        (S3_ENDPOINT, S3Endpoint),
    ] {
        let is_set = builder.get_config_value(&key).is_some() || key == S3Endpoint && has_endpoint;
        if let Some(value) = profile.get(name)
            && !is_set
        {
            check_setting(name, key, value)?;
            builder = builder.with_config(key, value);
        }
    }
    Ok(builder)
}

fn check_setting(name: &str, key: AmazonS3ConfigKey, value: &str) -> io::Result<()> {
    match key {
        Endpoint | S3Endpoint | StsEndpoint => check_endpoint(name, value),
        Region | DefaultRegion if !is_plain_name(value) => {
            Err(Error::mistake(format!("`{name}` is not the name of a region")).into())
        }
        _ => check_one_line(name, value),
    }
}

/// As in AWS's own tools, an endpoint that is for no particular service is also that of STS.
fn sts_client(builder: &AmazonS3Builder, transport: &ObjectTransport) -> StsClient {
    let region = builder.get_config_value(&Region);
    let region = region.unwrap_or_else(|| DEFAULT_REGION.into());
    let endpoint = builder
        .get_config_value(&StsEndpoint)
        .or_else(|| builder.get_config_value(&Endpoint))
        .unwrap_or_else(|| format!("https://sts.{region}.amazonaws.com"));
    StsClient {
        transport: transport.clone(),
        endpoint,
        region,
    }
}
