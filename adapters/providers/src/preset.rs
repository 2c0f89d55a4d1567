use url::Url;

use crate::wire::Api;

/// A provider or a compatible service: the `PROVIDER` of `PROVIDER:NAME`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Preset {
    /// Its name.
    pub name: &'static str,
    /// Its base URL. Empty where each user has their own.
    pub base_url: &'static str,
    /// The variables that may hold its key.
    pub key_variables: &'static [&'static str],
    /// The variable in which its own SDK takes another base URL.
    pub url_variable: Option<&'static str>,
    /// The model to use when its key is set and no model is named.
    pub default_model: Option<&'static str>,
    /// Whether people run it themselves, often with no key.
    pub self_hosted: bool,
    pub(crate) api: Api,
    /// Its models for the [`TIERS`](crate::TIERS).
    pub(crate) tiers: Option<[&'static str; 3]>,
}

const fn service(name: &'static str, base_url: &'static str, key_variables: &'static [&'static str]) -> Preset {
    Preset {
        name,
        base_url,
        key_variables,
        url_variable: None,
        default_model: None,
        self_hosted: false,
        api: Api::Chat,
        tiers: None,
    }
}

const fn server(name: &'static str, base_url: &'static str, key_variables: &'static [&'static str]) -> Preset {
    Preset { self_hosted: true, ..service(name, base_url, key_variables) }
}

/// Anthropic's variable for a key that goes out as a bearer token.
pub(crate) const BEARER_VARIABLE: &str = "ANTHROPIC_AUTH_TOKEN";

const OPENAI: Preset = Preset {
    url_variable: Some("OPENAI_BASE_URL"),
    default_model: Some("gpt-6.2-sol"),
    tiers: Some(["gpt-6-luna", "gpt-6.2-sol", "gpt-6.3-astra"]),
    ..service("openai", "https://api.openai.com/v1", &["OPENAI_API_KEY"])
};

/// Every preset. With no model named, the first that has a key and a default model is used.
pub const PRESETS: &[Preset] = &[
    OPENAI,
    Preset { name: "openai-responses", api: Api::Responses, ..OPENAI },
    Preset {
        api: Api::Anthropic,
        url_variable: Some("ANTHROPIC_BASE_URL"),
        default_model: Some("claude-sonnet-5-6"),
        tiers: Some(["claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6"]),
        ..service("anthropic", "https://api.anthropic.com", &["ANTHROPIC_API_KEY", BEARER_VARIABLE])
    },
    Preset {
        api: Api::Gemini,
        url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        default_model: Some("gemini-flash-latest"),
        tiers: Some(["gemini-flash-lite-latest", "gemini-flash-latest", "gemini-pro-latest"]),
        ..service("gemini", "https://generativelanguage.googleapis.com", &["GEMINI_API_KEY", "GOOGLE_API_KEY"])
    },
    Preset {
        api: Api::Responses,
        url_variable: Some("AZURE_OPENAI_ENDPOINT"),
        ..service("azure", "", &["AZURE_OPENAI_API_KEY"])
    },
    Preset {
        default_model: Some("openrouter/auto"),
        ..service("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"])
    },
    Preset {
        default_model: Some("openai/gpt-oss-120b"),
        ..service("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"])
    },
    Preset {
        default_model: Some("deepseek-flash"),
        ..service("deepseek", "https://api.deepseek.com", &["DEEPSEEK_API_KEY"])
    },
    Preset {
        default_model: Some("mistral-medium-latest"),
        tiers: Some(["mistral-small-latest", "mistral-medium-latest", "mistral-large-latest"]),
        ..service("mistral", "https://api.mistral.ai/v1", &["MISTRAL_API_KEY"])
    },
    Preset { default_model: Some("kimi-k3"), ..service("kimi", "https://api.moonshot.ai/v1", &["MOONSHOT_API_KEY"]) },
    server("ollama", "http://localhost:11434/v1", &["OLLAMA_API_KEY"]),
    server("vllm", "http://localhost:8000/v1", &["VLLM_API_KEY"]),
    server("llamacpp", "http://localhost:8080/v1", &["LLAMA_API_KEY"]),
    server("lmstudio", "http://localhost:1234/v1", &["LM_API_TOKEN"]),
];

impl Preset {
    /// The preset of this name. Letter case and punctuation do not matter, so `llama.cpp` is `llamacpp`.
    pub fn find(name: &str) -> Option<&'static Self> {
        let letters = |name: &str| name.replace(['-', '_', '.', ' '], "").to_lowercase();
        PRESETS.iter().find(|preset| letters(preset.name) == letters(name))
    }

    /// The key in the environment, if one is set.
    pub fn key(&self) -> Option<String> {
        self.key_variables.iter().find_map(|name| variable(name))
    }

    /// The variable that [`Preset::key`] reads.
    pub(crate) fn key_variable(&self) -> Option<&'static str> {
        self.key_variables.iter().copied().find(|name| variable(name).is_some())
    }

    /// Whether this is the provider's own server, or a regional one such as `eu.api.openai.com`.
    pub(crate) fn is_served_at(&self, url: &Url) -> bool {
        let host = |url: &Url| format!(".{}", url.host_str().unwrap_or_default());
        Url::parse(self.base_url).ok().is_none_or(|own| host(url).ends_with(&host(&own)))
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
}
