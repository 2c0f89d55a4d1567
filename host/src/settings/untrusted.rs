//! A config that came with a checkout may only narrow, until the user has accepted it as it stands.

use rolecast_core::{Decision, Limits};
use serde_json::{Map, Value, json};

use super::{ConfigFile, Rules, Settings, is_unset, parse_rules};
use crate::Notice;
use crate::error::Result;
use crate::notice::Notifier;

/// Ignoring one of these could send a prompt elsewhere, store it, spend more, or run it with a wider grant.
const UNSAFE_TO_IGNORE: [&str; 8] =
    ["model", "base-url", "models", "temporal", "journal", "no-journal", "max-cost", "skill"];

/// What the configs that are not trusted add, beyond settings that merge like any others.
#[derive(Default)]
pub(super) struct Untrusted {
    narrowing: Vec<Rules>,
    has_publishers: bool,
    lapse: Option<String>,
}

impl Untrusted {
    /// The user relied on this config before it changed, so a run must not go on without a setting that kept it in.
    pub fn note_lapse(&mut self, file: &ConfigFile, given: &Settings) -> Result<()> {
        let in_file = file.settings.to_map()?;
        let in_flags = given.to_map()?;
        let is_replaced = |key: &str| match key {
            "base-url" | "models" => given.model.is_some(),
            _ => !is_unset(&in_flags[key]),
        };
        let lost: Vec<_> =
            UNSAFE_TO_IGNORE.into_iter().filter(|key| !is_unset(&in_file[*key]) && !is_replaced(key)).collect();
        if !lost.is_empty() {
            self.lapse = Some(format!(
                "{} has changed since you trusted it, and a run would now ignore its {}. Read it, then run \
                 `rolecast trust`, or `rolecast trust --revoke` to go on without those",
                file.path.display(),
                lost.join(", ")
            ));
        }
        Ok(())
    }

    /// The settings of the file that narrow those `below` it. A notice names the keys that are left out.
    ///
    /// `effective` is `below` with the flags.
    pub fn narrowing_part(
        &mut self,
        file: ConfigFile,
        effective: &Settings,
        below: &Settings,
        notifier: &Notifier,
    ) -> Result<Settings> {
        let own = &file.settings;
        self.has_publishers |= !own.publishers.is_empty();
        // These are policies of their own. Among the user's rules, an `ask` would turn a default of `deny` into asking.
        let role = effective.role.as_ref().or(own.role.as_ref()).and_then(|name| own.roles.get(name));
        for rules in std::iter::once(&own.rules()).chain(role) {
            self.narrowing.extend(narrowed(rules, own)?);
        }

        let set = own.to_map()?.into_iter().filter(|(_, value)| !is_unset(value));
        let (mut kept, mut ignored): (Map<_, _>, Map<_, _>) = set.partition(|(key, value)| narrows(key, value, below));
        ignored.retain(|key, _| !(key == "ask" || (key == "default" && own.default != Some(Decision::Allow))));
        if !ignored.is_empty() {
            notifier
                .send(Notice::UntrustedConfig { path: file.path.clone(), ignored: ignored.keys().cloned().collect() });
        }
        // A session may give a role for each run, so a role that the user has too gains the file's `deny` rules.
        let shared_roles = own.roles.iter().filter(|(name, _)| effective.roles.contains_key(*name));
        let denials: Map<_, _> =
            shared_roles.map(|(name, role)| (name.clone(), json!({ "deny": role.deny }))).collect();
        kept.insert("roles".into(), denials.into());
        Settings::from_map(kept)
    }

    pub fn add_to(self, settings: &mut Settings) {
        settings.narrowing = self.narrowing;
        settings.has_untrusted_publishers = self.has_publishers;
        settings.lapsed_trust = self.lapse;
    }
}

/// The rules as a policy that is checked as well, unless they restrict nothing.
fn narrowed(rules: &Rules, config: &Settings) -> Result<Option<Rules>> {
    let default = rules.default.filter(|default| *default != Decision::Allow);
    let narrowed = Rules {
        allow: if default.is_some() { without_aliases(&rules.allow, config)? } else { Vec::new() },
        ask: without_aliases(&rules.ask, config)?,
        deny: without_aliases(&rules.deny, config)?,
        default,
    };
    Ok(Some(narrowed).filter(|rules| *rules != Rules::default()))
}

/// The config's aliases are ignored, so each rule that uses one gets a twin that names the tool itself.
fn without_aliases(lists: &[String], config: &Settings) -> Result<Vec<String>> {
    let mut rules = lists.to_vec();
    for rule in parse_rules(lists)? {
        if let Some(tool) = config.tool_aliases.get(rule.written_tool()) {
            rules.push(format!("{tool}({})", rule.pattern().unwrap_or("*")));
        }
    }
    Ok(rules)
}

fn narrows(key: &str, value: &Value, below: &Settings) -> bool {
    let limits = below.limits(Limits::default());
    let bound = match key {
        "deny" => return true,
        "direct" => return below.direct.is_empty(),
        "net" | "no-sandbox" => return *value == false,
        "on-ask" => return *value == "refuse",
        // The file's own prices are ignored, and with no prices a cost limit would stop every run.
        "max-cost" if below.prices.is_empty() => return false,
        "max-cost" => limits.max_cost,
        "max-steps" => Some(limits.max_steps.into()),
        "max-depth" => Some(limits.max_depth.into()),
        "max-spawns" => Some(limits.max_spawns.into()),
        "max-calls" => Some(limits.max_calls.into()),
        "max-parallel" => Some(limits.max_parallel.into()),
        "max-tokens" => limits.max_tokens.map(|tokens| tokens as f64),
        "timeout" => limits.timeout.map(|time| time.as_secs_f64()),
        _ => return false,
    };
    bound.is_none() || value.as_f64() <= bound
}
