//! The profiles in AWS's two shared files, `~/.aws/config` and `~/.aws/credentials`.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use flumen_base::Error;
use ini::{Ini, ParseOption, Properties};

use crate::Server;

/// The setting under which a profile holds the endpoint from its `services` section.
pub(super) const S3_ENDPOINT: &str = "s3.endpoint_url";

/// The settings of one profile, by their names in lower case.
#[derive(Default)]
pub(super) struct AwsProfile(HashMap<String, String>);

impl AwsProfile {
    pub fn get(&self, setting: &str) -> Option<&str> {
        self.0.get(setting).map(String::as_str)
    }

    fn add(&mut self, settings: &Properties) {
        for (name, value) in settings.iter().filter(|(_, value)| !value.is_empty()) {
            self.0.insert(name.to_ascii_lowercase(), value.to_owned());
        }
    }
}

pub(super) struct AwsProfiles {
    config: Ini,
    credentials: Ini,
}

impl AwsProfiles {
    pub fn read(server: &Server) -> io::Result<Self> {
        let file = |variable, default| {
            server
                .file_setting(variable)
                .or_else(|| server.home_file(default))
        };
        Ok(Self {
            config: read_ini(file("AWS_CONFIG_FILE", ".aws/config"))?,
            credentials: read_ini(file("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"))?,
        })
    }

    /// A profile's settings from both files, or `None` if neither has it.
    pub fn get(&self, name: &str) -> Option<AwsProfile> {
        let plain_default = self.config.section_all(Some("default"));
        let sections: Vec<_> = (plain_default.filter(|_| name == "default"))
            .chain(self.config_sections("profile", name))
            .chain(self.credentials.section_all(Some(name)))
            .collect();
        if sections.is_empty() {
            return None;
        }
        let mut profile = AwsProfile::default();
        for section in sections {
            profile.add(section);
        }
        if let Some(url) = profile
            .get("services")
            .and_then(|name| self.s3_endpoint(name))
        {
            profile.0.insert(S3_ENDPOINT.into(), url.into());
        }
        Some(profile)
    }

    /// The sections that are headed `[KIND NAME]` or `[KIND "NAME"]`.
    fn config_sections(&self, kind: &str, name: &str) -> Vec<&Properties> {
        let is_wanted = |heading: &str| {
            let words = heading.split_once(char::is_whitespace);
            words
                .is_some_and(|(first, rest)| first == kind && rest.trim().trim_matches('"') == name)
        };
        let sections = self.config.iter();
        sections
            .filter(|(heading, _)| heading.is_some_and(is_wanted))
            .map(|(_, settings)| settings)
            .collect()
    }

    /// The endpoint for S3 in a `[services NAME]` section. There, a line with no value names the
    /// service that the next lines are for.
    fn s3_endpoint(&self, services: &str) -> Option<&str> {
        let sections = self.config_sections("services", services);
        let lines = sections.into_iter().flat_map(Properties::iter);
        let mut for_s3 = lines
            .skip_while(|&line| line != ("s3", ""))
            .skip(1)
            .take_while(|(_, value)| !value.is_empty());
        for_s3.find_map(|(name, value)| (name == "endpoint_url").then_some(value))
    }
}

/// Reads a file. As in AWS's own tools, an absent one is empty.
fn read_ini(file: Option<PathBuf>) -> io::Result<Ini> {
    let Some(file) = file.filter(|file| file.is_file()) else {
        return Ok(Ini::new());
    };
    let verbatim = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        ..ParseOption::default()
    };
    Ini::load_from_file_opt(&file, verbatim).map_err(|error| {
        // The parser's own message could quote a key.
        let problem = match error {
            ini::Error::Io(error) => error.to_string(),
            ini::Error::Parse(error) => format!("its syntax is wrong near line {}", error.line),
        };
        Error::mistake(format!("cannot read `{}`: {problem}", file.display())).into()
    })
}
