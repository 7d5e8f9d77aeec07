//! The JSON decoder accepts every object that serde_json accepts, and returns the same strings.

#![no_main]

use kfresh::decode::json;
use kfresh_fuzz::decode_with_selectors;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let actual =
        decode_with_selectors(|selector, values| json::decode_json(text, selector, values));
    if let Ok(Value::Object(members)) = serde_json::from_slice(text) {
        let actual = actual.expect("valid JSON is read");
        if let Some(Value::String(expected)) = members.get("a") {
            assert_eq!(actual.unwrap_or_default(), expected.as_bytes());
        }
    }
});
