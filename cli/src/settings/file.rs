//! Reads one `rolecast.toml`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rolecast::{Decision, Rule, did_you_mean};
use serde_json::{Map, Value, json};
use toml::Spanned;

use super::{Settings, as_map};

const NAME: &str = "rolecast.toml";
const MAX_BYTES: u64 = 1 << 20;

pub struct ConfigFile {
    pub path: PathBuf,
    pub text: String,
    pub settings: Settings,
}

impl ConfigFile {
    /// The config of a folder, whatever the letter case of its name.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        let names = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
        // While a sandboxed command runs, an empty folder keeps a missing config from being made.
        let is_config = |name: &std::ffi::OsString| name.eq_ignore_ascii_case(NAME) && !folder.join(name).is_dir();
        match &names.filter(is_config).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [name] => Self::read(folder.canonicalize()?.join(name)).map(Some),
            several => bail!("{} holds {} files named {NAME}: keep one", folder.display(), several.len()),
        }
    }

    fn read(path: PathBuf) -> Result<Self> {
        let shown = path.display();
        let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
        ensure!(is_small, "{shown}: a config must be a regular file of at most 1 MiB");
        let bytes = std::fs::read(&path).with_context(|| shown.to_string())?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n");
        let at = |offset: usize, message: &str| {
            let before = text.get(..offset).unwrap_or_default();
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            anyhow!("{shown}:{}:{column}: {message}", before.matches('\n').count() + 1)
        };
        let table: BTreeMap<Spanned<String>, Value> =
            toml::from_str(&text).map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;

        let (known, mut all) = (as_map(&Settings::default())?, Map::new());
        for (written, value) in table {
            let fault = |message: &str| at(written.span().start, &format!("{}: {message}", written.get_ref()));
            let Some((key, empty)) = known.iter().find(|(key, _)| letters(key) == letters(written.get_ref())) else {
                let hint = did_you_mean(written.get_ref(), known.keys().map(String::as_str));
                return Err(fault(&format!(
                    "there is no such setting.{hint} Keys are named as the flags under the headings of `rolecast run --help` are, from Model on."
                )));
            };
            if let Some(stray) = stray_setting(&value, false).filter(|_| key != "roles") {
                return Err(fault(&format!(
                    "'{stray}' is inside this table, where it has no effect. Move it above the first table."
                )));
            }
            let value = loosened(key, value, empty.is_array());
            let alone: Settings =
                serde_json::from_value(json!({ key: value })).map_err(|error| fault(&error.to_string()))?;
            let roles = alone.roles.values().flat_map(|role| [&role.allow, &role.ask, &role.deny]);
            for list in roles.chain([&alone.allow, &alone.ask, &alone.deny, &alone.direct]).flatten() {
                Rule::parse_list(list).map_err(|error| fault(&error.to_string()))?;
            }
            if all.insert(key.clone(), value).is_some() {
                return Err(fault("it is set twice: keep one"));
            }
        }
        let mut settings: Settings = serde_json::from_value(all.into())?;
        settings.anchor_paths(path.parent().unwrap_or(&path));
        Ok(Self { path, text, settings })
    }
}

/// A rule or limit that was added at the end of the file, and so fell into its last table.
fn stray_setting(table: &Value, is_entry: bool) -> Option<&str> {
    const NAMES: &str =
        "allow ask deny direct grant role onask maxsteps maxdepth maxspawns maxcalls maxparallel maxcost";
    table.as_object()?.iter().find_map(|(key, value)| match letters(key).as_str() {
        // Further down are a server's variables and headers, with any names.
        _ if value.is_object() => stray_setting(value, true).filter(|_| !is_entry),
        "default" => value.as_str().is_some_and(|word| word.parse::<Decision>().is_ok()).then_some(key),
        // An alias, a registry or a publisher can have any name, and its value is a string.
        name if !is_entry && value.is_string() && name != "deny" => None,
        name => (NAMES.split(' ').any(|known| known == name) || (name == "maxtokens" && !is_entry)).then_some(key),
    })
}

fn letters(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}

/// Takes one item for a list of one, and words in any letter case.
fn loosened(key: &str, value: Value, is_list: bool) -> Value {
    match (key, value) {
        ("default" | "on-ask", Value::String(word)) => word.to_lowercase().into(),
        ("roles", Value::Object(roles)) => {
            let entry = |(key, value): (String, Value)| {
                (letters(&key), loosened(&letters(&key), value, letters(&key) != "default"))
            };
            let role = |role| if let Value::Object(role) = role { role.into_iter().map(entry).collect() } else { role };
            roles.into_iter().map(|(name, rules)| (name, role(rules))).collect()
        }
        (_, item @ Value::String(_)) if is_list => json!([item]),
        (_, value) => value,
    }
}
