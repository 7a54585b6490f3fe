//! Nomad's HTTP API, for arranging a scenario and for seeing what is true.

use anyhow::{Result, ensure};
use reqwest::{
    Method,
    blocking::{Client, RequestBuilder},
};
use serde_json::Value;

pub struct Api {
    pub(super) url: String,
    pub(super) client: Client,
    /// The management token, if ACLs are on.
    pub token: Option<String>,
}

impl Api {
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).unwrap()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)).unwrap()
    }

    #[track_caller]
    pub fn put(&self, path: &str, body: &Value) -> Value {
        send(self.request(Method::PUT, path).json(body)).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        send(self.request(Method::DELETE, path)).unwrap();
    }

    pub fn try_get(&self, path: &str) -> Result<Value> {
        send(self.request(Method::GET, path))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.header("X-Nomad-Token", token),
            None => request,
        }
    }
}

fn send(request: RequestBuilder) -> Result<Value> {
    let response = request.send()?;
    let (url, status) = (response.url().clone(), response.status());
    let body = response.text()?;
    ensure!(status.is_success(), "{url} answered {status}: {body}");
    Ok(if body.is_empty() { Value::Null } else { serde_json::from_str(&body)? })
}
