//! Everything that a node does under one lease. When the lease ends, all of it is dropped.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use marchland_shared::{
    atlas::{Cluster, Region},
    env::Env,
    mirror::Mirror,
    model::{DirectoryIndex, NodeId, SectionPos, World},
    net::{Coordinators, Peers},
    protocol::{directory::Command, store::Commit},
    router::{Proposer, Router},
    wire::Shared,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc, watch};

use crate::{
    actor::{Actor, BEAT, Effect, Mail, Outside, Pace, Report, Terms},
    courier::Courier,
    game::Rules,
    generation::Generator,
    job_threads::JobThreads,
    line::Switchboard,
    metrics::Metrics,
    runner::{ActorId, Runners},
    store::StoreLink,
    supervisor::{Action, Supervisor},
};

const PROPOSE_LIMIT: Duration = Duration::from_secs(1);

/// What outlasts an incarnation.
pub struct Process {
    pub env: Env,
    pub rules: Arc<Rules>,
    pub peers: Peers,
    pub coordinators: Arc<Coordinators>,
    pub mirror: Arc<Mirror>,
    pub runners: usize,
    pub outside: Arc<Outside>,
    pub jobs: JobThreads,
    pub switchboard: Switchboard,
    pub metrics: Arc<Metrics>,
}

impl Process {
    pub fn router(&self, env: Env) -> Router {
        Router::new(
            env,
            self.peers.clone(),
            self.mirror.clone(),
            Arc::new(Directory(self.coordinators.clone())),
        )
    }
}

pub struct Incarnation {
    pub id: NodeId,
    pub env: Env,
    pub process: Arc<Process>,
    pub runners: Arc<Runners>,
    pub store: Arc<StoreLink>,
    pub courier: Courier,
    pub supervisor: Mutex<Supervisor>,
    /// The supervisor has converged again, so routes may have changed.
    pub converged: watch::Sender<()>,
    /// The supervisor has news that the atlas does not show.
    news: Notify,
    pub generator: Arc<Generator>,

    cluster: Cluster,
    began: Instant,
}

struct Directory(Arc<Coordinators>);

#[async_trait]
impl Proposer for Directory {
    async fn propose(&self, command: Command) {
        let _ = self.0.call(&command, PROPOSE_LIMIT).await;
    }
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
            effects_in,
            process.metrics.clone(),
            process.outside.clone(),
        );
        let this = Arc::new(Self {
            id,
            runners: runners.clone(),
            store: Arc::new(StoreLink::new(process.coordinators.clone(), process.metrics.clone())),
            courier: Courier::new(env.clone(), Arc::new(process.router(env.clone()))),
            supervisor: Mutex::new(Supervisor::new(id)),
            converged: watch::Sender::default(),
            news: Notify::new(),
            generator: Generator::start(&env, process.runners, process.rules.clone(), runners.clone()),

            env: env.clone(),
            process,
            cluster,
            began: env.now(),
        });
        let done = move |actor, receipt| runners.post(actor, Mail::Committed(receipt));
        env.spawn(this.store.clone().commit_all(env.clone(), commits, done));
        env.spawn(this.clone().carry_out(effects, commits_in));
        env.spawn(this.clone().supervise());
        this
    }

    pub fn tell_supervisor(&self, tell: impl FnOnce(&mut Supervisor)) {
        tell(&mut self.supervisor.lock());
        self.news.notify_one();
    }

    async fn carry_out(
        self: Arc<Self>,
        mut effects: mpsc::UnboundedReceiver<(ActorId, Effect)>,
        commits: mpsc::UnboundedSender<(ActorId, Commit)>,
    ) {
        while let Some((actor, effect)) = effects.recv().await {
            match effect {
                Effect::Commit(commit) => drop(commits.send((actor, commit))),
                Effect::Depart(departure) => {
                    self.process.metrics.departed(&departure.handoff);
                    self.courier.deliver(departure);
                }
                Effect::Generate(orders, cancelled) => self.generator.update(actor, orders, cancelled),
                Effect::Run(pos, number, message) => {
                    self.env.spawn(self.clone().run_job(actor, pos, number, message))
                }
                Effect::Report(report) => {
                    if !matches!(report, Report::Released(_)) {
                        self.generator.cancel_all(actor);
                    }
                    if matches!(report, Report::Lost { crashed: true } | Report::Poisoned) {
                        self.process.metrics.crashes.inc();
                        self.process.rules.report(|| "a region panicked or hung".into());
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

    async fn run_job(self: Arc<Self>, actor: ActorId, pos: SectionPos, number: u64, message: String) {
        let result = self.process.jobs.run(&self.env, self.process.rules.clone(), message).await;
        self.runners.post(actor, Mail::Finished(pos, number, result));
    }

    async fn supervise(self: Arc<Self>) {
        let (mut changes, mut seen) = (self.process.mirror.subscribe(), DirectoryIndex(0));
        loop {
            {
                let atlas = self.process.mirror.read();
                let terms = Terms::new(&atlas.roster, self.process.rules.manifest.version);
                self.runners.publish(atlas.published.globals.clone(), terms);
            }
            {
                // Held while acting, so that no job is routed to an actor before its sections are.
                let mut supervisor = self.supervisor.lock();
                let actions = self
                    .process
                    .mirror
                    .read_changes(&mut seen, |atlas, changed| supervisor.converge(atlas, changed));
                actions.into_iter().for_each(|action| self.act(action));
            }
            self.converged.send_replace(());
            tokio::select! {
                biased;
                _ = changes.changed() => {}
                () = self.news.notified() => {}
            }
        }
    }

    fn act(self: &Arc<Self>, action: Action) {
        let this = self.clone();
        match action {
            Action::Post(actor, mail) => self.runners.post(actor, mail),
            Action::Start(actor, region, pace) => self.runners.add(actor, Box::new(self.actor(region, pace))),
            Action::Propose(command) => self.env.spawn(async move {
                this.process.coordinators.insist(&command, || ()).await;
            }),
            Action::Load(sections) => self.env.spawn(async move {
                let parcels = this.store.load(&this.process.rules, &sections).await;
                this.tell_supervisor(|supervisor| supervisor.loaded(sections, parcels));
            }),
        }
    }

    fn actor(&self, region: Shared<Region>, pace: Option<Pace>) -> Actor {
        // During an upgrade, the cluster may know a world that this node's game does not.
        let manifest = self.process.mirror.read().roster.manifest.clone();
        let world = manifest.and_then(|manifest| manifest.world(region.world.as_str()).ok());
        let world =
            world.unwrap_or(World { name: region.world, border: marchland_shared::model::limits::BORDER });
        let beats = (self.env.now() - self.began).div_duration_f64(BEAT).floor();
        let pace = pace.unwrap_or(Pace { tick: 0, due: self.began + BEAT.mul_f64(beats) });
        Actor::new(
            self.process.rules.clone(),
            world,
            self.cluster.section_size,
            region,
            pace,
            self.env.random(),
            self.process.outside.clone(),
        )
    }
}
