//! Stands in for the crate `protobuf-build`, as far as raft-proto's build script uses it.
//!
//! The real one runs a `protoc`. It has none for Apple silicon, and panics if `PROTOC` names one that is not 3.x.

use std::{
    env,
    error::Error,
    fs,
    path::{Path, PathBuf},
};

use protobuf::{Message, descriptor::FileDescriptorSet};
use protobuf_codegen::Customize;

const PROTO: &str = "eraftpb.proto";
/// The generator's code reads an unknown value of an enum as the first. Raft needs that to be an error.
const LENIENT_READ: &str = "::protobuf::rt::read_proto3_enum_with_unknown_fields_into";
const STRICT_READ: &str = "
fn read_known_enum<E: ::protobuf::ProtobufEnum>(
    wire_type: ::protobuf::wire_format::WireType,
    input: &mut ::protobuf::CodedInputStream<'_>,
    field: &mut E,
    _: u32,
    _: &mut ::protobuf::UnknownFields,
) -> ::protobuf::ProtobufResult<()> {
    match wire_type {
        ::protobuf::wire_format::WireTypeVarint => input.read_enum().map(|value| *field = value),
        other => Err(::protobuf::rt::unexpected_wire_type(other)),
    }
}
";

#[derive(Default)]
pub struct Builder {
    directory: PathBuf,
}

impl Builder {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn search_dir_for_protos(&mut self, directory: &str) -> &mut Self {
        self.directory = directory.into();
        self
    }

    pub fn includes(&mut self, _: &[String]) -> &mut Self {
        self
    }

    pub fn include_google_protos(&mut self) -> &mut Self {
        self
    }

    pub fn generate(&self) {
        generate(&self.directory.join(PROTO)).expect("raft's messages compile");
    }
}

fn generate(proto: &Path) -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?).join("protos");
    fs::create_dir_all(&out)?;
    // Its one import is for an option of the generator's, which is set below instead.
    let source = fs::read_to_string(proto)?;
    let lines: Vec<_> = source.lines().filter(|line| !line.contains("rustproto")).collect();
    fs::write(out.join(PROTO), lines.join("\n"))?;
    let descriptors = protox::Compiler::new([&out])?.open_file(PROTO)?.encode_file_descriptor_set();
    let descriptors = FileDescriptorSet::parse_from_bytes(&descriptors)?;
    let options = Customize { carllerche_bytes_for_bytes: Some(true), ..Customize::default() };
    for file in protobuf_codegen::r#gen(descriptors.get_file(), &[PROTO.into()], &options) {
        let code = String::from_utf8(file.content)?.replace(LENIENT_READ, "read_known_enum");
        fs::write(out.join(file.name), code + STRICT_READ)?;
    }
    Ok(fs::write(out.join("mod.rs"), "pub mod eraftpb;\n")?)
}
