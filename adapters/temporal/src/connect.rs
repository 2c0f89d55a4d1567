//! Opens a connection, with TLS and credentials if the options have them.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rolecast_core::{ErrorKind, Faults, root_cause};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_client::{Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions, Url};
use temporalio_common::data_converters::{DataConverter, DefaultFailureConverter, PayloadConverter};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;

use crate::codec::Codec;
use crate::folder::Folder;
use crate::{Error, Options, Temporal};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CHECK_CREDENTIALS: &str = "Check the API key and the certificates.";

impl Temporal {
    /// Connects, and checks the namespace and the shared folder.
    pub async fn connect(options: Options) -> Result<Self, Error> {
        let Options { address, namespace, .. } = &options;
        let url = options.url()?;
        let uses_tls = url.scheme() == "https";
        let unreachable = |cause: &dyn Display| {
            let remedy = if uses_tls { CHECK_CREDENTIALS } else { "Start one with `temporal server start-dev`." };
            Error::Unavailable(format!(
                "no Temporal server answers at {address} ({cause}). Check the address. {remedy}"
            ))
        };
        let tls = if uses_tls { Some(options.tls().await?) } else { None };
        let settings = ConnectionOptions::new(url).maybe_tls_options(tls).maybe_api_key(options.api_key.clone());
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, Connection::connect(settings.build())).await;
        let connection =
            connection.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(root_cause(&error)))?;

        let store = match &options.store {
            Some(store) => store.clone(),
            None => Arc::new(Folder::open(&options.folder).map_err(|error| Error::Unavailable(error.0))?),
        };
        let converter =
            DataConverter::new(PayloadConverter::default(), DefaultFailureConverter::default(), Codec(store.clone()));
        let client = Client::new(connection, ClientOptions::new(namespace).data_converter(converter).build());
        let mut client = client.map_err(|error| unreachable(&error))?;
        let request = DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        client.describe_namespace(request.into_request()).await.map_err(|status| {
            let problem = format!("cannot use the namespace '{namespace}' at {address}: {}", status.message());
            match status.code() {
                Code::Unauthenticated | Code::PermissionDenied => {
                    Faults::new(ErrorKind::Auth, format!("{problem} {CHECK_CREDENTIALS}")).into()
                }
                _ => Error::Unavailable(format!("{problem} Create it, or name another.")),
            }
        })?;
        Ok(Self { client, options, store })
    }
}

impl Options {
    fn url(&self) -> Result<Url, Faults> {
        let address = &self.address;
        let needs_tls = self.api_key.is_some() || self.client_certificate.is_some() || self.server_ca.is_some();
        let scheme = if needs_tls { "https" } else { "http" };
        let url = Url::parse(&if address.contains("://") { address.clone() } else { format!("{scheme}://{address}") });
        match url {
            Ok(url) if url.scheme() == "https" || url.scheme() == scheme => Ok(url),
            Ok(url) if url.scheme() == "http" => {
                Err(format!("an API key or a certificate needs TLS, and {address} has none: write https://").into())
            }
            _ => Err(format!("'{address}' is not the address of a Temporal server: write HOST:PORT").into()),
        }
    }

    async fn tls(&self) -> Result<TlsOptions, Faults> {
        let mut tls = TlsOptions::default();
        if let Some(path) = &self.server_ca {
            tls.server_root_ca_cert = Some(read_pem(path).await?);
        }
        if let Some((certificate, key)) = &self.client_certificate {
            let own = ClientTlsOptions::builder().client_cert(read_pem(certificate).await?);
            tls.client_tls_options = Some(own.client_private_key(read_pem(key).await?).build());
        }
        Ok(tls)
    }
}

async fn read_pem(path: &Path) -> Result<Vec<u8>, Faults> {
    let pem = tokio::fs::read(path).await;
    pem.map_err(|error| format!("{}: {error}. Name a certificate or a key in PEM form.", path.display()).into())
}
