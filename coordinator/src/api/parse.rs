//! From a caller's messages to the model. Nothing is trusted until it has passed through here.

use std::{collections::BTreeMap, str::FromStr};

use marchland_proto::v1;
use marchland_shared::{
    env::Env,
    model::{
        Addition, Amount, Attributes, ChunkPos, Fingerprint, Location, Manifest, Reason, Refusal, Request,
        RequestId, Value, World, WorldName, digest, limits, ordered_uuid,
    },
};

const PAGE_ITEMS: usize = 1000;

pub fn required<T>(field: &str, value: Option<T>) -> Result<T, Refusal> {
    value.ok_or_else(|| Reason::Malformed.because(format!("{field} is required")))
}

pub fn uuid<T: FromStr>(field: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|_| Reason::Malformed.because(format!("{field} {text:?} is not a UUID")))
}

pub fn optional_uuid<T: FromStr>(field: &str, text: &str) -> Result<Option<T>, Refusal> {
    (!text.is_empty()).then(|| uuid(field, text)).transpose()
}

pub fn short<'a>(field: &str, text: &'a str) -> Result<&'a str, Refusal> {
    match text.len() {
        ..=limits::ID_BYTES => Ok(text),
        length => Err(Reason::OverLimit
            .because(format!("{field} is {length} bytes, and the limit is {}", limits::ID_BYTES))),
    }
}

/// Identifies a write. `call` names its method, so that equal bytes for two methods differ.
pub fn request(env: &Env, id: &str, call: &str, message: &impl prost::Message) -> Result<Request, Refusal> {
    let id = if short("request_id", id)?.is_empty() {
        ordered_uuid(env.wall_clock(), env.random())
    } else {
        digest(id.as_bytes())
    };
    let fingerprint = digest(&[call.as_bytes(), &message.encode_to_vec()].concat());
    Ok(Request { id: RequestId::from_bytes(id), fingerprint: Fingerprint::from_bytes(fingerprint) })
}

pub fn world(manifest: &Manifest, name: &str) -> Result<World, Refusal> {
    manifest.world(if name.is_empty() { manifest.default_world.as_str() } else { name })
}

/// `None` means all worlds.
pub fn world_filter(manifest: &Manifest, name: &str) -> Result<Option<WorldName>, Refusal> {
    (!name.is_empty()).then(|| Ok(manifest.world(name)?.name)).transpose()
}

pub fn location(manifest: &Manifest, at: &v1::Location) -> Result<Location, Refusal> {
    let location = world(manifest, &at.world)?.name.at([at.x, at.y, at.z].into());
    manifest.check_location(&location)?;
    Ok(location)
}

pub fn chunk(field: &str, chunk: Option<v1::ChunkPos>) -> Result<ChunkPos, Refusal> {
    required(field, chunk).map(|chunk| ChunkPos { x: chunk.x, z: chunk.z })
}

pub fn attributes(map: BTreeMap<String, v1::Value>) -> Result<Attributes, Refusal> {
    map.into_iter().map(|(key, inner)| value(&key, inner).map(|inner| (key, inner))).collect()
}

fn value(name: &str, given: v1::Value) -> Result<Value, Refusal> {
    use v1::value::Kind;
    Ok(
        match given
            .kind
            .ok_or_else(|| Reason::WrongType.because(format!("a value in {name:?} has no type set")))?
        {
            Kind::BoolValue(it) => it.into(),
            Kind::IntValue(it) => it.into(),
            Kind::FloatValue(it) => it.into(),
            Kind::TextValue(it) => it.into(),
            Kind::BytesValue(it) => it.into(),
            Kind::ListValue(list) => {
                Value::List(list.values.into_iter().map(|it| value(name, it)).collect::<Result<_, _>>()?)
            }
            Kind::MapValue(map) => attributes(map.entries)?.into(),
        },
    )
}

pub fn additions(given: Vec<v1::Addition>) -> Result<Vec<Addition>, Refusal> {
    if given.len() > limits::ADDITIONS {
        let why = format!("there are {} additions, and the limit is {}", given.len(), limits::ADDITIONS);
        return Err(Reason::OverLimit.because(why));
    }
    given.into_iter().map(addition).collect()
}

fn addition(given: v1::Addition) -> Result<Addition, Refusal> {
    let v1::Addition { attribute, keys, amount, floor } = given;
    let number = |given| match value(&attribute, given)? {
        Value::Float(number) if !number.is_finite() => Err(Reason::NotFinite
            .because(format!("an addition to {attribute:?} holds {number}, which is not finite"))),
        other => Ok(other),
    };
    let amount = match (number(required("amount", amount)?)?, floor.map(number).transpose()?) {
        (Value::Int(by), None) => Amount::Int(by, None),
        (Value::Int(by), Some(Value::Int(floor))) => Amount::Int(by, Some(floor)),
        (Value::Float(by), None) => Amount::Float(by, None),
        (Value::Float(by), Some(Value::Float(floor))) => Amount::Float(by, Some(floor)),
        _ => {
            let why = format!("the amount for {attribute:?} must be an int or a float, and a floor the same");
            return Err(Reason::WrongType.because(why));
        }
    };
    Ok(Addition { attribute, keys, amount })
}

pub fn page_size(size: i32) -> Result<usize, Refusal> {
    match usize::try_from(size) {
        Ok(0) => Ok(PAGE_ITEMS),
        Ok(size) => Ok(size.min(PAGE_ITEMS)),
        Err(_) => Err(Reason::Malformed.because(format!("page_size is {size}, and cannot be negative"))),
    }
}

/// A page token is the list's name and the last id of the page before.
pub fn page_token<T: FromStr>(list: &str, token: &str) -> Result<Option<T>, Refusal> {
    let after = || token.strip_prefix(list)?.strip_prefix(':')?.parse().ok();
    let foreign = || Reason::Malformed.because(format!("page_token {token:?} is not from a list of {list}"));
    (!token.is_empty()).then(|| after().ok_or_else(foreign)).transpose()
}
