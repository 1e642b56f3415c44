//! AWS profiles. Every store here has an endpoint on loopback, and may not ask for the machine's
//! role.

use std::fs;
use std::time::Duration;

use chrono::Utc;
use tempfile::TempDir;

use crate::servers::ScriptedServer;
use crate::test_store::{TestStore, assert_error};

const FOUND: &str = "200 OK\netag: \"1\"\nlast-modified: Fri, 01 Mar 2024 10:00:00 GMT";

/// A home folder, and a server that plays both S3 and STS.
struct AwsAccount {
    home: TempDir,
    server: ScriptedServer,
}

impl AwsAccount {
    fn new(config: &str, credentials: &str) -> Self {
        let server = ScriptedServer::start(|request| {
            let expiry = (Utc::now() + Duration::from_secs(3600)).to_rfc3339();
            let role = format!(
                "<Credentials><AccessKeyId>of-role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                 <SessionToken>role-token</SessionToken><Expiration>{expiry}</Expiration></Credentials>"
            );
            let body = if request.starts_with("POST") {
                role
            } else {
                "text".into()
            };
            (FOUND.into(), body)
        });
        let home = TempDir::new().unwrap();
        fs::create_dir(home.path().join(".aws")).unwrap();
        for (name, text) in [(".aws/config", config), (".aws/credentials", credentials)] {
            let text = text
                .replace("$SERVER", &format!("http://{}", server.address()))
                .replace("$HOME", home.path().to_str().unwrap());
            fs::write(home.path().join(name), text).unwrap();
        }
        Self { home, server }
    }

    fn connect(&self, variables: &[(&'static str, &str)]) -> TestStore {
        let mut environment = vec![
            ("HOME", self.home.path().display().to_string()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            (
                "AWS_ENDPOINT_URL",
                format!("http://{}", self.server.address()),
            ),
        ];
        environment.extend(
            variables
                .iter()
                .map(|&(name, value)| (name, value.to_owned())),
        );
        TestStore::new("s3://data", environment, ())
    }

    /// Makes a request with these variables, and returns its head.
    fn request(&self, variables: &[(&'static str, &str)]) -> String {
        self.connect(variables).stat("x");
        self.server.requests("HEAD").pop().unwrap()
    }
}

#[track_caller]
fn assert_has(request: &str, texts: &[&str]) {
    assert!(texts.iter().all(|text| request.contains(text)), "{request}");
}

#[test]
fn the_environment_comes_before_the_profile() {
    let account = AwsAccount::new(
        "# mine\r\n[default]\r\nregion = eu-north-1\r\n\r\n[profile night]\r\nregion=sa-east-1\r\n\
         aws_access_key_id = overridden\r\ns3 =\r\n  max_concurrent_requests = 4\r\n",
        "[default]\naws_access_key_id = by-default\naws_secret_access_key = a/b+c=\n\
         [night]\nAWS_ACCESS_KEY_ID = at-night\naws_secret_access_key = s\naws_session_token = t0k==\n",
    );
    assert_has(&account.request(&[]), &["=by-default/", "/eu-north-1/"]);
    let night = ("AWS_PROFILE", "night");
    assert_has(
        &account.request(&[night]),
        &["=at-night/", "/sa-east-1/", "token: t0k=="],
    );
    let variables = [
        night,
        ("AWS_ACCESS_KEY_ID", "given"),
        ("AWS_SECRET_ACCESS_KEY", "given-secret"),
        ("AWS_DEFAULT_REGION", "ap-south-1"),
    ];
    let request = account.request(&variables);
    assert_has(&request, &["=given/", "/ap-south-1/"]);
    assert!(!request.contains("t0k"), "{request}");
}

#[test]
fn a_profile_may_name_the_endpoint() {
    let account = AwsAccount::new(
        "[default]\nendpoint_url = $SERVER/all\n[profile own]\nendpoint_url = $SERVER/all\n\
         services = local\n[services local]\nsqs =\n  endpoint_url = $SERVER/sqs\n\
         s3 =\n  endpoint_url = $SERVER/s3\n",
        "",
    );
    let anonymous = ("AWS_SKIP_SIGNATURE", "true");
    let unset = ("AWS_ENDPOINT_URL", "");
    let own = ("AWS_PROFILE", "own");
    assert_has(&account.request(&[anonymous, unset]), &["HEAD /all/data/x"]);
    assert_has(
        &account.request(&[anonymous, unset, own]),
        &["HEAD /s3/data/x"],
    );
    assert_has(&account.request(&[anonymous, own]), &["HEAD /data/x"]);
}

#[test]
fn a_credential_process_runs_again_only_when_its_keys_are_about_to_expire() {
    let account = AwsAccount::new(
        "[default]\ncredential_process = cat \"$HOME/my keys\"\n",
        "",
    );
    let issue = |id: &str, seconds| {
        let keys = serde_json::json!({
            "Version": 1, "AccessKeyId": id, "SecretAccessKey": "s", "SessionToken": "t",
            "Expiration": (Utc::now() + Duration::from_secs(seconds)).to_rfc3339(),
        });
        fs::write(account.home.path().join("my keys"), keys.to_string()).unwrap();
    };
    let store = account.connect(&[]);
    issue("first", 6);
    store.stat("x");
    issue("second", 3600);
    std::thread::sleep(Duration::from_secs(6));
    store.stat("x");
    issue("third", 3600);
    store.stat("x");
    let uses = ["=first/", "=second/", "=third/"].map(|id| account.server.requests(id).len());
    assert_eq!(uses, [1, 2, 0]);
}

#[test]
fn a_role_is_assumed_with_the_keys_of_its_source() {
    let account = AwsAccount::new(
        "[profile admin]\nrole_arn = arn:aws:iam::1:role/a\nsource_profile = me\n",
        "[me]\naws_access_key_id = my-own\naws_secret_access_key = s\n",
    );
    let request = account.request(&[("AWS_PROFILE", "admin")]);
    assert_has(&request, &["=of-role/", "role-token"]);
    assert_has(&account.server.requests("POST")[0], &["=my-own/", "/sts/"]);
}

#[test]
fn a_profile_that_gives_no_keys_is_explained_without_its_secrets() {
    let account = AwsAccount::new(
        "[profile sso]\nsso_session = work\n\
         [profile circle]\nrole_arn = r\nsource_profile = circle\n\
         [profile half]\naws_secret_access_key = hush\n\
         [profile fails]\ncredential_process = echo hush; echo locked out >&2; exit 3\n\
         [profile chatty]\ncredential_process = echo hush\n\
         [profile late]\ncredential_process = echo '{\"Version\": 1, \"AccessKeyId\": \"a\", \
         \"SecretAccessKey\": \"hush\", \"Expiration\": \"2020-01-01T00:00:00Z\"}'\n",
        "",
    );
    for (profile, words) in [
        ("", "no AWS credentials"),
        ("typo", "no AWS profile `typo`"),
        ("sso", "export-credentials --profile sso"),
        ("circle", "back to itself"),
        ("half", "only one of"),
        ("fails", "locked out"),
        ("chatty", "must print JSON"),
        ("late", "expired at 2020"),
    ] {
        let store = account.connect(&[("AWS_PROFILE", profile)]);
        let text = assert_error(store.taps.stat(&store.at("x")), &[words]);
        assert!(!text.contains("hush"), "{text}");
    }
    assert_eq!(account.server.requests(""), [""; 0]);
}
