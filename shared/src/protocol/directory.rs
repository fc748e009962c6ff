//! What the directory's log holds, and how nodes follow it.

use std::time::Duration;

use minicbor::{Decode, Encode};

use super::{Call, Method};
use crate::{
    atlas::{Cluster, Published},
    mirror::Update,
    model::{
        Address, BootId, ClusterVersion, DirectoryIndex, Epoch, Manifest, MoveId, NodeId, Refusal, RegionId,
        Request, RequestId, Section, SectionPos, Token, WorldName,
    },
    wire::Shared,
};

/// How long a node may be silent before its regions go elsewhere, unless `--lease` says otherwise.
pub const LEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Command {
    /// Creates the cluster. The first one counts.
    #[n(0)]
    Found(#[n(0)] Cluster, #[n(1)] Option<ClusterVersion>),
    #[n(1)]
    Register(#[n(0)] Box<Registration>),
    #[n(2)]
    Renew(#[n(0)] NodeId),
    #[n(3)]
    Drain(#[n(0)] NodeId),
    /// Gives up the lease. The node has committed everything.
    #[n(4)]
    Leave(#[n(0)] NodeId),
    #[n(5)]
    Activate {
        #[n(0)]
        world: WorldName,
        #[n(1)]
        sections: Vec<SectionPos>,
    },
    #[n(6)]
    Deactivate {
        #[n(0)]
        node: NodeId,
        #[n(1)]
        world: WorldName,
        #[n(2)]
        sections: Vec<SectionPos>,
    },
    /// The owner has committed these sections and stopped using them.
    #[n(7)]
    Release(#[n(0)] Vec<(Section, Token)>),
    /// The owner has lost what it loaded under these tokens, and needs new ones to load again.
    #[n(8)]
    Regrant {
        #[n(0)]
        sections: Vec<(Section, Token)>,
        #[n(1)]
        crashed: bool,
    },
    /// The source of a move has committed everything that the region held at this epoch.
    #[n(9)]
    Yield {
        #[n(0)]
        region: RegionId,
        #[n(1)]
        id: MoveId,
        #[n(2)]
        epoch: Epoch,
    },
    #[n(10)]
    Order(#[n(0)] Request, #[n(1)] Order),
    #[n(11)]
    Timeout(#[n(0)] Timer),
    /// The game of a world that is being restored.
    #[n(12)]
    RestoreManifest(#[n(0)] Shared<Manifest>),
    #[n(13)]
    Publish(#[n(0)] Published),
    /// Proposed only once every process has said that it can read this.
    #[n(14)]
    Finalize(#[n(0)] Finalize),
    /// Removes an instance's regions with no commit, since the store has closed it. Needs cluster version 2.
    #[n(15)]
    DropInstance(#[n(0)] WorldName),
    /// Needs cluster version 2.
    #[n(16)]
    SetLease(#[n(0)] Duration),
    /// A backup was saved, this many milliseconds after 1970. Needs cluster version 2.
    #[n(17)]
    BackedUp(#[n(0)] u64),
}

/// Ends the way back to earlier versions, of Marchland and of the game.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Finalize {
    #[n(0)]
    pub version: ClusterVersion,
    #[n(1)]
    pub game: Option<u32>,
    /// The nodes that were found to run both versions. The command is void if another node has joined since.
    #[n(2)]
    pub nodes: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Registration {
    #[n(0)]
    pub boot: BootId,
    #[n(1)]
    pub name: String,
    #[n(2)]
    pub address: Address,
    #[n(3)]
    pub manifest: Manifest,
    #[n(4)]
    pub play: Option<Address>,
    #[n(5)]
    pub speaks: Option<ClusterVersion>,
}

/// What an operator or the rebalancer tells the directory to do.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Order {
    #[n(0)]
    Drain(#[n(0)] String),
    #[n(1)]
    Cordon(#[n(0)] String),
    #[n(2)]
    Uncordon(#[n(0)] String),
    #[n(3)]
    Move(#[n(0)] RegionId, #[n(1)] String),
    #[n(4)]
    Retry(#[n(0)] RegionId),
    /// Takes a node off the list of those that are lost. Needs cluster version 2.
    #[n(5)]
    Forget(#[n(0)] String),
}

/// Something that the directory waits for. The leader proposes it when its time is up, and it is
/// void if what it names has changed meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Timer {
    #[n(0)]
    Lease {
        #[n(0)]
        node: NodeId,
        #[n(1)]
        renewal: DirectoryIndex,
    },
    #[n(1)]
    Move {
        #[n(0)]
        region: RegionId,
        #[n(1)]
        id: MoveId,
    },
    #[n(2)]
    Recalculate(#[n(0)] RegionId),
    #[n(3)]
    Forget(#[n(0)] RequestId),
    #[n(4)]
    Pardon {
        #[n(0)]
        region: RegionId,
        #[n(1)]
        crashes: u32,
    },
    /// One more second without a renewal. The log counts these, for when no coordinator lasts a whole lease.
    #[n(5)]
    Silence {
        #[n(0)]
        node: NodeId,
        #[n(1)]
        renewal: DirectoryIndex,
        #[n(2)]
        seconds: u64,
    },
    /// A node has been listed as lost for long enough. From cluster version 2.
    #[n(6)]
    Lost(#[n(0)] NodeId),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Reply {
    #[n(0)]
    Done,
    /// With the length of a lease, if that has been set.
    #[n(1)]
    Registered(#[n(0)] NodeId, #[n(1)] Cluster, #[n(2)] Option<Duration>),
    /// A node at this address holds a lease under the name.
    #[n(2)]
    NameTaken(#[n(0)] Address, #[n(1)] Option<Duration>),
    /// The lease has ended, for good. To a timeout: this entry has ended it.
    #[n(3)]
    Expired,
    /// The order is under way, or has to wait. Ask again.
    #[n(4)]
    Pending,
    #[n(5)]
    Refused(#[n(0)] Refusal),
    /// A renewal is done, in a cluster whose lease has been set to this.
    #[n(6)]
    Renewed(#[n(0)] Duration),
}

impl Call for Command {
    const METHOD: Method = Method::Directory;
    type Reply = Reply;
}

/// Asks for what has changed after an index. With nothing to tell, the reply takes [`FOLLOW_WAIT`].
#[derive(Clone, Debug, Encode, Decode)]
pub struct Follow(#[n(0)] pub DirectoryIndex);

pub const FOLLOW_WAIT: Duration = Duration::from_secs(1);

impl Call for Follow {
    const METHOD: Method = Method::Follow;
    type Reply = Update;
}

/// A call that a node keeps open at each coordinator, which answers after [`TETHER_WAIT`]. When the node's process
/// ends, its connections close, and the call with them.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Tether(#[n(0)] pub NodeId);

pub const TETHER_WAIT: Duration = Duration::from_secs(10);

impl Call for Tether {
    const METHOD: Method = Method::Tether;
    type Reply = ();
}
