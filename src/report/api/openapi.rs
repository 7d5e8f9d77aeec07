//! Generates the OpenAPI description from the routes and their response types.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;
use utoipa::{IntoParams, ToSchema};

use super::query::Query;
use super::route::{BASE_PATH, Components, ErrorResponse, Route, register_schema};
use super::routes::ROUTES;

/// The only field that a response may omit. Any other unknown value is `null`.
const OPTIONAL_FIELD: &str = "trend";

const DESCRIPTION: &str = "Durations are in seconds, timestamps in seconds since the epoch, rates \
    in offsets per second, and ratios from 0 to 1. An unknown value is `null`, never 0. Within v1, \
    fields and enumerated values may be added, and none is renamed or removed.";

pub fn build_openapi_description() -> Value {
    let mut components = Components::new();
    Query::schemas(&mut components);
    let paths: BTreeMap<_, _> = (ROUTES.iter())
        .map(|route| {
            let operation = describe_operation(route, &mut components);
            (
                format!("{BASE_PATH}/{}", route.path),
                json!({ "get": operation }),
            )
        })
        .collect();
    let mut description = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "kfresh",
            "version": env!("CARGO_PKG_VERSION"),
            "description": DESCRIPTION,
            "license": { "name": env!("CARGO_PKG_LICENSE") },
        },
        "paths": paths,
        "components": { "schemas": BTreeMap::from_iter(components) },
    });
    adapt_to_responses(&mut description);
    description
}

fn describe_operation(route: &Route, components: &mut Components) -> Value {
    let describe_response = |description: &str, schema: &RefOr<Schema>| {
        let content = json!({ "application/json": { "schema": schema } });
        json!({ "description": description, "content": content })
    };
    let error = register_schema::<ErrorResponse>(components);
    json!({
        "summary": route.summary,
        "parameters": describe_parameters(route),
        "responses": {
            "200": describe_response("The document", &(route.build_schema)(components)),
            "400": describe_response("A parameter is invalid, or does not apply", &error),
            "404": describe_response("The cluster or the item does not exist", &error),
            "503": describe_response("The item is unknown, and the cluster unreachable", &error),
        },
    })
}

fn describe_parameters(route: &Route) -> Vec<Value> {
    let in_path = route.path.split(['{', '}']).nth(1).map(
        |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }),
    );
    let all_parameters = Query::into_params(|| None);
    let in_query = route.list_parameters().into_iter().map(|name| {
        let parameter = all_parameters.iter().find(|other| other.name == name);
        let mut parameter = json!(parameter.expect("a route's parameter is a field of Query"));
        parameter["required"] = json!(route.required_parameter == Some(name));
        if name == "sort" {
            parameter["schema"] = json!({ "type": "string", "enum": route.sort_orders });
        }
        parameter
    });
    in_path.into_iter().chain(in_query).collect()
}

/// The derived schemas describe deserialization, where an `Option` may be absent. This marks the
/// fields of every object as required, and rewrites `None` in descriptions as `null`.
fn adapt_to_responses(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            if let Some(Value::Object(properties)) = fields.get("properties") {
                let names = properties.keys().filter(|name| *name != OPTIONAL_FIELD);
                let required = Value::from_iter(names.cloned());
                fields.insert("required".into(), required);
            }
            if let Some(Value::String(text)) = fields.get_mut("description") {
                *text = (text.replace('\n', " ").replace("`None`", "`null`"))
                    .replace("`Some`", "Not `null`");
            }
            fields.values_mut().for_each(adapt_to_responses);
        }
        Value::Array(items) => items.iter_mut().for_each(adapt_to_responses),
        _ => {}
    }
}
