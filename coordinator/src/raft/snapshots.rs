//! Writing, fetching and loading snapshots, in pieces and off the driver's thread.

use std::time::Duration;

use marchland_shared::{
    net::Address,
    protocol::{self, Call, Fault, Method},
    wire,
};
use minicbor::{Decode, Encode, bytes::ByteVec};
use raft::eraftpb::Message;
use tokio::sync::oneshot;

use super::{Cut, Group, Machine, Options, handle::Input, log::Manifest};
use crate::disk::{Disk, DiskError, Kv, Result};

const FETCH_LIMIT: Duration = Duration::from_secs(10);

type Piece = Vec<(ByteVec, ByteVec)>;

#[derive(Encode, Decode)]
pub struct FetchPiece {
    #[n(0)]
    group: i32,
    #[n(1)]
    snapshot: u64,
    #[n(2)]
    number: u32,
}

impl Call for FetchPiece {
    const METHOD: Method = Method::Piece;
    /// The piece, or `None` if a later snapshot has replaced the one that was asked for.
    type Reply = Option<ByteVec>;
}

impl FetchPiece {
    pub fn group(&self) -> protocol::Group {
        self.group.try_into().unwrap_or_default()
    }
}

/// How a job in the background ended.
pub enum Finished {
    Written(Manifest),
    Fetched(Box<Message>, Box<dyn Kv>),
    /// The log and the snapshots hold nothing that was removed up to this index.
    Scrubbed(u64),
    /// The job has left nothing for the driver to act on.
    Nothing,
}

pub fn load(disk: &dyn Disk, manifest: &Manifest) -> Result<Box<dyn Kv>> {
    let mut rows = disk.scratch()?;
    for number in 0..manifest.pieces {
        let missing = || DiskError(format!("piece {number} of snapshot {} is missing", manifest.index));
        insert(&mut *rows, &disk.piece(manifest.index, number)?.ok_or_else(missing)?)?;
    }
    Ok(rows)
}

fn insert(rows: &mut dyn Kv, piece: &[u8]) -> Result<()> {
    let piece: Piece = wire::decode(piece)?;
    rows.write(piece.into_iter().map(|(key, value)| (key[..].into(), Some(value.into()))).collect())
}

pub async fn write<M: Machine>(group: Group<M>, cut: Cut) -> Result<Finished> {
    let mut manifest =
        Manifest { index: cut.index, term: cut.term, members: cut.members.clone(), ..Manifest::default() };
    loop {
        let piece: Piece = match group.next_page(&cut).await {
            Ok(Some(rows)) => rows.into_iter().map(|(key, value)| (key.into(), value.into())).collect(),
            Ok(None) => return Ok(Finished::Written(manifest)),
            Err(_) => return Ok(Finished::Nothing),
        };
        let bytes = wire::encode(&piece);
        group.disk.put_piece(manifest.index, manifest.pieces, &bytes)?;
        manifest.pieces += 1;
        manifest.bytes += bytes.len() as u64;
    }
}

/// Fetches the pieces that a leader's snapshot message names.
pub async fn fetch(options: Options, leader: Address, message: Message) -> Result<Finished> {
    let Ok(manifest) = wire::decode::<Manifest>(&message.get_snapshot().data) else {
        return Ok(Finished::Nothing);
    };
    tracing::info!(group = ?options.group, bytes = manifest.bytes, %leader, "catching up from a snapshot");
    let mut rows = options.disk.scratch()?;
    for number in 0..manifest.pieces {
        let call = FetchPiece { group: options.group.into(), snapshot: manifest.index, number };
        // Giving up is safe, because the leader repeats its offer until this member has a snapshot.
        let Ok((Some(piece), _)) = options.peers.call(&leader, &call, FETCH_LIMIT).await else {
            return Ok(Finished::Nothing);
        };
        options.disk.put_piece(manifest.index, number, &piece)?;
        insert(&mut *rows, &piece)?;
    }
    Ok(Finished::Fetched(Box::new(message), rows))
}

impl<M: Machine> Group<M> {
    pub async fn piece(&self, call: FetchPiece) -> Result<Option<ByteVec>, Fault> {
        let _ = self.inputs.try_send(Input::Fetching);
        let (disk, (reply, answer)) = (self.disk.clone(), oneshot::channel());
        self.env.spawn_dedicated(
            "piece",
            async move { drop(reply.send(disk.piece(call.snapshot, call.number))) },
        );
        match answer.await.map_err(|_| Fault::Busy)? {
            Ok(piece) => Ok(piece.map(ByteVec::from)),
            Err(error) => {
                // This member could not restart from a snapshot that it cannot read, so it halts.
                let task = Box::new(move |_: &mut _| Err(error));
                let _ = self.inputs.send(Input::Run { linearizable: false, task }).await;
                Ok(None)
            }
        }
    }
}
