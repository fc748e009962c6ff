//! `marchland generate typescript`.

use marchland_node::game::Rules;
use marchland_shared::model::{Attribute, Kind};
use serde_json::Value;

const HEAD: &str = "// Written by the game's `generate typescript` command. Do not edit.

/** For `new Client<Game>(...)`. */
export type Game = { input: Input; notice: Notice; classes: Classes };

export type Value = boolean | number | string | Uint8Array | Value[] | { [key: string]: Value };
";

pub fn typescript(rules: &Rules) -> String {
    let mut text = format!(
        "{HEAD}\n/** The attributes of each class. A private one may be absent. */\nexport type Classes = {{\n"
    );
    for (name, class) in &rules.manifest().classes {
        let shown = class.attributes.iter().filter(|(_, attribute)| !attribute.hidden);
        let fields =
            shown.map(|(name, attribute)| field(name, !attribute.private, &attribute_type(attribute)));
        text += &format!("  {};\n", field(name, true, &object(fields.collect())));
    }
    text += "};\n";
    for (name, describe) in [("Input", rules.client_types.inputs), ("Notice", rules.client_types.notices)] {
        text += &declarations(name, &describe.map_or(Value::Bool(true), |describe| describe()));
    }
    text
}

fn attribute_type(attribute: &Attribute) -> String {
    let name = |kind| match kind {
        Kind::Bool => "boolean",
        Kind::Int | Kind::Float => "number",
        Kind::Text => "string",
        Kind::Bytes => "Uint8Array",
        Kind::List => "Value[]",
        Kind::Map => "Record<string, Value>",
    };
    attribute
        .entries
        .map_or(name(Kind::of(&attribute.default)).into(), |kind| format!("Record<string, {}>", name(kind)))
}

fn field(name: &str, is_required: bool, of_type: &str) -> String {
    let name = if identifier(name) == name { name.into() } else { Value::from(name).to_string() };
    format!("{name}{}: {of_type}", if is_required { "" } else { "?" })
}

fn object(fields: Vec<String>) -> String {
    if fields.is_empty() { "Record<never, never>".into() } else { format!("{{ {} }}", fields.join("; ")) }
}

fn identifier(name: &str) -> String {
    let name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// A JSON schema as the type `root`. Its definitions go in a namespace of that name, since what the game reads and what
/// it writes may differ for one Rust type.
fn declarations(root: &str, schema: &Value) -> String {
    let choices = choices(root, schema);
    let body = if let [only] = &choices[..] {
        format!(" {only}")
    } else {
        choices.iter().map(|it| format!("\n  | {it}")).collect()
    };
    let mut text = format!("\nexport type {root} ={body};\n");
    if let Some(definitions) = schema["$defs"].as_object() {
        text += &format!("\nexport declare namespace {root} {{\n");
        for (name, definition) in definitions {
            text += &format!("  type {} = {};\n", identifier(name), type_of(root, definition));
        }
        text += "}\n";
    }
    text
}

fn type_of(root: &str, schema: &Value) -> String {
    choices(root, schema).join(" | ")
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of a union. A value must fit every keyword of a schema, so those intersect.
fn choices(root: &str, schema: &Value) -> Vec<String> {
    let mut parts: Vec<Vec<String>> = list(&schema["allOf"]).iter().map(|it| choices(root, it)).collect();
    parts.push(match (schema.get("const"), schema["enum"].as_array(), &schema["type"]) {
        (Some(only), ..) => vec![only.to_string()],
        (_, Some(values), _) => values.iter().map(Value::to_string).collect(),
        (.., Value::Array(kinds)) => kinds.iter().map(|kind| plain(root, kind, schema)).collect(),
        (.., kind @ Value::String(_)) => vec![plain(root, kind, schema)],
        _ => Vec::new(),
    });
    parts.extend(schema["$ref"].as_str().map(|path| {
        vec![path.strip_prefix("#/$defs/").map_or(root.into(), |name| format!("{root}.{}", identifier(name)))]
    }));
    parts.extend(
        ["oneOf", "anyOf"].map(|key| list(&schema[key]).iter().flat_map(|it| choices(root, it)).collect()),
    );
    parts.retain(|part| !part.is_empty());
    match parts.len() {
        0 => vec![if *schema == false { "never" } else { "unknown" }.into()],
        1 => parts.remove(0),
        _ => vec![parts.iter().map(|part| format!("({})", part.join(" | "))).collect::<Vec<_>>().join(" & ")],
    }
}

fn plain(root: &str, kind: &Value, schema: &Value) -> String {
    match (kind.as_str().unwrap_or_default(), schema["properties"].as_object()) {
        ("integer", _) => "number".into(),
        ("array", _) => match schema["prefixItems"].as_array() {
            Some(items) => {
                format!("[{}]", items.iter().map(|it| type_of(root, it)).collect::<Vec<_>>().join(", "))
            }
            None => format!("Array<{}>", type_of(root, &schema["items"])),
        },
        ("object", Some(properties)) => {
            let is_required = |name: &str| list(&schema["required"]).iter().any(|it| it == name);
            object(
                properties
                    .iter()
                    .map(|(name, it)| field(name, is_required(name), &type_of(root, it)))
                    .collect(),
            )
        }
        ("object", None) => {
            // A map with numbers as keys has a pattern for them.
            let by_pattern = schema["patternProperties"].as_object().and_then(|it| it.values().next());
            format!(
                "{{ [key: string]: {} }}",
                type_of(root, by_pattern.unwrap_or(&schema["additionalProperties"]))
            )
        }
        (kind, _) => kind.into(),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    #[expect(dead_code, reason = "only the types' shapes are used")]
    fn each_of_serdes_shapes_has_its_type() {
        #[derive(schemars::JsonSchema)]
        struct Spot(i32, Option<f64>);
        #[derive(schemars::JsonSchema)]
        #[serde(tag = "do")]
        enum Act {
            Rest,
            Go {
                #[serde(rename = "to \"where\"")]
                to: Spot,
                by: Option<bool>,
            },
            All {
                acts: Vec<Act>,
                costs: BTreeMap<u8, String>,
            },
        }
        let expected = r#"
export type Input =
  | { do: "Rest" }
  | { by?: boolean | null; do: "Go"; "to \"where\"": Input.Spot }
  | { acts: Array<Input>; costs: { [key: string]: string }; do: "All" };

export declare namespace Input {
  type Spot = [number, number | null];
}
"#;
        assert_eq!(declarations("Input", schemars::schema_for!(Act).as_value()), expected);
    }
}
