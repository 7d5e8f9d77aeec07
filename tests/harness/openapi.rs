//! Validates API responses against the OpenAPI description. It is stricter than JSON Schema: a
//! field that the description omits is an error.

use std::sync::LazyLock;

use serde_json::Value;

pub static DESCRIPTION: LazyLock<Value> =
    LazyLock::new(kfresh::report::api::build_openapi_description);

/// `url` is a path with an optional query.
#[track_caller]
pub fn assert_response_matches_description(url: &str, status: u16, response: &Value) {
    let path = url.split('?').next().unwrap();
    let mut paths = DESCRIPTION["paths"].as_object().unwrap().iter();
    let (_, item) = paths
        .find(|(template, _)| match template.split_once('{') {
            Some((prefix, _)) => path.starts_with(prefix),
            None => *template == path,
        })
        .unwrap_or_else(|| panic!("the description has no path {path}"));
    let content = &item["get"]["responses"][status.to_string()]["content"];
    if let Err(error) = validate_value(&content["application/json"]["schema"], response) {
        panic!("{url} does not match the description: {error}\n{response:#}");
    }
}

/// Returns the schemas that `schema` combines through `$ref` and `allOf`.
fn list_parts(schema: &Value) -> Vec<&Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        let target = DESCRIPTION.pointer(&reference[1..]);
        return list_parts(target.unwrap_or_else(|| panic!("{reference} is undefined")));
    }
    match schema["allOf"].as_array() {
        Some(parts) => parts.iter().flat_map(list_parts).collect(),
        None => vec![schema],
    }
}

fn has_type(value: &Value, name: &Value) -> bool {
    match name {
        Value::Array(names) => names.iter().any(|name| has_type(value, name)),
        _ => match name.as_str() {
            Some("null") => value.is_null(),
            Some("boolean") => value.is_boolean(),
            Some("integer") => value.is_i64() || value.is_u64(),
            Some("number") => value.is_number(),
            Some("string") => value.is_string(),
            Some("array") => value.is_array(),
            Some("object") => value.is_object(),
            _ => false,
        },
    }
}

pub fn validate_value(schema: &Value, value: &Value) -> Result<(), String> {
    let parts = list_parts(schema);
    if let Some(alternatives) = parts[0]["oneOf"].as_array() {
        let errors: Vec<_> = (alternatives.iter())
            .filter_map(|alternative| validate_value(alternative, value).err())
            .collect();
        let is_valid = errors.len() + 1 == alternatives.len();
        return is_valid.then_some(()).ok_or(errors.join(", and "));
    }
    for part in &parts {
        if !has_type(value, &part["type"]) {
            return Err(format!("{value} is not of type {}", part["type"]));
        }
        if (part["enum"].as_array()).is_some_and(|values| !values.contains(value)) {
            return Err(format!("{value} is not in {}", part["enum"]));
        }
        let mut required = part["required"].as_array().into_iter().flatten();
        if let Some(name) = required.find(|name| value.get(name.as_str().unwrap()).is_none()) {
            return Err(format!("{name} is missing"));
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        let schema = parts[0]["prefixItems"].get(index);
        validate_value(schema.unwrap_or(&parts[0]["items"]), item)
            .map_err(|error| format!("{index}: {error}"))?;
    }
    for (name, field) in value.as_object().into_iter().flatten() {
        let schema = (parts.iter().find_map(|part| part["properties"].get(name)))
            .or(parts[0].get("additionalProperties"))
            .ok_or(format!("{name} is not described"))?;
        validate_value(schema, field).map_err(|error| format!("{name}: {error}"))?;
    }
    Ok(())
}
