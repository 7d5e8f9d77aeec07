//! A streaming writer for the Prometheus text exposition format.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::metrics::catalog::Metric;
use crate::model::AlertRouting;

/// The buffer size at which text is flushed to the gzip encoder.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct TextWriter {
    bytes: Vec<u8>,
    gzip: Option<GzEncoder<Vec<u8>>>,
    /// The HELP and TYPE lines, deferred until the family's first sample.
    header: Option<String>,
    name: &'static str,
    /// The metric name and labels common to the following samples.
    prefix: Vec<u8>,
    series_count: usize,
}

pub trait SampleValue: Copy {
    fn write_to(self, out: &mut Vec<u8>);

    /// Returns whether the value is known. If false, the sample is omitted.
    fn is_known(self) -> bool {
        true
    }
}

macro_rules! impl_integer_sample_value {
    ($($integer:ty),+) => {$(
        impl SampleValue for $integer {
            fn write_to(self, out: &mut Vec<u8>) {
                out.extend_from_slice(itoa::Buffer::new().format(self).as_bytes());
            }
        }
    )+};
}
impl_integer_sample_value!(i32, i64, u8, u16, u32, u64, usize);

impl SampleValue for bool {
    fn write_to(self, out: &mut Vec<u8>) {
        u8::from(self).write_to(out);
    }
}

impl SampleValue for f64 {
    fn is_known(self) -> bool {
        self.is_finite()
    }

    /// Rounds to six decimal places: further digits are noise that compresses badly.
    fn write_to(self, out: &mut Vec<u8>) {
        if self.fract() == 0.0 {
            return (self as i64).write_to(out);
        }
        serde_json::to_writer(out, &((self * 1e6).round() / 1e6)).expect("a Vec takes any bytes");
    }
}

fn write_label(out: &mut Vec<u8>, name: &str, value: &str) {
    if out.last() != Some(&b'{') {
        out.push(b',');
    }
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b"=\"");
    let mut rest = value.as_bytes();
    while let Some(index) = memchr::memchr3(b'\\', b'"', b'\n', rest) {
        out.extend_from_slice(&rest[..index]);
        out.extend_from_slice(&[
            b'\\',
            if rest[index] == b'\n' {
                b'n'
            } else {
                rest[index]
            },
        ]);
        rest = &rest[index + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

impl TextWriter {
    /// Compresses incrementally, so that the text, about 20 times larger, is never fully buffered.
    /// `capacity` is the expected compressed size in bytes.
    pub fn with_gzip(capacity: usize) -> Self {
        Self {
            gzip: Some(GzEncoder::new(
                Vec::with_capacity(capacity),
                Compression::fast(),
            )),
            ..Self::default()
        }
    }

    /// Appends metric families that are already encoded as text.
    pub fn append_text(&mut self, text: &str) {
        self.bytes.extend_from_slice(text.as_bytes());
    }

    fn compress_buffer(&mut self) {
        if let Some(gzip) = &mut self.gzip {
            gzip.write_all(&self.bytes).expect("a Vec takes any bytes");
            self.bytes.clear();
        }
    }

    /// Starts a metric family. All of its samples must be written before the next family starts.
    pub fn begin_family(&mut self, name: &'static str, help: &str, kind: &str) {
        self.header = Some(format!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        self.name = name;
    }

    pub fn write_sample(&mut self, labels: &[(&str, &str)], value: impl SampleValue) {
        self.set_labels(labels.iter().copied());
        self.write_value(None, value);
    }

    pub(super) fn begin_metric(&mut self, metric: &Metric) {
        self.begin_family(metric.name, metric.help, metric.get_type());
    }

    /// Sets the labels for the following `write_value` calls.
    pub(super) fn set_labels<'a>(&mut self, labels: impl Iterator<Item = (&'a str, &'a str)>) {
        self.prefix.clear();
        self.prefix.extend_from_slice(self.name.as_bytes());
        self.prefix.push(b'{');
        labels.for_each(|(name, value)| write_label(&mut self.prefix, name, value));
    }

    /// Appends the custom labels and `runbook_url` of `routing` to `prefix`.
    pub(super) fn add_policy_labels(&mut self, routing: &AlertRouting) {
        let labels = routing.labels.iter().map(|(name, value)| (&**name, value));
        for (name, value) in
            labels.chain(routing.runbook_url.iter().map(|url| ("runbook_url", url)))
        {
            write_label(&mut self.prefix, name, value);
        }
    }

    /// Writes one sample with `prefix` and, if given, a `partition` label.
    pub(super) fn write_value(&mut self, partition: Option<u32>, value: impl SampleValue) {
        if !value.is_known() {
            return;
        }
        if let Some(header) = self.header.take() {
            self.bytes.extend_from_slice(header.as_bytes());
        }
        self.bytes.extend_from_slice(&self.prefix);
        if let Some(partition) = partition {
            self.bytes.extend_from_slice(b",partition=\"");
            partition.write_to(&mut self.bytes);
            self.bytes.push(b'"');
        }
        if self.bytes.pop_if(|last| *last == b'{').is_none() {
            self.bytes.push(b'}');
        }
        self.bytes.push(b' ');
        value.write_to(&mut self.bytes);
        self.bytes.push(b'\n');
        self.series_count += 1;
        if self.bytes.len() >= CHUNK_BYTES {
            self.compress_buffer();
        }
    }

    pub(super) fn get_series_count(&self) -> usize {
        self.series_count
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.compress_buffer();
        self.gzip.map_or(self.bytes, |gzip| {
            gzip.finish().expect("a Vec takes any bytes")
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_values_are_escaped_and_empty_families_omitted() {
        let mut out = TextWriter::default();
        out.begin_family("m", "Help.", "gauge");
        out.write_sample(&[("group", "a\"} 1\nup{\\")], 0.25);
        out.write_sample(&[], 3);
        out.write_sample(&[], f64::NAN);
        out.begin_family("empty", "Never sampled.", "gauge");
        let expected =
            "# HELP m Help.\n# TYPE m gauge\nm{group=\"a\\\"} 1\\nup{\\\\\"} 0.25\nm 3\n";
        assert_eq!(String::from_utf8(out.into_bytes()).unwrap(), expected);
    }
}
