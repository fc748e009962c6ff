//! Marchland's gRPC API, generated from the `.proto` files beside this crate.

mod codec;

/// The public API, package `marchland.v1`. With serde, messages take their JSON form.
#[allow(clippy::all, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("marchland.v1");
    include!(concat!(env!("OUT_DIR"), "/marchland.v1.serde.rs"));

    /// The package's descriptors, for reflection.
    pub const FILE_DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("marchland.v1");
}

/// The player protocol, package `marchland.play.v1`. With serde, messages take their JSON form.
#[allow(clippy::all, reason = "generated")]
pub mod play {
    tonic::include_proto!("marchland.play.v1");
    include!(concat!(env!("OUT_DIR"), "/marchland.play.v1.serde.rs"));
}

/// The calls between a cluster's own processes.
#[doc(hidden)]
#[allow(clippy::all, reason = "generated")]
pub mod peer {
    tonic::include_proto!("marchland.peer.v1");
}
