//! `--allow-for`, and what an approved skill needs in order to install packages.

use rolecast_core::{Rule, RuntimeBuilder, Skill, did_you_mean};

use crate::Setup;
use crate::error::{Result, invalid};

/// The words and files by which a skill shows that it installs packages, and the hosts that those come from.
struct Ecosystem {
    words: &'static [&'static str],
    files: &'static [&'static str],
    hosts: &'static [&'static str],
}

const ECOSYSTEMS: [Ecosystem; 2] = [
    Ecosystem {
        words: &["pip install", "pip3 install", "uv run", "uvx "],
        files: &["requirements.txt", "pyproject.toml"],
        hosts: &["pypi.org", "files.pythonhosted.org"],
    },
    Ecosystem { words: &["npm install", "npx "], files: &["package.json"], hosts: &["registry.npmjs.org"] },
];

/// Few public skills list their hosts. For one that does not, these are the rules with which it can install packages.
///
/// They are a guess, so they have bare `bash` only `with_commands`: if the approval is not also one of a hook or a server.
pub(crate) fn rules_for_packages(skill: &Skill, with_commands: bool) -> Vec<String> {
    let mut declared = skill.tools.iter().chain(&skill.allowed_tools).flatten().flat_map(|rule| rule.parse::<Rule>());
    let inherits = skill.tools.is_none() && skill.allowed_tools.is_none();
    if skill.network.is_some() || !(inherits || declared.any(|rule| rule.names("bash"))) {
        return Vec::new();
    }
    let has_file = |name: &&str| {
        skill.folder.iter().any(|folder| folder.join(name).is_file() || folder.join("scripts").join(name).is_file())
    };
    let is_used = |it: &&Ecosystem| {
        it.words.iter().any(|word| skill.system_prompt.contains(word)) || it.files.iter().any(has_file)
    };
    let mut rules: Vec<_> =
        ECOSYSTEMS.iter().filter(is_used).flat_map(|it| it.hosts).map(|host| format!("net({host})")).collect();
    if with_commands && inherits && !rules.is_empty() {
        rules.insert(0, "bash".into());
    }
    rules
}

impl Setup {
    pub(crate) fn add_allowed_for(&self, mut builder: RuntimeBuilder, skills: &[Skill]) -> Result<RuntimeBuilder> {
        if self.settings.allow_for.is_empty() {
            return Ok(builder);
        }
        let paths = self.settings.skill.iter().filter(|word| word.contains('/'));
        let given: Vec<_> = paths.filter_map(|path| rolecast_skills::load(path).ok()).collect();
        let known = || given.iter().chain(skills);
        for entry in &self.settings.allow_for {
            let Some((name, rules)) = entry.split_once('=').map(|(name, rules)| (name.trim(), rules)) else {
                return Err(format!("--allow-for {entry}: write it as SKILL=RULE").into());
            };
            let rules = Rule::parse_list(rules).map_err(invalid)?;
            let is_flag = self.explicit.allow_for.contains(entry);
            match known().find(|skill| skill.answers_to(name)) {
                // A standing rule was written for some skill of this name. Only a flag can be about a stranger's.
                Some(skill) if skill.is_untrusted && !is_flag => {
                    self.notify(crate::Notice::NotAllowedFor { name: name.into() })
                }
                Some(skill) => builder = builder.allow_for(&skill.name, rules),
                // An application may register the skill itself.
                None if is_flag && self.builder.extensions.has_own_code() => builder = builder.allow_for(name, rules),
                None if is_flag => {
                    let hint = did_you_mean(name, known().map(|skill| skill.name.as_str()));
                    return Err(format!("--allow-for names no skill '{name}'.{hint}").into());
                }
                // The user's config also holds in workspaces that lack the skill.
                None => {}
            }
        }
        Ok(builder)
    }
}
