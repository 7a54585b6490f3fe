//! `/api/v1/openapi.yaml`. A live test holds the routes and their answers to it.

use axum::http::header;
use axum::response::IntoResponse;

const DESCRIPTION: &str = include_str!("openapi.yaml");

pub async fn describe() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/yaml")], DESCRIPTION)
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::engine::NotificationOutcome;
    use crate::model::{ActionKind, Blindness, EntryKind, Outcome};

    fn names<T: VariantArray + Copy + Into<&'static str>>() -> Vec<&'static str> {
        T::VARIANTS.iter().map(|&variant| variant.into()).collect()
    }

    /// No one cluster shows them all.
    #[test]
    fn every_value_of_an_enum_is_described() {
        let text: String = DESCRIPTION.split_whitespace().collect();
        for names in [
            names::<ActionKind>(),
            names::<Blindness>(),
            names::<EntryKind>(),
            names::<NotificationOutcome>(),
            names::<Outcome>(),
        ] {
            assert!(text.contains(&format!("enum:[{}]", names.join(","))), "{names:?}");
        }
    }
}
