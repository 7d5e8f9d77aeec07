//! Requests through the route table, checked against the OpenAPI description.

use kfresh::model::Snapshot;
use kfresh::report::api::{ApiError, ROUTES};
use serde_json::{Value, json};

use crate::golden::assert_file_matches;
use crate::openapi::{DESCRIPTION, assert_response_matches_description, validate_value};

/// `url` is relative to `/api/v1/`, and not percent-encoded in its path.
#[track_caller]
pub fn send_request(snapshot: &Snapshot, url: &str) -> Result<Value, ApiError> {
    let uri = format!("/api/v1/{url}");
    let axum::extract::Query(query) =
        axum::extract::Query::try_from_uri(&uri.parse().unwrap()).unwrap();
    let path = url.split('?').next().unwrap();
    let (route, path_id) = (ROUTES.iter())
        .find_map(|route| match route.path.split_once('{') {
            Some((prefix, _)) => Some((route, Some(path.strip_prefix(prefix)?.to_owned()))),
            None => (route.path == path).then_some((route, None)),
        })
        .unwrap();
    let body = route.render_json(&[snapshot], &route.validate_query(query, path_id)?)?;
    let response = serde_json::from_slice(&body).unwrap();
    assert_response_matches_description(&uri, 200, &response);
    Ok(response)
}

#[track_caller]
pub fn get_json(snapshot: &Snapshot, url: &str) -> Value {
    send_request(snapshot, url).unwrap()
}

/// Returns the string `field` of each of `items`.
pub fn list_field(items: &Value, field: &str) -> Vec<String> {
    let items = items.as_array().unwrap().iter();
    items
        .map(|item| item[field].as_str().unwrap().into())
        .collect()
}

#[test]
fn committed_description_is_current() {
    let text = serde_json::to_string_pretty(&*DESCRIPTION).unwrap() + "\n";
    assert_file_matches("docs/openapi.json", &text);
    for reference in text.split("\"$ref\": \"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(DESCRIPTION.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn description_has_exact_enums_and_required_and_nullable_fields() {
    let schema = json!({"$ref": "#/components/schemas/Age"});
    let valid = json!({
        "seconds": 1.5, "at_least": 1, "at_most": null, "method": "watched", "verified": true,
    });
    assert_eq!(validate_value(&schema, &valid), Ok(()));
    for (name, value) in [
        ("method", Some(json!("Observed"))),
        ("seconds", Some(Value::Null)),
        ("at_most", None),
        ("undescribed", Some(json!(1))),
    ] {
        let mut invalid = valid.as_object().unwrap().clone();
        invalid.remove(name);
        invalid.extend(value.map(|value| (name.to_owned(), value)));
        let error = validate_value(&schema, &invalid.into()).unwrap_err();
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn parameter_that_would_be_ignored_is_rejected() {
    for (url, expected) in [
        ("groups?group=x", "group does not apply to groups"),
        ("groups?kind=rewind", "kind does not apply"),
        ("groups/billing?id=x", "id does not apply"),
        ("groups/billing?sort=lag", "sort does not apply"),
        ("topics?sort=lag", "which accepts worst, name"),
        ("topics/orders?q=x", "q does not apply"),
        ("findings?late=true", "late does not apply"),
        ("clusters?limit=1", "limit does not apply"),
        ("violations?status=ok", "status does not apply"),
        ("history", "requires ?group="),
        ("group", "requires ?id="),
    ] {
        let result = send_request(&Snapshot::default(), url);
        assert!(
            matches!(&result, Err(ApiError::BadRequest(message)) if message.contains(expected)),
            "{url}: {result:?}"
        );
    }
}
