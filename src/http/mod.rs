//! The one way to make an HTTP client, and to use it without a URL reaching an error.

mod advertisement;
mod body;
mod client;
mod failure;
mod secret_url;
mod tls;

pub use self::advertisement::Advertisement;
pub use self::body::{read_into, read_json, read_up_to};
pub use self::client::{TIMEOUT, builder, client_for, client_for_listener, is_loopback};
pub use self::failure::{Failure, retry_after, send};
pub use self::secret_url::SecretUrl;
pub use self::tls::{Tls, certificates, server_identity};
