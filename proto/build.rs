//! Compiles the `.proto` files with protox, so that no `protoc` is needed.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=marchland");
    // First, since this leaves an empty module for the package that it imports.
    let play = protox::compile(["marchland/play/v1/play.proto"], ["."])?;
    pbjson_build::Builder::new()
        .register_descriptors(&play.encode_to_vec())?
        .extern_path(".marchland.v1", "crate::v1")
        .btree_map(["."])
        .emit_fields()
        .preserve_proto_field_names()
        .ignore_unknown_fields()
        .build(&[".marchland.play.v1"])?;
    tonic_prost_build::configure()
        .btree_map(".")
        .extern_path(".marchland.v1", "crate::v1")
        .build_server(false)
        .compile_fds(play)?;

    let files = ["ownership", "world", "cluster", "backup", "letters", "events", "players"]
        .map(|name| format!("marchland/v1/{name}.proto"));
    let public = protox::compile(files, ["."])?;
    let descriptors = public.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("marchland.v1.bin"), &descriptors)?;

    tonic_prost_build::configure().btree_map(".").codec_path("crate::codec::Codec").compile_fds(public)?;
    pbjson_build::Builder::new()
        .register_descriptors(&descriptors)?
        .btree_map(["."])
        .emit_fields()
        .preserve_proto_field_names()
        .build(&[".marchland.v1"])?;

    let peer = protox::compile(["marchland/peer/v1/peer.proto"], ["."])?;
    tonic_prost_build::configure().bytes(".").compile_fds(peer)?;
    Ok(())
}
