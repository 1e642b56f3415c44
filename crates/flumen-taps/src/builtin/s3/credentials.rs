//! The credentials that a profile leads to: keys, the output of a command, or a role that is
//! assumed with other credentials.

use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use async_trait::async_trait;
use flumen_base::Error;
use http::{Request, header};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::profiles::{AwsProfile, AwsProfiles};
use crate::builtin::objects::xml::element;
use crate::builtin::objects::{ObjectTransport, check_one_line};

/// Keys are renewed this long before they expire, or halfway there if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);
/// A longer chain of `source_profile` is taken for a cycle.
const MAX_CHAINED_ROLES: usize = 8;

/// Where keys come from.
pub(super) enum KeySource {
    Fixed(AwsKeys),
    /// A `credential_process`.
    Process(String),
    Role(Box<AssumedRole>),
}

pub(super) struct AssumedRole {
    /// The form that asks STS for the role.
    form: String,
    /// The keys that sign that request. A web identity's token needs none.
    source: Option<KeySource>,
    token_file: Option<String>,
}

/// Keys, with the names that a `credential_process` and STS both give them.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct AwsKeys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<String>,
}

/// Where and how to ask STS.
pub(super) struct StsClient {
    pub transport: ObjectTransport,
    pub endpoint: String,
    pub region: String,
}

impl KeySource {
    /// The source that a profile names, or `None` if it leaves that to the machine's role.
    pub fn of_profile(profiles: &AwsProfiles, name: &str) -> io::Result<Option<Self>> {
        Self::follow(profiles, name, 0)
    }

    fn follow(profiles: &AwsProfiles, name: &str, depth: usize) -> io::Result<Option<Self>> {
        let Some(profile) = profiles.get(name) else {
            let error = Error::mistake(format!("there is no AWS profile `{name}`"));
            return Err(error
                .with_hint(
                    "add it to `~/.aws/config`, or correct `AWS_PROFILE` or `source_profile`",
                )
                .into());
        };
        let invalid = |problem: &str| Error::mistake(format!("the AWS profile `{name}` {problem}"));
        let needs_cli = |feature: &str| {
            invalid(&format!("needs {feature}, which Flumen leaves to AWS's own tool")).with_hint(format!(
                "use a profile with `credential_process = aws configure export-credentials --profile {name}`"
            ))
        };
        let own = Self::without_role(&profile).map_err(invalid)?;
        // A source profile's own keys come before its role, which lets a profile be its own source.
        let role = profile
            .get("role_arn")
            .filter(|_| depth == 0 || own.is_none());
        let Some(role) = role else {
            let uses_sso = profile.get("sso_session").or(profile.get("sso_start_url"));
            if own.is_none() && uses_sso.or(profile.get("login_session")).is_some() {
                return Err(needs_cli("a sign-in").into());
            }
            return Ok(own);
        };
        if profile.get("mfa_serial").is_some() {
            return Err(needs_cli("an MFA code").into());
        }
        let token_file = profile.get("web_identity_token_file");
        let source = match profile.get("source_profile") {
            _ if token_file.is_some() => None,
            None => return Err(needs_cli("a role with no `source_profile`").into()),
            Some(_) if depth == MAX_CHAINED_ROLES => {
                return Err(invalid("leads back to itself by `source_profile`").into());
            }
            Some(source) => Some(
                Self::follow(profiles, source, depth + 1)?
                    .ok_or_else(|| invalid("has a `source_profile` with no credentials"))?,
            ),
        };
        Ok(Some(Self::Role(Box::new(AssumedRole {
            form: role_form(role, &profile, source.is_some()),
            source,
            token_file: token_file.map(str::to_owned),
        }))))
    }

    fn without_role(profile: &AwsProfile) -> Result<Option<Self>, &'static str> {
        match (
            profile.get("aws_access_key_id"),
            profile.get("aws_secret_access_key"),
        ) {
            (Some(id), Some(secret)) => Ok(Some(Self::Fixed(AwsKeys {
                access_key_id: id.into(),
                secret_access_key: secret.into(),
                session_token: profile.get("aws_session_token").map(str::to_owned),
                expiration: None,
            }))),
            (None, None) => {
                let command = profile.get("credential_process");
                Ok(command.map(|command| Self::Process(command.into())))
            }
            _ => Err("has only one of `aws_access_key_id` and `aws_secret_access_key`"),
        }
    }

    async fn fetch(&self, sts: &StsClient) -> io::Result<AwsKeys> {
        match self {
            Self::Fixed(keys) => Ok(keys.clone()),
            Self::Process(command) => run_process(command).await,
            Self::Role(role) => Box::pin(role.assume(sts)).await.map_err(|error| {
                Error::from(error)
                    .context("cannot assume the AWS profile's role")
                    .into()
            }),
        }
    }
}

fn form_field(name: &str, value: &str) -> String {
    format!("&{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
}

fn role_form(role: &str, profile: &AwsProfile, is_signed: bool) -> String {
    let action = if is_signed {
        "AssumeRole"
    } else {
        "AssumeRoleWithWebIdentity"
    };
    let fields = [
        ("RoleArn", Some(role)),
        (
            "RoleSessionName",
            profile.get("role_session_name").or(Some("flumen")),
        ),
        ("DurationSeconds", profile.get("duration_seconds")),
        ("ExternalId", profile.get("external_id")),
    ];
    let mut form = format!("Action={action}&Version=2011-06-15");
    for (name, value) in fields {
        form.extend(value.map(|value| form_field(name, value)));
    }
    form
}

impl AssumedRole {
    async fn assume(&self, sts: &StsClient) -> io::Result<AwsKeys> {
        let mut form = self.form.clone();
        if let Some(file) = &self.token_file {
            let token = std::fs::read_to_string(file)
                .map_err(|error| io::Error::other(format!("cannot read `{file}`: {error}")))?;
            form += &form_field("WebIdentityToken", token.trim());
        }
        let mut request = Request::post(&sts.endpoint)
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
            .body(form.into())
            .map_err(io::Error::other)?;
        if let Some(source) = &self.source {
            let credential = source.fetch(sts).await?.to_credential()?;
            AwsAuthorizer::new(&credential, "sts", &sts.region).authorize(&mut request, None);
        }
        let reply = sts.transport.send(request).await?;
        let body = reply.into_body().bytes().await.map_err(io::Error::other)?;
        let xml = String::from_utf8_lossy(&body);
        let field = |name| match element(&xml, name) {
            Some(text) => Ok(text.trim().to_owned()),
            None => Err(io::Error::other(format!("the reply has no `{name}`"))),
        };
        Ok(AwsKeys {
            access_key_id: field("AccessKeyId")?,
            secret_access_key: field("SecretAccessKey")?,
            session_token: Some(field("SessionToken")?),
            expiration: Some(field("Expiration")?),
        })
    }
}

/// Runs a `credential_process`. No error quotes the command or what it prints on standard output,
/// since both may hold secrets.
async fn run_process(command: &str) -> io::Result<AwsKeys> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct ProcessOutput {
        version: u32,
        #[serde(flatten)]
        keys: AwsKeys,
    }
    let failed = |problem: String| {
        io::Error::from(Error::io(format!(
            "the AWS profile's `credential_process` {problem}"
        )))
    };
    let mut shell = Command::new("/bin/sh");
    // Standard input may be a flow's data.
    shell
        .args(["-c", command])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = shell.output().await?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let reason = errors
            .trim()
            .lines()
            .next_back()
            .unwrap_or("it gave no reason");
        return Err(failed(format!("failed with {}: {reason}", output.status)));
    }
    match serde_json::from_slice(&output.stdout) {
        Ok(ProcessOutput { version: 1, keys }) => Ok(keys),
        _ => Err(failed(
            "must print JSON with `\"Version\": 1`, `AccessKeyId` and `SecretAccessKey`".into(),
        )),
    }
}

impl AwsKeys {
    fn to_credential(&self) -> io::Result<AwsCredential> {
        let token = self.session_token.clone().filter(|token| !token.is_empty());
        check_one_line("AccessKeyId", &self.access_key_id)?;
        check_one_line("SessionToken", token.as_deref().unwrap_or_default())?;
        Ok(AwsCredential {
            key_id: self.access_key_id.clone(),
            secret_key: self.secret_access_key.clone(),
            token,
        })
    }

    /// When to fetch new keys, or `None` if these do not expire.
    fn renewal_time(&self) -> io::Result<Option<SystemTime>> {
        let Some(text) = &self.expiration else {
            return Ok(None);
        };
        let expiry: SystemTime = chrono::DateTime::parse_from_rfc3339(text)
            .map_err(|_| Error::io("the AWS profile's keys have an `Expiration` that is no time"))?
            .into();
        let Ok(left) = expiry.duration_since(SystemTime::now()) else {
            let error = Error::io(format!("the AWS profile's keys expired at {text}"));
            return Err(error
                .with_hint("sign in again, or set this machine's clock")
                .into());
        };
        Ok(Some(expiry - RENEWAL_MARGIN.min(left / 2)))
    }
}

/// Gives `object_store` the keys of a [`KeySource`], and fetches new ones before they expire.
pub(super) struct ProfileCredentials {
    source: KeySource,
    sts: StsClient,
    /// The lock is held while keys are fetched, so that parallel requests run a command once.
    cached: Mutex<Option<CachedKeys>>,
}

struct CachedKeys {
    credential: Arc<AwsCredential>,
    renew_at: Option<SystemTime>,
}

impl ProfileCredentials {
    pub fn new(source: KeySource, sts: StsClient) -> Self {
        Self {
            source,
            sts,
            cached: Mutex::default(),
        }
    }

    async fn current(&self) -> io::Result<Arc<AwsCredential>> {
        let mut cached = self.cached.lock().await;
        if let Some(keys) = &*cached
            && keys.renew_at.is_none_or(|time| SystemTime::now() < time)
        {
            return Ok(keys.credential.clone());
        }
        let keys = self.source.fetch(&self.sts).await?;
        let keys = cached.insert(CachedKeys {
            credential: Arc::new(keys.to_credential()?),
            renew_at: keys.renewal_time()?,
        });
        Ok(keys.credential.clone())
    }
}

impl fmt::Debug for ProfileCredentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProfileCredentials").finish_non_exhaustive()
    }
}

#[async_trait]
impl CredentialProvider for ProfileCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.current()
            .await
            .map_err(|error| object_store::Error::Generic {
                store: "S3",
                source: Box::new(Error::from(error)),
            })
    }
}
