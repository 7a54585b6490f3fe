//! The JSON reader against serde_json.

use serde_json::Value;

use super::digest::Digest;
use super::json::{Reader, Result, Text};

/// Whatever serde_json accepts is read as the same value, and skipped to the same end.
pub fn json(data: &[u8]) {
    let Ok(text) = str::from_utf8(data) else { return };
    let digest = |text: &str| Digest { keeps_empty_keys: true }.read(&mut Reader::new(text));
    let mut reader = Reader::new(text);
    let (skipped, hashed) = (reader.skip().and_then(|()| reader.end()), digest(text));

    let Ok(expected) = serde_json::from_str::<Value>(text) else { return };
    assert!(skipped.is_ok() && hashed.is_ok());
    assert_eq!(walk(&mut Reader::new(text)).unwrap(), expected);
    if expected.is_string() {
        assert_eq!(hashed, digest(&expected.to_string()));
    }
}

fn walk(reader: &mut Reader<'_>) -> Result<Value> {
    Ok(match reader.peek()? {
        b'{' => {
            let mut fields = serde_json::Map::new();
            reader
                .object(|reader, key| walk(reader).map(|it| _ = fields.insert(key.into(), it)))?;
            fields.into()
        }
        b'[' => {
            let mut items = Vec::new();
            reader.array(|reader| walk(reader).map(|item| items.push(item)))?;
            items.into()
        }
        b'"' => (*reader.value::<Text<'_>>()?).into(),
        b't' | b'f' => reader.value::<bool>()?.into(),
        _ => reader.with_source(Reader::skip)?.1.parse().unwrap(),
    })
}
