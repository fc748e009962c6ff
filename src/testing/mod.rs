//! A world for a game's own tests.

mod cluster;
mod players;
mod upheavals;

use std::{
    marker::PhantomData,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    time::Duration,
};

use futures::StreamExt;
use marchland_node::game::{EntityCx, Error, Game, GlobalCx, PlaceCx, Result, Rules, Spawn, Visit, error_of};
use marchland_proto::v1::{
    self, event_service_server::EventService, send_message_request::To, world_service_server::WorldService,
};
use marchland_shared::{
    model::{
        Addressee, ChunkPos, EntityId, Location, Reason, Recipient, Refusal, Section, SectionSize, Thing,
        WorldName,
    },
    public,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tonic::{Request, Response, Status};
use tonic_types::StatusExt;

use self::cluster::Cluster;

const TICK: Duration = Duration::from_millis(50);
/// How many ticks to wait for a region. This is longer than a failover.
const PATIENCE: u32 = 400;

/// A world that runs inside a test: in one thread, on a simulated clock, and the same for the same seed.
///
/// It is a real cluster of one coordinator and two nodes, so a game behaves here as it does anywhere.
/// Time passes in [`tick`](Self::tick), and otherwise only while a call has to wait for something.
/// Its methods panic where a test could not go on.
pub struct TestWorld<G> {
    cluster: Cluster,
    rules: Arc<Rules>,
    failures: Arc<Mutex<Vec<String>>>,
    /// The tickets that [`merge`](Self::merge) has placed.
    bridges: Vec<String>,
    players: players::Players,
    game: PhantomData<G>,
}

impl<G: Game> TestWorld<G> {
    /// An empty world, whose [`Game::start`] has run.
    pub fn new(game: G, seed: u64) -> Self {
        Self::open(game, Cluster::new(seed), Vec::new()).unwrap_or_else(|error| panic!("{error}"))
    }

    fn open(game: G, cluster: Cluster, bridges: Vec<String>) -> Result<Self> {
        let failures = Arc::<Mutex<Vec<_>>>::default();
        let (rules, heard) =
            (Rules::new(game).map_err(|error| Error::refuse(error.to_string()))?, failures.clone());
        let rules = Arc::new(rules.reporting_to(move |failure| heard.lock().push(failure)));
        let mut world =
            Self { cluster, rules, failures, bridges, players: Default::default(), game: PhantomData };
        world.start_nodes().map(|()| world)
    }

    fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.cluster.executor.run(work).unwrap_or_else(|stuck| panic!("the world is stuck: {stuck}"))
    }

    fn call<T>(&self, call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T> {
        self.wait(call).map(Response::into_inner).map_err(|status| {
            let reason = status.get_details_error_info().and_then(|info| Reason::named(&info.reason));
            error_of(Refusal { reason: reason.unwrap_or(Reason::Refused), message: status.message().into() })
        })
    }

    /// Lets this many ticks pass.
    pub fn tick(&mut self, ticks: u32) {
        self.wait(self.cluster.env.sleep(TICK * ticks));
    }

    /// Takes the errors that hooks have returned to nobody, and a line for each panic.
    pub fn failures(&mut self) -> Vec<String> {
        std::mem::take(&mut self.failures.lock())
    }

    /// Creates an entity. Give it a [load radius](Spawn::load_radius) to have it tick.
    pub fn spawn(&mut self, spawn: Spawn) -> Result<EntityId> {
        let record = self.rules.create(EntityId::from_bytes([0; 16]), spawn.clone());
        self.at(record.map_err(error_of)?.location, |here| here.spawn(spawn))
    }

    /// Sends a message as the API does, and returns the handler's reply or its refusal. No reply reads as `()`.
    pub fn send<R: DeserializeOwned>(&mut self, to: impl Into<Recipient>, message: G::Message) -> Result<R> {
        let unreadable = |error: serde_json::Error| Error::refuse(error.to_string());
        let to = Some(match to.into().into() {
            Addressee::Entity(id) => To::EntityId(id.to_string()),
            Addressee::Location(at) => To::Location(public::location(&at)),
            Addressee::Global => To::Global(true),
            Addressee::Thing(thing) => To::Thing(public::thing(&thing)),
        });
        let request = v1::SendMessageRequest {
            to,
            json: serde_json::to_string(&message).map_err(unreadable)?,
            ..Default::default()
        };
        let reply = self.call(self.cluster.api.send_message(Request::new(request)))?.reply_json;
        serde_json::from_str(if reply.is_empty() { "null" } else { &reply }).map_err(unreadable)
    }

    /// Every entity of a class, live or not.
    pub fn entities(&mut self, class: &str) -> Vec<EntityId> {
        self.commit();
        let (mut request, mut ids) =
            (v1::ListEntitiesRequest { class_name: class.into(), ..Default::default() }, Vec::new());
        loop {
            let page = self
                .call(self.cluster.api.list_entities(Request::new(request.clone())))
                .unwrap_or_else(|error| panic!("{error}"));
            ids.extend(page.entities.iter().flat_map(|entity| entity.id.parse::<EntityId>()));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return ids;
            }
        }
    }

    /// The worlds of all the [instances](crate::Cx::create_instance) that have yet to be deleted.
    pub fn instances(&mut self) -> Vec<String> {
        self.commit();
        let (mut request, mut worlds) = (v1::ListInstancesRequest::default(), Vec::new());
        loop {
            let page = self.call(self.cluster.api.list_instances(Request::new(request.clone())));
            let page = page.unwrap_or_else(|error| panic!("{error}"));
            worlds.extend(page.instances.into_iter().map(|instance| instance.world));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return worlds;
            }
        }
    }

    /// The values of all the events of a kind that the world has [emitted](crate::Cx::emit), as a backend gets them.
    pub fn events<T: DeserializeOwned>(&mut self, kind: &str) -> Vec<T> {
        self.commit();
        let request = Request::new(v1::WatchEventsRequest { start: None, kinds: vec![kind.into()] });
        let mut responses =
            self.call(self.cluster.api.watch_events(request)).unwrap_or_else(|error| panic!("{error}"));
        let mut values = Vec::new();
        while let Some(response) = self.wait(responses.next()) {
            let response = response.unwrap_or_else(|status| panic!("{}", status.message()));
            values.extend(response.events.iter().map(|event| {
                serde_json::from_str(&event.json)
                    .unwrap_or_else(|error| panic!("{} is of another type: {error}", event.json))
            }));
            if response.caught_up {
                break;
            }
        }
        values
    }

    /// Runs a closure as if it were one of an entity's hooks, to read it or to act as it.
    pub fn with<T: Send + 'static>(
        &mut self,
        id: EntityId,
        run: impl FnOnce(&mut EntityCx<G>) -> T + Send + 'static,
    ) -> T {
        self.commit();
        let locate = |world: &Self| {
            let found = world.call(
                world.cluster.api.get_entity(Request::new(v1::GetEntityRequest { id: id.to_string() })),
            );
            let at = found
                .unwrap_or_else(|error| panic!("{error}"))
                .entity
                .and_then(|entity| entity.location)
                .unwrap_or_default();
            Some(Location::new(&at.world, at.x, at.y, at.z))
        };
        let errand = Errand::new(run);
        self.visit(&errand, locate, |errand| {
            Visit::entity(id, move |cx: &mut EntityCx<G>| errand.run(|run| run(cx)))
        })
    }

    /// Runs a closure as if it were one of a thing's hooks. A thing that does not exist is made, and kept if the
    /// closure changes it.
    pub fn thing<T: Send + 'static>(
        &mut self,
        thing: Thing,
        run: impl FnOnce(&mut EntityCx<G>) -> T + Send + 'static,
    ) -> T {
        self.rules.check_thing(&thing).unwrap_or_else(|refusal| panic!("{refusal}"));
        self.visit(
            &Errand::new(run),
            |_| Some(thing.location()),
            |errand| Visit::thing(thing, move |cx: &mut EntityCx<G>| errand.run(|run| run(cx))),
        )
    }

    /// Runs a closure as if it were a hook at a location, with everything within reach loaded.
    pub fn at<T: Send + 'static>(
        &mut self,
        at: Location,
        run: impl FnOnce(&mut PlaceCx<G>) -> T + Send + 'static,
    ) -> T {
        self.visit(
            &Errand::new(run),
            |_| Some(at),
            |errand| Visit::place(at, move |cx: &mut PlaceCx<G>| errand.run(|run| run(cx))),
        )
    }

    /// Runs a closure as if it were a hook of the global region.
    pub fn global<T: Send + 'static>(
        &mut self,
        run: impl FnOnce(&mut GlobalCx<G>) -> T + Send + 'static,
    ) -> T {
        self.visit(
            &Errand::new(run),
            |_| None,
            |errand| Visit::global(move |cx: &mut GlobalCx<G>| errand.run(|run| run(cx))),
        )
    }

    fn visit<F, T>(
        &mut self,
        errand: &Arc<Errand<F, T>>,
        locate: impl Fn(&Self) -> Option<Location>,
        visit: impl Fn(Arc<Errand<F, T>>) -> Visit,
    ) -> T {
        for attempt in 0..PATIENCE {
            let at = locate(self);
            if let Some(at) = at.filter(|at| !WorldName::of(at).is_placeless() && self.region(*at).is_none())
            {
                self.load(at, 1);
            }
            let section = at.map_or(Section::GLOBAL, |at| SectionSize::default().of_location(&at));
            for (_, node) in &self.cluster.nodes {
                self.wait(node.visit(section, visit(errand.clone())));
            }
            if let Some(result) = errand.result.lock().take() {
                return result.unwrap_or_else(|panic| resume_unwind(panic));
            }
            self.tick(attempt.min(1));
        }
        panic!("its region does not run: {:?}", self.failures());
    }

    /// Loads a chunk without waking it, and returns the ticket's id.
    fn load(&self, at: Location, ttl_ticks: u64) -> String {
        let ChunkPos { x, z } = ChunkPos::of(at.position());
        let (corner, level) = (Some(v1::ChunkPos { x, z }), v1::TicketLevel::Loaded.into());
        let request = v1::CreateTicketRequest {
            world: at.world().into(),
            min: corner,
            max: corner,
            ttl_ticks,
            level,
            ..Default::default()
        };
        let created = self.call(self.cluster.api.create_ticket(Request::new(request)));
        created.unwrap_or_else(|error| panic!("{error}")).ticket.unwrap_or_default().id
    }
}

/// A test's closure, which may be offered to several regions before the right one runs it.
struct Errand<F, T> {
    closure: Mutex<Option<F>>,
    result: Mutex<Option<std::thread::Result<T>>>,
}

impl<F, T> Errand<F, T> {
    fn new(closure: F) -> Arc<Self> {
        Arc::new(Self { closure: Mutex::new(Some(closure)), result: Mutex::new(None) })
    }

    /// A failed assertion is for the test to see, and not for the region to recover from.
    fn run(&self, call: impl FnOnce(F) -> T) {
        if let Some(closure) = self.closure.lock().take() {
            *self.result.lock() = Some(catch_unwind(AssertUnwindSafe(|| call(closure))));
        }
    }
}
