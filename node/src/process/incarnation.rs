//! Everything that a node does under one lease. When the lease ends, all of it is dropped.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use marchland_shared::{
    atlas::{Cluster, Region},
    env::Env,
    model::{DirectoryIndex, Mailbox, NodeId, Section, Token, World},
    protocol::store::Rejection,
    router::Proposer,
    wire::Shared,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::{
    handoff_driver::HandoffDriver,
    move_copies::{MoveCopies, PREPARE_LIMIT},
    services::{Directory, Process},
    store_client::{NotLoaded, StoreClient},
    tethers::Tethers,
};
use crate::{
    actor::{Actor, Effect, Event, JobRun, Loss, Report, TICK_GRID, TickPosition, VersionRules},
    runner::{ActorId, Effects, Runners},
    supervisor::{Action, Supervisor},
    workers::Generator,
};

pub struct Incarnation {
    pub id: NodeId,
    pub env: Env,
    pub process: Arc<Process>,
    pub runners: Arc<Runners>,
    pub store: Arc<StoreClient>,
    pub handoff_driver: HandoffDriver,
    pub supervisor: Mutex<Supervisor>,
    /// The supervisor has converged again, so routes may have changed.
    pub converged: watch::Sender<()>,
    /// The supervisor has news that the atlas does not show.
    supervisor_woken: Notify,
    pub generator: Arc<Generator>,
    pub move_copies: MoveCopies,

    /// Cancelled when a coordinator has asked it to stand down.
    pub standing_down: CancellationToken,
    cluster: Cluster,
    began: Instant,
}

impl Incarnation {
    /// Runs until the scope of `env` ends.
    pub fn start(
        env: Env,
        process: Arc<Process>,
        id: NodeId,
        cluster: Cluster,
        leased_until: Instant,
    ) -> Arc<Self> {
        let ((effects_in, effects), (commits_in, commits)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let runners = Runners::start(
            &env,
            process.runners,
            leased_until,
            Effects { commits: commits_in, others: effects_in },
            process.metrics.clone(),
            process.context.clone(),
        );
        let store = Arc::new(StoreClient::new(process.coordinators.clone(), process.metrics.clone()));
        let (rules, size) = (process.rules.clone(), cluster.section_size);
        let generator = Generator::start(&env, process.runners, rules.clone(), runners.clone());
        let tethers = Tethers::start(&env, process.peers.clone(), process.coordinators.clone(), id);
        let this = Arc::new(Self {
            move_copies: MoveCopies::new(env.clone(), rules, store.clone(), generator.clone(), size),
            id,
            runners: runners.clone(),
            store,
            handoff_driver: HandoffDriver::new(env.clone(), Arc::new(process.router(env.clone())), tethers),
            supervisor: Mutex::new(Supervisor::new(id)),
            converged: watch::Sender::default(),
            supervisor_woken: Notify::new(),
            generator,

            env: env.clone(),
            process,
            cluster,
            began: env.now(),
            standing_down: CancellationToken::new(),
        });
        let done = move |actor, receipt| runners.post(actor, Event::Committed(receipt));
        env.spawn_urgent(this.store.clone().commit_all(env.clone(), commits, done));
        env.spawn(this.clone().carry_out_effects(effects));
        env.spawn(this.clone().supervise());
        this
    }

    pub fn tell_supervisor(&self, tell: impl FnOnce(&mut Supervisor)) {
        tell(&mut self.supervisor.lock());
        self.supervisor_woken.notify_one();
    }

    async fn carry_out_effects(self: Arc<Self>, mut effects: mpsc::UnboundedReceiver<(ActorId, Effect)>) {
        while let Some((actor, effect)) = effects.recv().await {
            match effect {
                Effect::Commit(_) => unreachable!("commits have a queue of their own"),
                Effect::Depart(departure) => {
                    self.process.metrics.departed(&departure.handoff);
                    let (this, travellers) = (self.clone(), departure.handoff.entities.clone());
                    let is_aboard =
                        |sender| matches!(sender, Mailbox::Entity(id) if travellers.contains(&id));
                    self.process
                        .broadcaster
                        .after_flush(&self.env, is_aboard, move || this.handoff_driver.deliver(departure));
                }
                Effect::Publish(publications) => self.process.broadcaster.publish(publications),
                Effect::Report(Report::Stopped) => {
                    let this = self.clone();
                    let report =
                        move || this.tell_supervisor(|supervisor| supervisor.report(actor, Report::Stopped));
                    self.process.broadcaster.after_flush(&self.env, |_| true, report);
                }
                Effect::Generate(orders, cancelled) => self.generator.update(actor, orders, cancelled),
                Effect::Run(run, message) => self.env.spawn(self.clone().run_job(actor, run, message)),
                Effect::Report(report) => {
                    if matches!(report, Report::Parked(..) | Report::Lost(_)) {
                        self.generator.cancel_all(actor);
                    }
                    if let Report::Lost(loss) = &report
                        && !matches!(loss, Loss::Rejected(Rejection::Fenced))
                    {
                        self.process.metrics.crashes.inc();
                        self.process.rules.report(|| match loss {
                            Loss::Rejected(_) => format!("a region restarts: {loss}"),
                            Loss::Blamed | Loss::Crashed => "a region panicked or hung".into(),
                        });
                    }
                    self.tell_supervisor(|supervisor| supervisor.report(actor, report));
                }
                Effect::Propose(command) => {
                    let directory = Directory(self.process.coordinators.clone());
                    self.env.spawn(async move { directory.propose(command).await });
                }
            }
        }
    }

    async fn run_job(self: Arc<Self>, actor: ActorId, run: JobRun, message: String) {
        let result = self.process.jobs.run(&self.env, self.process.rules.clone(), message).await;
        self.runners.post(actor, Event::Finished(run, result));
    }

    async fn supervise(self: Arc<Self>) {
        let (mut changes, mut seen) = (self.process.mirror.subscribe(), DirectoryIndex(0));
        loop {
            {
                let atlas = self.process.mirror.read();
                let versions = VersionRules::new(&atlas.roster, self.process.rules.declared.manifest.version);
                self.runners.publish(atlas.published.globals.clone(), versions);
            }
            {
                // Held while acting, so that no call is routed to an actor before its sections are.
                let mut supervisor = self.supervisor.lock();
                let actions = self
                    .process
                    .mirror
                    .read_changes(&mut seen, |atlas, changed| supervisor.converge(atlas, changed));
                actions.into_iter().for_each(|action| self.carry_out_action(action));
            }
            self.converged.send_replace(());
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = self.supervisor_woken.notified() => {}
            }
        }
    }

    fn carry_out_action(self: &Arc<Self>, action: Action) {
        let this = self.clone();
        match action {
            Action::Post(actor, mail) => self.runners.post(actor, mail),
            Action::Start(actor, region, position) => {
                self.runners.add(actor, Box::new(self.actor(region, position)))
            }
            Action::Propose(command) => self.env.spawn(async move {
                this.process.coordinators.call_until_answered(&command, |_| ()).await;
            }),
            Action::Load(sections) => self.env.spawn(this.load(sections)),
            Action::Discard(sections) => self.env.spawn_dedicated("discard", async move {
                // By then the region runs on its target, which may share this machine's cores.
                this.env.sleep(Duration::from_secs(1)).await;
                drop(sections);
            }),
            Action::Prepare(target, call) => self.env.spawn(async move {
                // Whatever becomes of the call, the move goes on. At worst the region then waits for its terrain.
                if this.process.rules.stages > 0 {
                    let _ = this.process.peers.call(&target, &call, PREPARE_LIMIT).await;
                }
                this.tell_supervisor(|supervisor| supervisor.prepared(call.region, call.id));
            }),
        }
    }

    async fn load(self: Arc<Self>, sections: Vec<(Section, Token)>) {
        let Some(world) = sections.first().map(|(first, _)| first.world) else { return };
        let transfers = match self.store.load(&self.process.rules, &sections).await {
            Ok(mut transfers) => {
                self.move_copies.hand_to(world, &mut transfers);
                Some(transfers)
            }
            Err(NotLoaded::Fenced) => None,
            Err(NotLoaded::NoInstance) => {
                return self.tell_supervisor(|supervisor| supervisor.drop_instance(world));
            }
        };
        self.tell_supervisor(|supervisor| supervisor.loaded(sections, transfers));
    }

    fn actor(&self, region: Shared<Region>, position: Option<TickPosition>) -> Actor {
        // During an upgrade, the cluster may know a world that this node's game does not.
        let manifest = self.process.mirror.read().roster.manifest.clone();
        let world = manifest.and_then(|manifest| manifest.world(region.world.as_str()).ok());
        let world =
            world.unwrap_or(World { name: region.world, border: marchland_shared::model::limits::BORDER });
        let beats = (self.env.now() - self.began).div_duration_f64(TICK_GRID).floor();
        let position =
            position.unwrap_or(TickPosition { tick: 0, due: self.began + TICK_GRID.mul_f64(beats) });
        Actor::new(
            self.process.rules.clone(),
            world,
            self.cluster.section_size,
            region,
            position,
            self.env.random(),
            self.process.context.clone(),
        )
    }
}
