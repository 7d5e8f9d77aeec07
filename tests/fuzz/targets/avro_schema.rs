//! The Avro schema parser, and decoding with any schema that it accepts, terminate without
//! panicking. The input is a schema, a zero byte and a record.

#![no_main]

use kfresh::decode::avro::Schema;
use kfresh_fuzz::decode_with_selectors;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let text = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let body = parts.next().unwrap_or_default();
    if let Ok(schema) = Schema::parse(&text, [].into_iter()) {
        let _ =
            decode_with_selectors(|selector, values| schema.decode_fields(body, selector, values));
    }
});
