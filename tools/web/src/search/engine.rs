use std::fmt;

use url::Url;

const SEARXNG_URLS: [&str; 2] = ["SEARXNG_URL", "SEARXNG_BASE_URL"];
const BRAVE_KEYS: [&str; 2] = ["BRAVE_API_KEY", "BRAVE_SEARCH_API_KEY"];
const TAVILY_KEYS: [&str; 1] = ["TAVILY_API_KEY"];

/// Who answers `web_search`.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchEngine {
    /// DuckDuckGo's HTML page, which needs no key.
    #[default]
    DuckDuckGo,
    /// A SearXNG instance with the JSON format switched on.
    SearXng {
        /// The instance's address.
        url: String,
    },
    /// The Brave Search API.
    Brave {
        /// The subscription token.
        key: String,
    },
    /// The Tavily API.
    Tavily {
        /// The API key.
        key: String,
    },
}

/// A choice of search engine that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EngineError(String);

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl SearchEngine {
    /// The first of `SEARXNG_URL`, `BRAVE_API_KEY` and `TAVILY_API_KEY` that is set, or else DuckDuckGo.
    pub fn from_env() -> Self {
        Self::from_variables(&|name| std::env::var(name).ok())
    }

    /// `duckduckgo`, `brave`, `tavily` or a SearXNG instance's URL. Keys come from the environment.
    pub fn named(name: &str) -> Result<Self, EngineError> {
        Self::named_with(name, &|name| std::env::var(name).ok())
    }

    pub(crate) fn from_variables(variables: Variables) -> Self {
        let searxng = first_set(&SEARXNG_URLS, variables).map(|url| Self::SearXng { url });
        let keyed = || ["brave", "tavily"].into_iter().find_map(|name| Self::named_with(name, variables).ok());
        searxng.or_else(keyed).unwrap_or_default()
    }

    pub(crate) fn named_with(name: &str, variables: Variables) -> Result<Self, EngineError> {
        let name = name.trim();
        let key = |names: &[&str]| {
            let missing = || EngineError(format!("the search engine '{name}' needs a key: set {}", names[0]));
            first_set(names, variables).ok_or_else(missing)
        };
        match name.to_lowercase().as_str() {
            "duckduckgo" => Ok(Self::DuckDuckGo),
            "brave" => Ok(Self::Brave { key: key(&BRAVE_KEYS)? }),
            "tavily" => Ok(Self::Tavily { key: key(&TAVILY_KEYS)? }),
            _ if web_url(name).is_some() => Ok(Self::SearXng { url: name.into() }),
            // The value is not repeated: it may be a key in the wrong place.
            _ => Err(EngineError(
                "the search engine must be duckduckgo, brave, tavily, or the http(s) URL of a SearXNG instance".into(),
            )),
        }
    }

    /// The API key, for [`RuntimeBuilder::conceal`](rolecast_core::RuntimeBuilder::conceal).
    pub fn key(&self) -> Option<&str> {
        match self {
            Self::Brave { key } | Self::Tavily { key } => Some(key.as_str()).filter(|key| !key.is_empty()),
            Self::DuckDuckGo | Self::SearXng { .. } => None,
        }
    }
}

fn first_set(names: &[&str], variables: Variables) -> Option<String> {
    names.iter().filter_map(|name| Some(variables(name)?.trim().to_owned())).find(|value| !value.is_empty())
}

pub(super) fn web_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

impl fmt::Display for SearchEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DuckDuckGo => "DuckDuckGo",
            Self::SearXng { .. } => "SearXNG",
            Self::Brave { .. } => "Brave",
            Self::Tavily { .. } => "Tavily",
        })
    }
}

/// Shows the name alone, never a key.
impl fmt::Debug for SearchEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
