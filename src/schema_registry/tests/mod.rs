mod mock;

use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::*;
use crate::decode::fields::{FieldSelector, FieldValues};
use crate::decode::{DecodeError, Schema, SchemaId, SchemaResolver, SubjectSchemas};
use crate::model::audit::Undecodable::{self, RegistryUnavailable, UnknownSchema};
use crate::support::clock;
use mock::{MockRegistry, build_entry};

fn create_cache_with_options(
    options: RegistryOptions,
    timeout: Option<Duration>,
) -> Rc<SchemaCache> {
    SchemaCache::new(Some(options), timeout, |run| {
        thread::Builder::new().spawn(run).map(drop)
    })
}

fn create_cache(registry: &MockRegistry, timeout: Option<Duration>) -> Rc<SchemaCache> {
    let options = RegistryOptions {
        url: registry.url.clone(),
        ..RegistryOptions::default()
    };
    create_cache_with_options(options, timeout)
}

fn open_subject(cache: &Rc<SchemaCache>, subject: &str) -> Box<dyn SubjectSchemas> {
    cache.clone().open_subject(subject.into())
}

#[track_caller]
fn wait_for<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = clock::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(clock::now() < deadline, "timed out");
        thread::sleep(Duration::from_millis(2));
    }
}

/// Returns the symbol of the schema that `build_entry` built, or `None` while it is pending.
fn poll_symbol(
    subject: &mut dyn SubjectSchemas,
    id: SchemaId,
) -> Option<Result<String, Undecodable>> {
    let schema = match subject.resolve_schema(id) {
        Err(DecodeError::SchemaPending { .. }) => return None,
        Err(DecodeError::Undecodable(reason)) => return Some(Err(reason)),
        Ok(schema) => schema,
    };
    let Schema::Avro(schema) = &*schema else {
        panic!("expected an Avro schema");
    };
    let mut selector = FieldSelector::default();
    let slot = selector.add_path(&[]);
    let mut values = FieldValues::new(&selector);
    schema.decode_fields(&[0], &selector, &mut values).unwrap();
    Some(Ok(String::from_utf8_lossy(values.get(slot).unwrap()).into()))
}

#[track_caller]
fn wait_for_symbol(subject: &mut dyn SubjectSchemas, id: u32) -> Result<String, Undecodable> {
    wait_for(|| poll_symbol(subject, SchemaId::Number(id)))
}

#[test]
fn transient_failure_stays_pending_until_retry_succeeds() {
    let statuses = [
        "429 Too Many Requests\r\nRetry-After: 1",
        "503 Unavailable",
        "not HTTP",
    ];
    let request_count = AtomicUsize::new(0);
    let registry = MockRegistry::start(vec![build_entry("a-value", 1, "A")], move |_| {
        statuses.get(request_count.fetch_add(1, SeqCst)).copied()
    });
    let (cache, start) = (create_cache(&registry, None), clock::now());
    let mut subject = open_subject(&cache, "a-value");
    wait_for(|| {
        assert_eq!(poll_symbol(&mut *subject, SchemaId::Number(1)), None);
        (registry.requests.lock().unwrap().len() > 1).then_some(())
    });
    assert!(clock::now() - start >= Duration::from_secs(1));
    assert_eq!(wait_for_symbol(&mut *subject, 1).unwrap(), "A");
    assert_eq!(registry.requests.lock().unwrap().len(), 5);
    assert_eq!(cache.get_last_error(), None);
}

#[test]
fn blocked_or_denied_subjects_and_blocked_scan_do_not_delay_another_subject() {
    let release = Arc::new(OnceLock::<()>::new());
    let released = release.clone();
    let entries = (1..=15).map(|id| build_entry(&format!("slow-{id}"), id, "S"));
    let entries = entries.chain([build_entry("fast", 20, "F")]).collect();
    let registry = MockRegistry::start(entries, move |request| {
        if request.contains("/slow-") || request.contains("/schemas?") {
            released.wait();
        }
        request.contains("/denied/").then_some("403 Forbidden")
    });
    let cache = create_cache(&registry, None);
    let mut blocked: Vec<_> = (1..=15)
        .map(|id| (open_subject(&cache, &format!("slow-{id}")), id))
        .chain([(open_subject(&cache, "denied"), 99)])
        .collect();
    wait_for(|| {
        for (subject, id) in &mut blocked {
            assert_eq!(poll_symbol(&mut **subject, SchemaId::Number(*id)), None);
        }
        let requests = registry.requests.lock().unwrap();
        requests
            .iter()
            .any(|request| request.contains("/schemas?"))
            .then_some(())
    });
    assert_eq!(
        wait_for_symbol(&mut *open_subject(&cache, "fast"), 20).unwrap(),
        "F"
    );

    release.set(()).unwrap();
    for (mut subject, id) in blocked {
        let expected = if id == 99 {
            Err(RegistryUnavailable)
        } else {
            Ok("S".into())
        };
        assert_eq!(wait_for_symbol(&mut *subject, id), expected);
    }
    assert!(cache.get_last_error().unwrap().contains("403"));
}

#[test]
fn id_resolves_in_context_of_its_subject() {
    let mut entries = vec![
        build_entry("other-value", 1, "Unrelated"),
        build_entry(":.staging:a-value", 1, "Staging"),
        build_entry(":.production:b-value", 1, "Production"),
        build_entry("shared", 2, "Unrelated"),
        build_entry(":.staging:shared", 3, "Referenced"),
    ];
    entries.push(
        json!({"subject": ":.staging:a-value", "id": 2, "schema": "\"E\"",
        "references": [{"name": "E", "subject": "shared", "version": 1}]}),
    );
    let cache = create_cache(&MockRegistry::start(entries, |_| None), None);
    let cases = [
        ("copy-value", 1, "Unrelated"),
        ("a-value", 1, "Staging"),
        ("b-value", 1, "Production"),
        ("a-value", 2, "Referenced"),
        ("other-value", 1, "Unrelated"),
    ];
    for (subject, id, expected) in cases {
        let actual = wait_for_symbol(&mut *open_subject(&cache, subject), id);
        assert_eq!(actual.as_deref(), Ok(expected), "{subject}");
    }
}

#[test]
fn scan_lists_each_subject_if_schema_listing_fails() {
    for status in [
        "404 Not Found",
        "403 Forbidden",
        "500 Internal Server Error",
    ] {
        let entries = vec![
            build_entry("com.example.A", 1, "A"),
            build_entry("com.example.B", 2, "B"),
        ];
        let registry = MockRegistry::start(entries, move |head| {
            head.starts_with("GET /schemas?").then_some(status)
        });
        let mut subject = open_subject(&create_cache(&registry, None), "a-value");
        for (id, symbol) in [(2, "B"), (1, "A"), (2, "B")] {
            assert_eq!(
                wait_for_symbol(&mut *subject, id).as_deref(),
                Ok(symbol),
                "{status}"
            );
        }
        let requests = registry.requests.lock().unwrap();
        assert!(
            requests
                .iter()
                .any(|head| head.starts_with("GET /subjects/com.example.B/versions"))
        );
    }
}

#[test]
fn guid_is_fetched_directly() {
    let mut entry = build_entry("other", 1, "A");
    entry["guid"] = json!("00000000-0000-0000-0000-0000000000ff");
    let registry = MockRegistry::start(vec![entry], |_| None);
    let mut subject = open_subject(&create_cache(&registry, None), "a-value");
    let actual = [255u128, 1]
        .map(|guid| wait_for(|| poll_symbol(&mut *subject, SchemaId::Guid(guid.to_be_bytes()))));
    assert_eq!(actual, [Ok("A".into()), Err(UnknownSchema)]);
    assert_eq!(registry.requests.lock().unwrap().len(), 2);
}

#[test]
fn unlisted_ids_cause_few_requests_and_do_not_hide_listed_schemas() {
    let unparsable = json!({"subject": "a-value", "id": 2, "schema": "{"});
    let entries = vec![
        build_entry("a-value", 1, "A"),
        unparsable,
        build_entry("b.Record", 3, "B"),
    ];
    let registry = MockRegistry::start(entries, |_| None);
    let cache = create_cache(&registry, None);
    let mut subject = open_subject(&cache, "a-value");
    for id in (77_700_000..77_700_100).chain([2]) {
        assert_eq!(wait_for_symbol(&mut *subject, id), Err(UnknownSchema));
    }
    let requests = registry.requests.lock().unwrap().clone();
    assert!(
        requests.len() < 50 && !requests.concat().contains("777000"),
        "{requests:?}"
    );
    assert_eq!(wait_for_symbol(&mut *subject, 1).unwrap(), "A");
    assert_eq!(
        wait_for_symbol(&mut *open_subject(&cache, "b-value"), 3).unwrap(),
        "B"
    );
}

#[test]
fn rotated_token_file_is_read_again() {
    let registry = MockRegistry::start(vec![build_entry("a-value", 1, "A")], |request| {
        (!request.contains("Bearer new")).then_some("401 Unauthorized")
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "old\n").unwrap();
    let options = RegistryOptions {
        url: registry.url.clone(),
        bearer_token: Some("old".into()),
        credential_file: Some(file.path().into()),
        ..RegistryOptions::default()
    };
    let mut subject = open_subject(&create_cache_with_options(options, None), "a-value");
    let retry = DecodeError::SchemaPending { is_retry: true };
    wait_for(|| {
        subject
            .resolve_schema(SchemaId::Number(1))
            .err()
            .filter(|error| *error == retry)
    });
    std::fs::write(&file, "new\n").unwrap();
    assert_eq!(wait_for_symbol(&mut *subject, 1).unwrap(), "A");
}

#[test]
fn one_shot_cache_ends_pending_after_timeout_or_rejection() {
    for (status, timeout) in [("503 Unavailable", 1), ("401 Unauthorized", 3600)] {
        let registry = MockRegistry::start(Vec::new(), move |_| Some(status));
        let cache = create_cache(&registry, Some(Duration::from_secs(timeout)));
        let mut subject = open_subject(&cache, "a-value");
        assert_eq!(wait_for_symbol(&mut *subject, 1), Err(RegistryUnavailable));
        assert_eq!(
            poll_symbol(&mut *subject, SchemaId::Number(2)),
            Some(Err(RegistryUnavailable))
        );
        wait_for(|| {
            poll_symbol(&mut *subject, SchemaId::Number(1));
            cache
                .get_last_error()
                .filter(|error| error.contains(&status[..3]))
        });
    }
}
