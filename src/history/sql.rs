//! A statement that is put together from fixed text and values, which never become part of it.

use std::fmt::Write;

use anyhow::Result;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, Arguments, AssertSqlSafe, Executor, FromRow};

use crate::model::text::truncate;

/// Of a name in a column. The JSON beside it has the whole.
const LONGEST_NAME: usize = 500;

#[derive(Clone, Default)]
pub struct Sql {
    /// With a `?` for each value.
    text: String,
    values: Vec<Value>,
}

#[derive(Clone)]
pub enum Value {
    Number(Option<i64>),
    Text(String),
}

pub trait Row: for<'r> FromRow<'r, AnyRow> + Send + Unpin {}

impl<T: for<'r> FromRow<'r, AnyRow> + Send + Unpin> Row for T {}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(Some(number))
    }
}

/// A name. PostgreSQL takes no NUL.
impl From<&str> for Value {
    fn from(name: &str) -> Self {
        Self::Text(truncate(name, LONGEST_NAME).replace('\0', "\u{fffd}"))
    }
}

impl Sql {
    pub fn new(text: &'static str) -> Self {
        Self { text: text.into(), values: Vec::new() }
    }

    pub fn then(mut self, text: &'static str) -> Self {
        self.text += text;
        self
    }

    /// `text`, and the value after it.
    pub fn with(mut self, text: &'static str, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self.then(text).then("?")
    }

    pub fn with_any(self, text: &'static str, value: Option<impl Into<Value>>) -> Self {
        match value {
            Some(value) => self.with(text, value),
            None => self,
        }
    }

    /// `text`, and the values in brackets. There must be at least one.
    pub fn with_list(self, text: &'static str, values: impl IntoIterator<Item = Value>) -> Self {
        let add = |sql: Self, (at, value)| sql.with(if at == 0 { "(" } else { ", " }, value);
        values.into_iter().enumerate().fold(self.then(text), add).then(")")
    }

    /// There must be at least one.
    pub fn with_rows<const N: usize>(self, rows: impl IntoIterator<Item = [Value; N]>) -> Self {
        let add =
            |sql: Self, (at, row)| sql.with_list(if at == 0 { " VALUES " } else { ", " }, row);
        rows.into_iter().enumerate().fold(self, add)
    }

    pub async fn rows<'a, T: Row>(
        self,
        database: impl Executor<'a, Database = Any>,
    ) -> Result<Vec<T>> {
        self.numbered().fetch(database).await
    }

    /// For many values. SQLite looks up each numbered one among all the others.
    pub async fn rows_in_bulk<T: Row>(self, database: &mut AnyConnection) -> Result<Vec<T>> {
        let is_sqlite = database.backend_name() == "SQLite";
        if is_sqlite { self } else { self.numbered() }.fetch(database).await
    }

    pub async fn run_in_bulk(self, database: &mut AnyConnection) -> Result<()> {
        self.rows_in_bulk::<()>(database).await.map(drop)
    }

    /// As `$1`, `$2` and so on, which both databases understand.
    fn numbered(self) -> Self {
        let mut pieces = self.text.split('?');
        let mut text = String::from(pieces.next().unwrap_or_default());
        (1..).zip(pieces).for_each(|(number, piece)| _ = write!(text, "${number}{piece}"));
        Self { text, ..self }
    }

    async fn fetch<'a, T: Row>(
        self,
        database: impl Executor<'a, Database = Any>,
    ) -> Result<Vec<T>> {
        // A statement for each size of a batch would only push the others out of the cache.
        let (mut arguments, is_reused) = (AnyArguments::default(), self.values.len() <= 16);
        for value in self.values {
            match value {
                Value::Number(number) => arguments.add(number),
                Value::Text(text) => arguments.add(text),
            }
            .map_err(anyhow::Error::from_boxed)?;
        }
        let query = sqlx::query_as_with(AssertSqlSafe(self.text), arguments).persistent(is_reused);
        Ok(query.fetch_all(database).await?)
    }

    pub async fn run<'a>(self, database: impl Executor<'a, Database = Any>) -> Result<()> {
        self.rows::<()>(database).await.map(drop)
    }
}
