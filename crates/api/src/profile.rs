//! Profiles: for one program each, how to find it in a pod, and how to check, reload and verify it. Each is a file
//! in this crate's `profiles` directory.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::spec::EffectPolicy;

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Profile {
    /// Its file's name.
    #[serde(skip_deserializing)]
    pub name: &'static str,
    /// Its file, with the comments that give the reasons.
    #[serde(skip)]
    pub text: &'static str,
    /// In a few words, for lists.
    pub proves: String,
    /// The names of the executable.
    pub programs: Vec<String>,
    /// The last parts of the repositories of images that start it.
    pub images: Vec<String>,
    /// Where images keep it and its tools, if not on their `PATH`.
    #[serde(default)]
    pub directories: Vec<String>,
    pub config: ConfigRules,
    /// The flags of the pod's command that commands get as `{{flags}}`, each with its value.
    #[serde(default)]
    pub passes: Vec<String>,
    /// The program reloads only if it was started with one of these flags. Images add one by themselves.
    #[serde(default)]
    pub needs: Vec<String>,
    /// Flags whose values a reload would lose.
    #[serde(default)]
    pub defeated_by: Vec<String>,
    #[serde(default)]
    pub variables: Vec<Variable>,
    #[serde(default)]
    pub endpoint: Option<Endpoint>,
    pub effect_policy: EffectPolicy,
}

/// How the program's main file is found.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ConfigRules {
    /// Written as `FLAG PATH` or `FLAG=PATH`.
    pub flags: Vec<String>,
    /// The end of an argument that is the file.
    pub suffix: Option<String>,
    /// Where images have it.
    pub defaults: Vec<String>,
    /// It may be the image's own, and include what is mounted below its directory.
    pub includes: bool,
    /// Directories that images turn into the program's files as they start, so that no reload sees an edit.
    pub read_at_start: Vec<String>,
    /// Neither check nor proof notices a bad key or certificate, so a Secret that is mounted apart from the main
    /// file is left to new pods.
    pub replaces_for_secrets: bool,
}

/// A variable that commands get, unless the container has one of that name.
#[derive(Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Variable {
    pub name: String,
    /// The container's variables that may have the value.
    pub from: Vec<String>,
    /// Those that may name a file with it.
    pub from_file: Vec<String>,
    pub default: String,
}

/// Where the program answers the profile's `verify`.
#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
#[serde(deny_unknown_fields, tag = "from")]
pub enum Endpoint {
    /// The metric's port and the start of its path are in flags. With the flag `guard`, it takes TLS or a password.
    Flags { address: String, prefixes: Vec<String>, guard: String },
    /// The container's liveness probe, if it has one, must still be answered.
    LivenessProbe,
}

static ALL: LazyLock<Vec<Profile>> = LazyLock::new(|| {
    let read = |(name, text)| match serde_saphyr::from_str(text) {
        Ok(profile) => Profile { name, text, ..profile },
        Err(error) => panic!("the built-in profile {name} is malformed: {error}"),
    };
    include!(concat!(env!("OUT_DIR"), "/profiles.rs")).map(read).into()
});

impl Profile {
    /// By name.
    pub fn all() -> &'static [Self] {
        &ALL
    }

    /// All their names, for a message.
    pub fn names() -> String {
        ALL.iter().map(|profile| profile.name).collect::<Vec<_>>().join(", ")
    }

    /// By its name, or that of its program, in any case.
    pub fn named(name: &str) -> Option<&'static Self> {
        let is_meant = |known: &str| known.eq_ignore_ascii_case(name.trim());
        ALL.iter().find(|it| is_meant(it.name) || it.programs.iter().any(|program| is_meant(program)))
    }

    pub fn starts_from(&self, image: &str) -> bool {
        let name = image.split('@').next().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
        self.images.iter().any(|known| Some(known.as_str()) == name.split(':').next())
    }
}
