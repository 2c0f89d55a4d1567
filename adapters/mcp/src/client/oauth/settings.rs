//! The `oauth` key of a server's config.

use rolecast_core::did_you_mean;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::client::config::{Config, ConfigError};
use crate::client::template::Filler;

const KEYS: [&str; 11] = [
    "enabled",
    "clientId",
    "clientSecret",
    "clientMetadataUrl",
    "scopes",
    "scope",
    "callbackPort",
    "issuer",
    "allowPrivateAddresses",
    "dpop",
    "grant",
];
const GRANT_KEYS: [&str; 8] =
    ["type", "privateKey", "algorithm", "assertion", "issuer", "tokenEndpoint", "clientId", "idToken"];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
struct Written {
    enabled: Option<bool>,
    client_id: Option<String>,
    client_secret: Option<String>,
    client_metadata_url: Option<String>,
    #[serde(alias = "scope")]
    scopes: Option<Scopes>,
    callback_port: Option<u16>,
    issuer: Option<String>,
    allow_private_addresses: bool,
    dpop: Option<bool>,
    grant: Option<Grant>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a list of scopes, or one text with spaces between them")]
enum Scopes {
    List(Vec<String>),
    Line(String),
}

/// A way to get a token with no person.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Grant {
    ClientCredentials { private_key: Option<String>, algorithm: Option<Algorithm> },
    JwtBearer { assertion: String },
    Enterprise { issuer: String, token_endpoint: String, client_id: String, id_token: String },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Algorithm {
    Rs256,
    Es256,
}

pub struct Settings {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
    pub issuer: Option<String>,
    pub allow_private_addresses: bool,
    pub dpop: Option<bool>,
    pub grant: Option<Grant>,
}

impl Settings {
    /// None if OAuth is turned off.
    pub fn read(filler: &mut Filler) -> Result<Option<Self>, ConfigError> {
        let config = filler.config;
        let written: Written = match &config.oauth {
            Value::Bool(false) => return Ok(None),
            Value::Null | Value::Bool(true) => Written::default(),
            given => serde_path_to_error::deserialize(filled(given, filler)?)
                .map_err(|error| config.fault(&format!("oauth.{}", error.path()), error.inner()))?,
        };
        let has_secret = written.client_secret.is_some();
        let problem = match (&written.grant, &written.client_id) {
            (Some(Grant::ClientCredentials { private_key, .. }), _) if private_key.is_some() == has_secret => {
                Some("give 'clientSecret' or 'grant.privateKey', and not both")
            }
            (grant, None) if grant.is_some() || has_secret => Some("give the 'clientId' too"),
            (Some(_), _) if written.dpop == Some(true) => Some("'dpop' is for a login, and not for a 'grant'"),
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(config.fault("oauth", problem));
        }
        written.client_secret.iter().for_each(|secret| filler.secrets.add(secret));
        let scopes = match written.scopes {
            Some(Scopes::List(scopes)) => scopes,
            Some(Scopes::Line(line)) => line.split_whitespace().map(Into::into).collect(),
            None => Vec::new(),
        };
        Ok((written.enabled != Some(false)).then_some(Self {
            client_id: written.client_id,
            client_secret: written.client_secret,
            client_metadata_url: written.client_metadata_url,
            scopes,
            callback_port: written.callback_port,
            issuer: written.issuer,
            allow_private_addresses: written.allow_private_addresses,
            dpop: written.dpop,
            grant: written.grant,
        }))
    }
}

/// A config's `oauth`, with its keys in our spelling. Any other key is refused, as it may be meant to restrict.
pub fn with_known_keys(config: &Config) -> Result<Value, ConfigError> {
    let mut oauth = respelled(&config.oauth, &KEYS, "oauth", config)?;
    if let Some(grant) = oauth.get_mut("grant") {
        *grant = respelled(grant, &GRANT_KEYS, "oauth.grant", config)?;
    }
    Ok(oauth)
}

fn respelled(value: &Value, known: &[&str], place: &str, config: &Config) -> Result<Value, ConfigError> {
    let Some(fields) = value.as_object() else { return Ok(value.clone()) };
    let mut ours = Map::new();
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let fault = |problem: String| config.fault(&format!("{place}.{key}"), problem);
        let letters = key.replace(['-', '_'], "");
        let Some(name) = known.iter().find(|name| name.eq_ignore_ascii_case(&letters)) else {
            let hint = did_you_mean(key, known.iter().copied());
            return Err(fault(format!("there is no such key.{hint} The keys are {}", known.join(", "))));
        };
        if ours.insert((*name).into(), value.clone()).is_some() {
            return Err(fault(format!("'{name}' is given twice: keep one")));
        }
    }
    Ok(ours.into())
}

fn filled(value: &Value, filler: &mut Filler) -> Result<Value, ConfigError> {
    Ok(match value {
        Value::String(text) => filler.fill("oauth", text)?.into(),
        Value::Object(fields) => {
            let fill = |(key, value): (&String, _)| Ok((key.clone(), filled(value, filler)?));
            Value::Object(fields.iter().map(fill).collect::<Result<_, ConfigError>>()?)
        }
        other => other.clone(),
    })
}
