//! The field selectors that every fuzz target uses.

use kfresh::decode::fields::{Decoded, FieldSelector, FieldValues};

/// Decodes with a key selector, then with a payload selector. Returns the payload's field `a`.
pub fn decode_with_selectors(
    decode: impl Fn(&FieldSelector, &mut FieldValues) -> Decoded,
) -> Decoded<Option<Vec<u8>>> {
    let mut key_selector = FieldSelector::default();
    key_selector.add_path(&[]);
    let _ = decode(&key_selector, &mut FieldValues::new(&key_selector));

    let mut selector = FieldSelector::default();
    let slot = selector.add_path(&["a".into()]);
    for path in [
        "b", "c", "d", "e", "f", "g", "r", "r.a", "r.r.b", "m.k", "f.1", "f.0.0", "h.1.a", "s.0.b",
    ] {
        selector.add_path(&path.split('.').map(String::from).collect::<Vec<_>>());
    }
    let mut values = FieldValues::new(&selector);
    decode(&selector, &mut values)?;
    Ok(values.get(slot).map(Vec::from))
}
