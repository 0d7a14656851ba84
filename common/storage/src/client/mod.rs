//! Builds the S3 client: its server and its credentials. It asks no other server for anything,
//! unless the environment names that one.

mod crypto;
pub mod retry;
pub mod transport;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use object_store::{
    RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key},
};

use crypto::RustCrypto;
use retry::RETRY_TIMEOUT;
use transport::{Transport, is_https_or_loopback};

/// These retries last some minutes. The transport gives up sooner on a server that never answers.
const MAX_RETRIES: usize = 60;
/// The values that object_store takes for true.
const TRUE_VALUES: [&str; 5] = ["1", "true", "on", "yes", "y"];

/// How to reach a bucket. Whatever is `None` here comes from the `AWS_` environment variables.
#[derive(Clone, Default)]
pub struct Access {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// The access key's id and its secret.
    pub key: Option<[String; 2]>,
    pub bytes_per_second: Option<f64>,
}

impl Access {
    pub(crate) fn connect(&self, bucket: &str) -> Result<AmazonS3> {
        // A key from a file must not be sent with another's session token, or to another's server.
        let mut builder = match &self.key {
            Some([id, secret]) => {
                AmazonS3Builder::new().with_access_key_id(id).with_secret_access_key(secret)
            }
            None => AmazonS3Builder::from_env(),
        };
        for (key, value) in [(Key::S3Endpoint, &self.endpoint), (Key::Region, &self.region)] {
            if let Some(value) = value {
                builder = builder.with_config(key, value);
            }
        }
        let get = |key| builder.get_config_value(&key);
        let sources =
            [Key::AccessKeyId, Key::ContainerCredentialsRelativeUri, Key::MetadataEndpoint];
        let pairs = [
            [Key::WebIdentityTokenFile, Key::RoleArn],
            [Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        ];
        ensure!(
            sources.into_iter().any(|key| get(key).is_some())
                || pairs.into_iter().any(|pair| pair.into_iter().all(|key| get(key).is_some()))
                || get(Key::SkipSignature).as_deref() == Some("true"),
            "there is no key for it; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and \
             AWS_ENDPOINT_URL unless the bucket is Amazon's"
        );
        if let Some(endpoint) = get(Key::S3Endpoint).or(get(Key::Endpoint)) {
            let allow_http = std::env::var("AWS_ALLOW_HTTP").unwrap_or_default().to_lowercase();
            check_endpoint(&endpoint, TRUE_VALUES.contains(&&*allow_http))?;
        }
        // object_store would panic on a value that no header can hold.
        ensure!(
            [Key::AccessKeyId, Key::Region, Key::DefaultRegion, Key::Token]
                .into_iter()
                .filter_map(get)
                .all(|value| value.bytes().all(|byte| byte.is_ascii_graphic())),
            "its key's id, token or region has a space or an odd character; copy it again"
        );
        let retry = RetryConfig {
            max_retries: MAX_RETRIES,
            retry_timeout: RETRY_TIMEOUT,
            ..Default::default()
        };
        Ok(builder
            .with_bucket_name(bucket)
            .with_retry(retry)
            .with_http_connector(Transport::new(self.bytes_per_second))
            .with_crypto_provider(Arc::new(RustCrypto))
            .build()?)
    }
}

fn check_endpoint(endpoint: &str, allows_http: bool) -> Result<()> {
    let uri = endpoint.parse::<ureq::http::Uri>().ok();
    uri.filter(|uri| matches!(uri.scheme_str(), Some("http" | "https"))).with_context(|| {
        format!("the endpoint {endpoint:?} is no address; give one such as https://s3.example.com")
    })?;
    ensure!(
        allows_http || is_https_or_loopback(endpoint),
        "the endpoint {endpoint} is plain HTTP, so others on the network could read every key that \
         was pressed; use https, or set AWS_ALLOW_HTTP=true if you trust that network"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_refused_unless_it_stays_on_this_machine_or_is_allowed() {
        let safe = "https://s3.example.com http://127.0.0.1:9000 http://LocalHost http://[::1]:9";
        for endpoint in safe.split(' ') {
            check_endpoint(endpoint, false).unwrap();
        }
        for endpoint in [
            "http://nas.example.com",
            "http://192.0.2.1",
            "http://127.0.0.1.example.com",
            "http://localhost@example.com",
        ] {
            let refusal = check_endpoint(endpoint, false).unwrap_err();
            assert!(refusal.to_string().contains("AWS_ALLOW_HTTP"));
            check_endpoint(endpoint, true).unwrap();
        }
    }
}
