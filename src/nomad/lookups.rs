//! Single reads by which the watchdog learns about itself.

use serde::Deserialize;

use super::client::Request;
use super::{Client, Error};
use crate::model::{Id, Time};

pub async fn has_node(client: &Client, id: &Id) -> Result<bool, Error> {
    match client.get(&Request::new(&["node", &id.to_string()], "read access to nodes")).await {
        Err(Error::Refused { status: 404, .. }) => Ok(false),
        answer => answer.map(|_| true),
    }
}

/// When the token was made and when it expires, if it is an ACL token that does.
pub async fn token_life(client: &Client) -> Result<Option<(Time, Time)>, Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Token {
        create_time: Time,
        expiration_time: Time,
    }
    if !client.has_token() {
        return Ok(None);
    }
    let answer = client.get(&Request::new(&["acl", "token", "self"], "a valid token")).await?;
    let token = serde_json::from_slice::<Token>(&answer.body).ok();
    Ok(token.map(|it| (it.create_time, it.expiration_time)).filter(|(from, to)| from < to))
}
