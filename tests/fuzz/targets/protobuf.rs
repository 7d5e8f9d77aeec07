//! The Protobuf decoder terminates without panicking on any input.

#![no_main]

use std::sync::LazyLock;

use kfresh::decode::protobuf::Schema;
use kfresh_fuzz::decode_with_selectors;

const EVERY_TYPE: &str = r#"syntax = "proto3";
message R {
    enum E { X = 0; Y = 1; }
    message One { One x = 1; }
    message Plain { bool a = 1; float b = 2; fixed32 c = 3; sfixed64 d = 4; int32 e = 5; bytes f = 6; }
    string a = 1;
    E b = 2;
    optional sint64 c = 3;
    double d = 4;
    One e = 5;
    repeated int32 f = 6;
    google.protobuf.UInt64Value g = 7;
    map<string, R> m = 9;
    message AfterMap { int32 a = 1; }
    message Last { repeated fixed64 f = 1; R r = 2; }
    repeated R h = 10;
    string s = 11;
    R r = 15;
}
message Key { uint64 id = 1; }"#;

static SCHEMA: LazyLock<Schema> =
    LazyLock::new(|| Schema::parse(EVERY_TYPE, [].into_iter()).unwrap());

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    for indexes in [None, body.get(..3)] {
        let _ = decode_with_selectors(|selector, values| {
            SCHEMA.decode_fields(indexes, body, selector, values)
        });
    }
});
