import { Connection } from './connection.js';
import { Inputs } from './inputs.js';
import type { Pending } from './inputs.js';
import { Interpolation } from './interpolation.js';
import { Prediction } from './prediction.js';
import type { Steering } from './prediction.js';
import type { AnyFrame, Response } from './protocol.js';
import { along, vector, ZERO } from './types.js';
import type { Body, GameTypes, Vector } from './types.js';
import { slide } from './walls.js';
import { Replica } from './world.js';
import type { World } from './world.js';

export interface Options<G extends GameTypes = GameTypes> {
  account: string;
  /** Whatever the game asks for: a password, a ticket or nothing. */
  secret?: string;
  /** The character's name, which is the account's by default. It is made if the account has none of that name. */
  character?: string;
  /** Each is `host:port`. In a browser, the default is where the page came from. */
  gateways?: string[];
  /** Whether to use TLS. In a browser, the default is as the page does. */
  secure?: boolean;
  /** From 2 to 32 chunks. */
  viewDistance?: number;
  /** An earlier client's `token`, such as from before a reload. If that stay is over, the client logs in. */
  token?: string;
  /** Without it, the player's character is interpolated like any other. */
  steering?: Steering<G['input']>;
  /** How long to go on looking for a gateway in the middle of a stay: a minute by default. */
  patienceMs?: number;
}

/** `paused`: the character's region does not tick. `unreachable`: every gateway has failed, and the client tries on. */
export type Status = 'joining' | 'playing' | 'paused' | 'reconnecting' | 'unreachable' | 'ended';

export interface Ending {
  /** A close reason without its prefix, such as `LOGGED_OUT` or `KICKED`. Or `REFUSED`, or `CUT_OFF`. */
  reason: string;
  message: string;
  /** How many inputs may not have been applied. */
  unconfirmed: number;
}

export interface Events<G extends GameTypes = GameTypes> {
  status: [Status];
  /** The stay has begun, or has resumed. Send again whatever should last, such as the way that the player walks. */
  joined: [{ gateway: string; resumed: boolean }];
  /** `world` has changed. */
  frame: [];
  /** A crash has rewound the world. Send again whatever should last. */
  reset: [];
  /** The topic is empty unless the notice was published on one. */
  notice: [G['notice'], topic: string];
  /** The game has refused an input. */
  refusal: [message: string];
  whereabouts: [{ region: string; node: string }];
  ended: [Ending];
}

const RESUMABLE = ['REDIRECT', 'UNAVAILABLE', 'TOO_SLOW'];
const LONGEST_PAUSE_MS = 2000;

/** One stay in a game, over as many connections as it takes. It begins to join as it is made. */
export class Client<G extends GameTypes = GameTypes> {
  #options: Options<G>;
  #world = new Replica<G>();
  #inputs = new Inputs();
  #interpolation = new Interpolation();
  #prediction = new Prediction((from, step) => this.#step(from, step));
  #listeners = new Map<keyof Events, Set<(...values: never) => void>>();
  #status: Status = 'joining';
  #connection: Connection | undefined;
  #welcome = { version: 0, gateway: '' };
  #given: string[];
  #learned: string[] = [];
  #address: string;
  #stay = { token: '', beat: '0', bookmark: '' };
  #outage = { failures: 0, since: 0 };
  #retry: ReturnType<typeof setTimeout> | undefined;
  #isLeaving = false;
  #ending: Ending | undefined;

  constructor(options: Options<G>) {
    this.#options = options;
    this.#given = options.gateways ?? (globalThis.location ? [location.host] : []);
    if (!this.#given[0]) throw new TypeError('give at least one of `gateways`, such as 127.0.0.1:7406');
    this.#address = this.#given[0];
    this.#stay.token = options.token ?? '';
    this.#connect();
  }

  get world(): World<G> {
    return this.#world;
  }

  get status(): Status {
    return this.#status;
  }

  /** The version of the protocol that the gateway speaks. */
  get version(): number {
    return this.#welcome.version;
  }

  /** Whoever has it can take the character, until the stay ends. */
  get token(): string {
    return this.#stay.token;
  }

  /** How many inputs wait to be applied. */
  get pending(): number {
    return this.#inputs.count;
  }

  /** Returns a function that ends the listening. */
  on<E extends keyof Events>(event: E, listener: (...values: Events<G>[E]) => void): () => void {
    const listeners = this.#listeners.get(event) ?? new Set();
    this.#listeners.set(event, listeners.add(listener));
    return () => void listeners.delete(listener);
  }

  /**
   * Sends an input, now or after the next resume. It is applied once, and in order. `onApplied` runs if the game is seen to
   * accept it. Returns false, and sends nothing, if too many wait or the stay is ending.
   */
  send(input: G['input'], onApplied?: () => void): boolean {
    const pending = this.#isLeaving || this.#ending ? undefined : this.#inputs.add(input);
    if (!pending) return false;
    pending.onApplied = onApplied;
    const velocity = this.#options.steering?.velocity(input);
    if (velocity) this.#prediction.turn((pending.turn = { time: performance.now(), velocity: vector(velocity) }));
    if (this.#isPlaying()) this.#sendInput(pending);
    return true;
  }

  /** Where to draw an entity: between frames for others, and ahead of them for the player's own if there is `steering`. */
  positionOf(entity: Body, now = performance.now()): Vector {
    const isPredicted = entity.id === this.#world.ownId && this.#options.steering && !entity.vehicleId;
    return isPredicted ? this.#prediction.at(now) : this.#interpolation.at(entity, now);
  }

  /** Ends the stay. The reason is `LOGGED_OUT` only if the server has saved the character. */
  logOut(): Promise<Ending> {
    if (this.#ending) return Promise.resolve(this.#ending);
    const ended = new Promise<Ending>((resolve) => this.on('ended', resolve));
    if (!this.#isPlaying()) this.#end('CUT_OFF', 'The server cannot be reached.');
    else if (!this.#isLeaving) this.#connection?.send({ logout: {} });
    this.#isLeaving = true;
    return ended;
  }

  #isPlaying(): boolean {
    return this.#status === 'playing' || this.#status === 'paused';
  }

  #emit<E extends keyof Events>(event: E, ...values: Events<G>[E]): void {
    for (const listener of [...(this.#listeners.get(event) ?? [])]) listener(...(values as never));
  }

  #become(status: Status): void {
    if (status !== this.#status && !this.#ending) this.#emit('status', (this.#status = status));
  }

  #sendInput({ sequence, json }: Pending): void {
    this.#connection?.send({ input: { sequence, json } });
  }

  #step(from: Vector, step: Vector): Vector {
    const { isSolid, radius = 0.25 } = this.#options.steering ?? {};
    if (!isSolid) return along(from, step);
    return slide(from, step, radius, (x, z) => {
      const tile = this.#world.tileAt(x, z);
      return tile === undefined || isSolid(tile);
    });
  }

  #connect(): void {
    const scheme = (this.#options.secure ?? globalThis.location?.protocol === 'https:') ? 'wss' : 'ws';
    // `?resume` is open to any origin, and so to a page whose own node has left the cluster.
    const url = `${scheme}://${this.#address}/play${this.#stay.token ? '?resume' : ''}`;
    this.#connection = new Connection(url, (message) => this.#hear(message), (why) => this.#lose(why));
  }

  #hear(message: Response): void {
    const { closed, welcome, characters, joined, update, frame, refusal, notice, whereabouts } = message;
    if (closed) return this.#closed(closed);
    if (this.#isPlaying() && this.version >= 3 && !this.#isLeaving) this.#connection?.keepAlive(performance.now());
    if (welcome) this.#introduce(welcome);
    if (characters) {
      const { account, character: name = account, viewDistance } = this.#options;
      this.#connection?.send({ choose: { name, create: true, view_distance: viewDistance } });
    }
    if (joined) this.#joined(joined);
    if (update) this.#show(update, update.elapsed ?? 0, () => this.#world.applyUpdate(update));
    if (frame) this.#show(frame, 1, () => this.#world.applyFrame(frame));
    if (message.reset) {
      this.#world.forgetTerrain();
      this.#world.forgetEntities();
      this.#emit('reset');
    }
    if (refusal && !this.#isPlaying()) return this.#end('REFUSED', refusal.message ?? '');
    if (refusal) {
      this.#inputs.refuse(Number(refusal.sequence));
      this.#emit('refusal', refusal.message ?? '');
    }
    if (notice) this.#emit('notice', JSON.parse(notice.json), notice.topic ?? '');
    if (whereabouts) this.#emit('whereabouts', { region: whereabouts.region_id ?? '', node: whereabouts.node ?? '' });
    if (message.paused) this.#become(message.paused.paused ? 'paused' : 'playing');
    if (message.gateways) this.#learned = message.gateways.addresses ?? [];
  }

  #introduce({ version = 0, gateway = '' }): void {
    this.#welcome = { version, gateway };
    if (version < 3) this.#world.forgetTerrain();
    const { account, secret } = this.#options;
    const resume = this.#stay.token && { ...this.#stay, world: this.#world.name, kept: this.#world.keep() };
    this.#connection?.send(resume ? { resume } : { login: { account, secret } });
  }

  #joined({ entity_id, resume_token, last_input }: NonNullable<Response['joined']>): void {
    const [resumed, last] = [this.#status !== 'joining', Number(last_input ?? 0)];
    this.#stay = { ...this.#stay, token: resume_token, bookmark: '' };
    this.#outage.failures = 0;
    this.#world.ownId = entity_id;
    this.#world.forgetEntities();
    // Before the first join nothing has been sent, so the server's count is of an earlier client's inputs.
    if (resumed) this.#prediction.forget(this.#inputs.acknowledge(last).flatMap(({ turn }) => turn ?? []));
    for (const input of this.#inputs.renumber(last)) this.#sendInput(input);
    this.#become('playing');
    this.#emit('joined', { gateway: this.#welcome.gateway, resumed });
  }

  #show(frame: AnyFrame, ticks: number, apply: () => void): void {
    const [world, now] = [this.#world, performance.now()];
    const { arrivals } = world;
    apply();
    this.#stay.beat = frame.beat ?? '0';
    const applied = this.#inputs.acknowledge(Number(frame.last_input ?? 0));
    if (world.arrivals !== arrivals) this.#interpolation = new Interpolation();
    this.#interpolation.record(world.entities(), ticks, now);
    const velocity = !world.own || world.own.held ? ZERO : world.own.velocity;
    this.#prediction.correct(world.position, velocity, applied.flatMap(({ turn }) => turn ?? []), now);
    if (world.arrivals !== arrivals) this.#prediction.snap();
    for (const { onApplied } of applied) onApplied?.();
    this.#emit('frame');
  }

  #closed({ reason: code = '', message = '', bookmark = '' }): void {
    const reason = code.replace('CLOSE_REASON_', '');
    this.#stay.bookmark = bookmark || this.#stay.bookmark;
    if (RESUMABLE.includes(reason)) return this.#lose(message);
    if (reason !== 'EXPIRED' || this.#status !== 'joining' || !this.#stay.token) return this.#end(reason, message);
    this.#stay.token = '';
    this.#connection?.close();
    this.#connect();
  }

  #lose(why: string): void {
    const now = performance.now();
    if (!this.#outage.failures++) this.#outage.since = now;
    // A given address may be a load balancer's, which no node lists.
    const addresses = [...new Set([...this.#learned, ...this.#given])];
    const { failures, since } = this.#outage;
    const isJoining = this.#status === 'joining';
    if (this.#isLeaving || (isJoining && failures >= addresses.length)) return this.#end('CUT_OFF', why);
    const isHopeless = now - since > (this.#options.patienceMs ?? 60_000);
    if (isHopeless) return this.#end('CUT_OFF', `No server can be reached. ${this.#address}: ${why}`);
    this.#connection?.close();
    this.#address = addresses[(addresses.indexOf(this.#address) + 1) % addresses.length] ?? this.#address;
    // At random, so that a dead node's players do not all come at once.
    this.#retry = setTimeout(() => this.#connect(), Math.min(LONGEST_PAUSE_MS, 50 * 2 ** failures) * Math.random());
    if (!isJoining) this.#become(failures > addresses.length ? 'unreachable' : 'reconnecting');
  }

  #end(reason: string, message: string): void {
    clearTimeout(this.#retry);
    this.#connection?.close();
    this.#ending = { reason, message, unconfirmed: reason === 'LOGGED_OUT' ? 0 : this.pending };
    this.#emit('status', (this.#status = 'ended'));
    this.#emit('ended', this.#ending);
  }
}
