//! Parses the text forms in which change data capture connectors write log positions.

use crate::model::position::{PositionBuilder, WidePosition};

/// MySQL and MariaDB pad the number of a binlog file to this length.
const MIN_FILE_NUMBER_DIGITS: usize = 6;

/// Each of `parts` is a field's text, or `None` if the field is null. Returns `None` if a part has
/// no known form, or the position is too long.
pub fn parse_position<'a>(
    parts: impl IntoIterator<Item = Option<&'a [u8]>>,
) -> Option<WidePosition> {
    let mut builder = PositionBuilder::default();
    for part in parts {
        match part {
            Some(text) => parse_part(str::from_utf8(text).ok()?, &mut builder)?,
            None => builder.push_null(),
        }
    }
    builder.build()
}

fn parse_part(text: &str, builder: &mut PositionBuilder) -> Option<()> {
    if let Some(items) = text.strip_prefix('[') {
        // Postgres's `sequence`: `["24023119","24023128"]`, where an item may be null.
        for item in items.strip_suffix(']')?.split(',') {
            match item.trim() {
                "null" => builder.push_null(),
                item => builder.push_number(item.trim_matches('"').parse().ok()?),
            }
        }
    } else if text.contains([':', '/']) && !text.contains('.') {
        // An LSN: `0000003a:00000f00:0001` or `16/B374D848`.
        for group in text.split([':', '/']) {
            builder.push_number(u64::from_str_radix(group, 16).ok()?.into());
        }
    } else if let Some((stem, number)) = text.rsplit_once('.') {
        // A binlog file, such as `mysql-bin.000003`, and not a fraction or a time.
        let is_file_name = stem.contains(char::is_alphabetic)
            && !stem.contains(':')
            && number.len() >= MIN_FILE_NUMBER_DIGITS;
        builder.push_number(number.parse().ok().filter(|_| is_file_name)?);
    } else {
        builder.push_number(text.parse().ok()?);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Spaces separate the fields, and `-` is a null field.
    fn parse_fields(text: &str) -> Option<WidePosition> {
        parse_position(
            text.split(' ')
                .map(|part| (part != "-").then_some(part.as_bytes())),
        )
    }

    #[test]
    fn positions_of_each_connector_compare_in_log_order() {
        let ascending: [&[&str]; 7] = [
            // MySQL: file, pos and row.
            &[
                "db-10-bin.000003 9000 0",
                "db-10-bin.000003 9000 1",
                "db-10-bin.000003 5000000000 0",
                "db-10-bin.000004 154 0",
                "db-10-bin.999999 154 0",
                "db-10-bin.1000000 4 0",
            ],
            // SQL Server: commit_lsn, change_lsn and event_serial_no.
            &[
                "0000003a:00000f00:0001 - -",
                "0000003a:00000f00:0001 0000003a:00000eff:0009 1",
                "0000003a:00000f00:0001 0000003a:00000eff:0009 2",
                "0000003a:00010000:0000 00000001:00000000:0001 1",
                "ffffffff:ffffffff:ffff ffffffff:ffffffff:ffff 9223372036854775807",
            ],
            // Db2: commit_lsn and change_lsn.
            &[
                "00000000:0000229d:00000000000462ec 00000000:0000229d:00000000000462e0",
                "00000000:0000229e:0000000000000001 00000000:00000000:0000000000000000",
                "ffffffff:ffffffff:ffffffffffffffff ffffffff:ffffffff:ffffffffffffffff",
            ],
            // Oracle: scn.
            &[
                "999",
                "1000",
                "9223372036854775807",
                "9223372036854775808",
                "100000000000000000000",
            ],
            // Postgres: sequence, and an LSN as text.
            &[
                r#"[null,"99"]"#,
                r#"["99","101"]"#,
                r#"["100","98"]"#,
                r#"["100","100"]"#,
            ],
            &["F/FFFFFFFF", "10/0", "10/A"],
            // MongoDB: ts_ms and ord, which is -1 in a snapshot.
            &[
                "0 -1",
                "1700000000000 9",
                "1700000000000 10",
                "1700000001000 1",
            ],
        ];
        for texts in ascending {
            let positions = texts.iter().map(|text| parse_fields(text).expect(text));
            assert!(positions.is_sorted_by(|a, b| a < b), "{texts:?}");
        }
    }

    #[test]
    fn text_without_known_order_is_rejected() {
        let too_long = ["18446744073709551615"; 5].join(" ");
        let texts = [
            "1.500000",
            "v1.2",
            "2027-01-10T10:00:00.123456",
            "2027-01-10T10:00:00Z",
            "3a",
            "a:",
            "[1",
            &too_long,
        ];
        for text in texts {
            assert_eq!(parse_fields(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn encoding_preserves_order(parts in any::<[[(i64, u8); 2]; 2]>()) {
            let [a, b] = parts.map(|position| position.map(|(number, shift)| number >> (shift % 96).min(63)));
            let encode = |[first, second]: [i64; 2]| parse_fields(&format!("{first} {second}")).unwrap();
            prop_assert_eq!(encode(a).cmp(&encode(b)), a.cmp(&b));
            prop_assert_eq!(parse_fields(&a[0].to_string()), Some(a[0].into()));
        }
    }
}
