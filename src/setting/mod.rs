//! What a module needs to read its own keys of the configuration.

mod listen;
mod secret;

pub use self::listen::Listen;
pub use self::secret::Secret;

/// Looks up a variable. One that is empty counts as unset, as in the Nomad CLI.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Something wrong with a key, such as `receivers[0].url`, that its type alone does not show.
pub struct Mistake {
    pub key: String,
    pub message: String,
    /// From 0, in a value of several lines.
    pub line_in_value: usize,
}

impl Mistake {
    pub fn new(key: impl Into<String>, message: impl ToString) -> Self {
        Self { key: key.into(), message: message.to_string(), line_in_value: 0 }
    }

    /// For `map_err`.
    pub fn at(key: &str) -> impl Fn(String) -> Self {
        move |message| Self::new(key, message)
    }
}
