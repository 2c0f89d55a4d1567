//! DPoP (RFC 9449), which rmcp lacks: a token works only together with a proof from our key.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::{SystemRandom, fill};
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Url};
use rmcp::transport::auth::AuthError;
use serde_json::json;

pub const PROOF: HeaderName = HeaderName::from_static("dpop");
/// How a server says that the proof must hold its nonce.
pub const USE_NONCE: &str = "use_dpop_nonce";

#[derive(Clone)]
pub struct Key(Arc<EcdsaKeyPair>);

fn failed<E>(_: E) -> AuthError {
    AuthError::InternalError("the login's key does not work: log out, then log in".into())
}

pub fn nonce_in(headers: &HeaderMap) -> Option<String> {
    Some(headers.get("dpop-nonce")?.to_str().ok()?.into())
}

impl Key {
    /// A new key, as [`Self::read`] takes it.
    pub fn generate() -> Result<String, AuthError> {
        Ok(BASE64.encode(EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).map_err(failed)?))
    }

    pub fn read(text: &str) -> Result<Self, AuthError> {
        Ok(Self(Arc::new(EcdsaKeyPair::from_pkcs8(&ES256, &BASE64.decode(text).map_err(failed)?).map_err(failed)?)))
    }

    /// A proof for one request.
    pub fn prove(
        &self,
        method: &Method,
        url: &Url,
        token: Option<&str>,
        nonce: Option<&str>,
    ) -> Result<HeaderValue, AuthError> {
        // The public key is a tag, and then the two coordinates.
        let (x, y) = self.0.public_key().as_ref()[1..].split_at(32);
        let public = json!({"kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y)});
        let header = json!({"typ": "dpop+jwt", "alg": "ES256", "jwk": public});

        let mut id = [0; 16];
        fill(&mut id).map_err(failed)?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let target = url.origin().ascii_serialization() + url.path();
        let mut claims = json!({"jti": BASE64.encode(id), "htm": method.as_str(), "htu": target, "iat": now});
        if let Some(token) = token {
            claims["ath"] = BASE64.encode(digest(&SHA256, token.as_bytes())).into();
        }
        if let Some(nonce) = nonce {
            claims["nonce"] = nonce.into();
        }
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        let signature = self.0.sign(&SystemRandom::new(), signed.as_bytes()).map_err(failed)?;
        format!("{signed}.{}", BASE64.encode(signature)).try_into().map_err(failed)
    }
}
