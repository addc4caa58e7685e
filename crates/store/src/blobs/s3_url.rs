//! `s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME]`.

use std::fmt;
use std::str::FromStr;

use freshet_value::{Error, Result, SqlState};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

/// What it leaves out comes from the `AWS_` variables of the process that uses it. It is shown without credentials.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct S3Url {
    bucket: String,
    /// Empty, or with a slash at its end and none at its start.
    pub(super) prefix: String,
    endpoint: Option<String>,
    region: Option<String>,
    credentials: Option<[String; 2]>,
}

impl FromStr for S3Url {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let invalid = |why: &dyn fmt::Display| {
            Error::new(SqlState::INVALID_PARAMETER_VALUE, format!("invalid URL of an S3 store: {why}")).with_hint(
                "Write s3://[KEY:SECRET@]BUCKET[/PREFIX][?endpoint=URL&region=NAME], with any / in a secret as %2F.",
            )
        };
        let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
        let url = Url::parse(text).map_err(|why| invalid(&why))?;
        let bucket =
            url.host_str().filter(|_| url.scheme() == "s3" && url.port().is_none() && url.fragment().is_none());
        let bucket = bucket.ok_or_else(|| invalid(&"it does not start with s3:// and a bucket's name"))?.to_owned();
        let prefix = decoded(url.path());
        if !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.=".contains(&byte)) {
            return Err(invalid(&"its prefix may have only letters, digits and / - _ . ="));
        }
        let prefix = Path::parse(prefix).map_err(|why| invalid(&why))?.to_string();
        let prefix = if prefix.is_empty() { prefix } else { prefix + "/" };
        let credentials = match (url.username(), url.password()) {
            ("", None) => None,
            (key, Some(secret)) => Some([key, secret].map(decoded)),
            (_, None) => return Err(invalid(&"it has a key without a secret")),
        };
        let (mut endpoint, mut region) = (None, None);
        for (name, value) in url.query_pairs() {
            match &*name {
                "endpoint" if Url::parse(&value).is_ok_and(|it| ["http", "https"].contains(&it.scheme())) => {
                    endpoint = Some(value.trim_end_matches('/').to_owned());
                }
                "endpoint" => return Err(invalid(&"its endpoint does not start with http:// or https://")),
                "region" => region = Some(value.into_owned()),
                _ => return Err(invalid(&format_args!("there is no parameter \"{name}\""))),
            }
        }
        Ok(Self { bucket, prefix, endpoint, region, credentials })
    }
}

impl S3Url {
    pub(super) fn client(&self) -> AmazonS3Builder {
        let variables = AmazonS3Builder::from_env();
        let mut client = match &self.credentials {
            None => variables,
            // The variables' session token would be another key's, so only the place is taken from them.
            Some([key, secret]) => {
                let place = [AmazonS3ConfigKey::Region, AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
                let place = place.into_iter().filter_map(|name| Some((name, variables.get_config_value(&name)?)));
                let client = AmazonS3Builder::new().with_access_key_id(key).with_secret_access_key(secret);
                place.fold(client, |client, (name, value)| client.with_config(name, value))
            }
        };
        if let Some(endpoint) = &self.endpoint {
            client = client.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
        }
        if let Some(region) = &self.region {
            client = client.with_region(region);
        }
        client.with_bucket_name(&self.bucket)
    }
}

impl fmt::Display for S3Url {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "s3://{}/{}", self.bucket, self.prefix)
    }
}

impl fmt::Debug for S3Url {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_read_whole_and_shown_without_its_secret() {
        let url: S3Url = "s3://key:a%2Fb@bucket/one/two?endpoint=http://127.0.0.1:9000/&region=moon".parse().unwrap();
        assert_eq!(url.credentials, Some(["key".into(), "a/b".into()]));
        assert_eq!((url.endpoint.as_deref(), url.region.as_deref()), (Some("http://127.0.0.1:9000"), Some("moon")));
        assert_eq!(format!("{url:?}"), "s3://bucket/one/two/");
        assert_eq!("s3://bucket".parse::<S3Url>().unwrap().to_string(), "s3://bucket/");
    }

    #[test]
    fn a_bad_url_is_refused_and_not_quoted() {
        for text in
            ["bucket", "gs://b", "s3://", "s3://hidden@b", "s3://k:hidden/x@b", "s3://b?endpoint=x", "s3://b?x=1"]
        {
            let error = text.parse::<S3Url>().unwrap_err();
            assert!(error.code == SqlState::INVALID_PARAMETER_VALUE && !error.message.contains("hidden"), "{text}");
        }
    }
}
