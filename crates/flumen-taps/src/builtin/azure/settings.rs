//! Connecting to a container, by its URL and the environment.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use flumen_base::Error;
use object_store::azure::AzureConfigKey::{
    self, AccessKey, AccountName, AuthorityHost, ClientSecret, Endpoint, FederatedTokenFile,
    MsiEndpoint, SasKey, SkipSignature, Token, UseAzureCli, UseEmulator,
};
use object_store::azure::MicrosoftAzureBuilder;
use reqwest::Url;

use super::container::AzureContainer;
use super::replies::AzureDialect;
use crate::builtin::objects::{
    BucketTap, ObjectTransport, check_endpoint, check_one_line, is_on, is_plain_name, to_io_error,
};
use crate::net::http::client;
use crate::{Server, Tap};

const CONNECTION_STRING: &str = "AZURE_STORAGE_CONNECTION_STRING";
const DEFAULT_SUFFIX: &str = "core.windows.net";
const CREDENTIALS_HINT: &str = "if no managed identity applies, set \
     `AZURE_STORAGE_CONNECTION_STRING`, or `AZURE_SKIP_SIGNATURE=true`";

type AzureSettings = HashMap<AzureConfigKey, String>;

pub(crate) fn connect(server: &Server) -> io::Result<impl Tap + use<>> {
    let mut settings = read_variables(server)?;
    if let Some(text) = server
        .secret(CONNECTION_STRING)
        .filter(|text| !text.is_empty())
    {
        settings.extend(parse_connection_string(text)?);
    }
    let container = match &server.user {
        Some(container) => {
            use_account_of_host(&mut settings, &server.host)?;
            container
        }
        None => &server.host,
    };
    if server.password.is_some() || !is_container_name(container) {
        return Err(url_error().into());
    }
    let account = settings.get(&AccountName).cloned().ok_or_else(|| {
        Error::mistake("no storage account is named").with_hint(format!(
            "set `AZURE_STORAGE_ACCOUNT` or `{CONNECTION_STRING}`"
        ))
    })?;
    if !is_plain_name(&account) {
        return Err(Error::mistake("that is not the name of a storage account").into());
    }
    let endpoint = settings
        .entry(Endpoint)
        .or_insert_with(|| format!("https://{account}.blob.{DEFAULT_SUFFIX}"));
    endpoint.truncate(endpoint.trim_end_matches('/').len());
    let url = Url::parse(&format!("{endpoint}/{container}")).map_err(|_| url_error())?;

    let has_chosen = [
        AccessKey,
        SasKey,
        Token,
        ClientSecret,
        FederatedTokenFile,
        UseAzureCli,
        SkipSignature,
    ]
    .iter()
    .any(|key| settings.contains_key(key));
    let hint = (!has_chosen).then_some(CREDENTIALS_HINT);
    let transport = ObjectTransport::new(client(server, None)?, AzureDialect, hint);
    let mut builder = MicrosoftAzureBuilder::new();
    for (key, value) in settings {
        builder = builder.with_config(key, value);
    }
    let builder = builder
        .with_container_name(container)
        .with_http_connector(transport.clone());
    Ok(BucketTap::new(AzureContainer {
        store: Arc::new(builder.build().map_err(to_io_error)?),
        transport,
        url,
        account,
        signs_requests: !is_on(server, "AZURE_SKIP_SIGNATURE"),
    }))
}

/// `$web` and `$logs` are containers too.
fn is_container_name(name: &str) -> bool {
    let name = name.strip_prefix('$').unwrap_or(name);
    !name.is_empty() && !name.contains('.') && is_plain_name(name)
}

fn url_error() -> Error {
    Error::mistake("that is not the URL of a container").with_hint(
        "write `az://CONTAINER/path`, or `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/path`",
    )
}

/// The variables that `object_store` knows, and those of Azure's own tools.
fn read_variables(server: &Server) -> io::Result<AzureSettings> {
    let mut settings = AzureSettings::new();
    let all = server
        .variables("AZURE_")
        .chain(server.variables("IDENTITY_ENDPOINT"));
    for (name, value) in all.filter(|(_, value)| !value.is_empty()) {
        let key = match name {
            "AZURE_STORAGE_ACCOUNT" => AccountName,
            "AZURE_STORAGE_KEY" => AccessKey,
            "AZURE_STORAGE_SERVICE_ENDPOINT" => Endpoint,
            _ => match name.to_ascii_lowercase().parse() {
                Ok(key) => key,
                Err(_) => continue,
            },
        };
        match key {
            UseEmulator if is_on(server, name) => return Err(emulator_error(name).into()),
            Endpoint | AuthorityHost | MsiEndpoint => check_endpoint(name, value)?,
            AccessKey | SasKey | Token | ClientSecret => {
                // Asking for a variable as a secret has its value removed from every error.
                server.secret(name);
                check_one_line(name, value)?;
            }
            _ => check_one_line(name, value)?,
        }
        settings.insert(key, value.to_owned());
    }
    Ok(settings)
}

/// Going on without the emulator would reach a real account.
fn emulator_error(setting: &str) -> Error {
    Error::mistake(format!("Flumen does not take `{setting}`")).with_hint(format!(
        "give the emulator's `AccountName`, `AccountKey` and `BlobEndpoint` in `{CONNECTION_STRING}`"
    ))
}

/// Parses `Name=value;…`, as the portal shows it.
fn parse_connection_string(text: &str) -> io::Result<AzureSettings> {
    let mut fields = HashMap::new();
    for field in text
        .split(';')
        .map(str::trim)
        .filter(|field| !field.is_empty())
    {
        check_one_line(CONNECTION_STRING, field)?;
        let (name, value) = field.split_once('=').ok_or_else(|| {
            Error::mistake(format!(
                "`{CONNECTION_STRING}` is not a list of `Name=value;`"
            ))
        })?;
        fields.insert(name.to_ascii_lowercase(), value);
    }
    let field = |name: &str| fields.get(name).copied();
    if field("usedevelopmentstorage").is_some() {
        return Err(emulator_error("UseDevelopmentStorage").into());
    }
    let endpoint = match (field("blobendpoint"), field("accountname")) {
        (Some(endpoint), _) => endpoint.to_owned(),
        (None, Some(account)) => format!(
            "{}://{account}.blob.{}",
            field("defaultendpointsprotocol").unwrap_or("https"),
            field("endpointsuffix").unwrap_or(DEFAULT_SUFFIX)
        ),
        (None, None) => {
            let message = format!("`{CONNECTION_STRING}` has no `AccountName` or `BlobEndpoint`");
            return Err(Error::mistake(message).into());
        }
    };
    check_endpoint("BlobEndpoint", &endpoint)?;
    // A string with a shared access signature names its account only in the endpoint's host.
    let in_host = endpoint.split(['/', '.', ':']).nth(3).unwrap_or_default();
    let account = field("accountname").unwrap_or(in_host).to_owned();
    let mut settings = AzureSettings::from([(AccountName, account), (Endpoint, endpoint)]);
    for (name, key) in [("accountkey", AccessKey), ("sharedaccesssignature", SasKey)] {
        settings.extend(field(name).map(|value| (key, value.to_owned())));
    }
    Ok(settings)
}

/// Takes the account from a host such as `ACCOUNT.dfs.core.windows.net`. What the environment says
/// of another account is dropped, so that its signature is not sent to this one.
fn use_account_of_host(settings: &mut AzureSettings, host: &str) -> io::Result<()> {
    let names: Vec<_> = host.splitn(3, '.').collect();
    let [account, "dfs" | "blob", suffix] = names[..] else {
        return Err(url_error().into());
    };
    let before = settings.insert(AccountName, account.into());
    if before.is_some_and(|other| other != account) {
        settings.retain(|key, _| !matches!(key, AccessKey | SasKey | Endpoint));
    }
    let endpoint = format!("https://{account}.blob.{suffix}");
    check_endpoint(host, &endpoint)?;
    settings.entry(Endpoint).or_insert(endpoint);
    Ok(())
}
