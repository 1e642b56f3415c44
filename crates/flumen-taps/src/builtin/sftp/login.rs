//! Proving to the server who the user is, by keys or a password.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flumen_base::Error;
use russh::client::{AuthResult, Handle, Handler, KeyboardInteractiveAuthResponse};
use russh::keys::agent::AgentIdentity;
use russh::keys::agent::client::AgentClient;
use russh::keys::{HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, decode_secret_key};
use russh::{AgentAuthError, MethodKind, MethodSet};

use super::errors::{closed_error, ssh_error};
use crate::Server;

const KEY_VARIABLE: &str = "FLUMEN_SSH_KEY";
const PASSPHRASE_VARIABLE: &str = "FLUMEN_SSH_PASSPHRASE";
const DEFAULT_KEY_FILES: [&str; 3] = [".ssh/id_ed25519", ".ssh/id_ecdsa", ".ssh/id_rsa"];

/// The user, and all that may prove it.
pub(super) struct SshLogin {
    user: String,
    password: Option<String>,
    /// The key that the user has named. If there is one, no other is offered.
    named_key: Option<Arc<PrivateKey>>,
    agent: Option<PathBuf>,
    default_keys: Vec<Arc<PrivateKey>>,
}

/// One thing to try.
enum SshProof<'a> {
    Key(&'a Arc<PrivateKey>),
    AgentKey(&'a Path, Box<PublicKey>),
    Password(&'a str),
    /// The password as the answer to a prompt, which is how many servers ask for it.
    Prompt(&'a str),
}

impl SshProof<'_> {
    fn method(&self) -> MethodKind {
        match self {
            Self::Key(_) | Self::AgentKey(..) => MethodKind::PublicKey,
            Self::Password(_) => MethodKind::Password,
            Self::Prompt(_) => MethodKind::KeyboardInteractive,
        }
    }
}

impl SshLogin {
    pub fn new(server: &Server) -> io::Result<Self> {
        let user = server.user.clone().ok_or_else(|| {
            Error::mistake("`sftp://` needs a user").with_hint("write `sftp://USER@host/path`")
        })?;
        let passphrase = server
            .secret(PASSPHRASE_VARIABLE)
            .filter(|text| !text.is_empty());
        let mut login = Self {
            user,
            password: server.password.clone(),
            named_key: read_named_key(server, passphrase)?,
            agent: None,
            default_keys: Vec::new(),
        };
        if login.named_key.is_none() {
            login.agent = server.file_setting("SSH_AUTH_SOCK");
            // A key that is locked with another passphrase may still be in the agent.
            login.default_keys = (DEFAULT_KEY_FILES.iter())
                .filter_map(|file| std::fs::read_to_string(server.home_file(file)?).ok())
                .filter_map(|text| decode_key(&text, passphrase).ok())
                .collect();
        }
        Ok(login)
    }

    /// Tries each proof once, while the server takes its method. A server may want two, such as a
    /// key and then a password.
    pub async fn authenticate(&self, ssh: &mut Handle<impl Handler>) -> io::Result<()> {
        let mut proofs = self.proofs().await;
        let mut result = ssh.authenticate_none(&self.user).await.map_err(ssh_error)?;
        if !result.success() && ssh.is_closed() {
            return Err(closed_error());
        }
        while let AuthResult::Failure {
            remaining_methods, ..
        } = result
        {
            let is_taken = |proof: &SshProof<'_>| remaining_methods.contains(&proof.method());
            let Some(next) = proofs.iter().position(is_taken) else {
                return Err(self.failure(&remaining_methods).into());
            };
            result = self.attempt(ssh, proofs.remove(next)).await?;
        }
        Ok(())
    }

    /// What the user has named comes first, since a server allows only a few failures.
    async fn proofs(&self) -> Vec<SshProof<'_>> {
        let mut proofs = Vec::from_iter(self.named_key.as_ref().map(SshProof::Key));
        if let Some(password) = &self.password {
            proofs.extend([SshProof::Password(password), SshProof::Prompt(password)]);
        }
        // The variable may be left from a session whose agent has ended.
        if let Some(socket) = &self.agent
            && let Ok(mut agent) = AgentClient::connect_uds(socket).await
        {
            for identity in agent.request_identities().await.unwrap_or_default() {
                if let AgentIdentity::PublicKey { key, .. } = identity {
                    proofs.push(SshProof::AgentKey(socket, Box::new(key)));
                }
            }
        }
        proofs.extend(self.default_keys.iter().map(SshProof::Key));
        proofs
    }

    async fn attempt(
        &self,
        ssh: &mut Handle<impl Handler>,
        proof: SshProof<'_>,
    ) -> io::Result<AuthResult> {
        let user = self.user.clone();
        match proof {
            SshProof::Key(key) => {
                let hash = rsa_hash(ssh, key.public_key()).await?;
                let key = PrivateKeyWithHashAlg::new(key.clone(), hash);
                ssh.authenticate_publickey(user, key)
                    .await
                    .map_err(ssh_error)
            }
            SshProof::AgentKey(socket, key) => {
                let agent_error =
                    |error| io::Error::other(format!("the SSH agent failed: {error}"));
                let hash = rsa_hash(ssh, &key).await?;
                let mut agent = AgentClient::connect_uds(socket)
                    .await
                    .map_err(agent_error)?;
                let signed = ssh.authenticate_publickey_with(user, *key, hash, &mut agent);
                signed.await.map_err(|error| match error {
                    AgentAuthError::Send(_) => closed_error(),
                    AgentAuthError::Key(error) => agent_error(error),
                })
            }
            SshProof::Password(password) => ssh
                .authenticate_password(user, password)
                .await
                .map_err(ssh_error),
            SshProof::Prompt(password) => answer_prompts(ssh, user, password).await,
        }
    }

    fn failure(&self, methods: &MethodSet) -> Error {
        let names: Vec<&str> = methods.iter().map(<&str>::from).collect();
        let message = match &names[..] {
            [] => "the login failed".into(),
            _ => format!("the login failed; the server takes {}", names.join(", ")),
        };
        Error::io(message).with_hint(match (&self.password, &self.named_key) {
            (Some(_), None) => "check the user and the password".into(),
            (Some(_), Some(_)) => format!("check the user, the password and `{KEY_VARIABLE}`"),
            (None, Some(_)) => {
                format!("check the user, and that the server knows `{KEY_VARIABLE}`")
            }
            (None, None) => format!(
                "set `{KEY_VARIABLE}` to a private key or its file, or give a password: \
                 `sftp://USER:${{env:PASSWORD}}@host/path`"
            ),
        })
    }
}

/// The hash with which to sign, if the key is RSA. A server that does not say gets SHA-1.
async fn rsa_hash(ssh: &mut Handle<impl Handler>, key: &PublicKey) -> io::Result<Option<HashAlg>> {
    if !key.algorithm().is_rsa() {
        return Ok(None);
    }
    Ok(ssh
        .best_supported_rsa_hash()
        .await
        .map_err(ssh_error)?
        .flatten())
}

/// Gives the password to one prompt. A further one, as for a one-time code, cannot be answered.
async fn answer_prompts(
    ssh: &mut Handle<impl Handler>,
    user: String,
    password: &str,
) -> io::Result<AuthResult> {
    let mut password = Some(password);
    let mut response = ssh
        .authenticate_keyboard_interactive_start(user, None)
        .await;
    loop {
        let prompts = match response.map_err(ssh_error)? {
            KeyboardInteractiveAuthResponse::Success => return Ok(AuthResult::Success),
            KeyboardInteractiveAuthResponse::Failure {
                remaining_methods,
                partial_success,
            } => {
                return Ok(AuthResult::Failure {
                    remaining_methods,
                    partial_success,
                });
            }
            KeyboardInteractiveAuthResponse::InfoRequest { prompts, .. } => prompts,
        };
        let mut answers = Vec::new();
        for prompt in prompts {
            let Some(answer) = password.take_if(|_| !prompt.echo) else {
                let message = format!(
                    "the login failed: the server asks {:?}",
                    prompt.prompt.trim()
                );
                return Err(Error::io(message)
                    .with_hint("check the password, or log in with a key")
                    .into());
            };
            answers.push(answer.to_owned());
        }
        response = ssh.authenticate_keyboard_interactive_respond(answers).await;
    }
}

/// Reads the key that the variable holds, or whose file it names. No error shows the variable's
/// value, which may be a damaged key.
fn read_named_key(
    server: &Server,
    passphrase: Option<&str>,
) -> io::Result<Option<Arc<PrivateKey>>> {
    let (Some(value), Some(file)) = (
        server.setting(KEY_VARIABLE),
        server.file_setting(KEY_VARIABLE),
    ) else {
        return Ok(None);
    };
    let text = if value.trim().contains('\n') {
        value.to_owned()
    } else {
        std::fs::read_to_string(file).map_err(|error| {
            Error::mistake(format!(
                "cannot read the file that `{KEY_VARIABLE}` names: {error}"
            ))
        })?
    };
    let key = decode_key(&text, passphrase).map_err(|error| {
        Error::mistake(format!("cannot use the key of `{KEY_VARIABLE}`: {error}")).with_hint(
            format!(
                "give a private key, in the format of OpenSSH, PEM or PuTTY, and any passphrase in \
             `{PASSPHRASE_VARIABLE}`"
            ),
        )
    })?;
    Ok(Some(key))
}

fn decode_key(text: &str, passphrase: Option<&str>) -> Result<Arc<PrivateKey>, russh::keys::Error> {
    let text = text.trim_start_matches('\u{FEFF}').trim();
    // A passphrase is an error with some keys that need none.
    let key = decode_secret_key(text, None).or_else(|_| decode_secret_key(text, passphrase))?;
    Ok(Arc::new(key))
}
