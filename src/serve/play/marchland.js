// Made from clients/typescript by npm run bundle. Do not edit.

// src/protocol.ts
var VERSION = 3;
var CHUNK = 16;
var TICK_MS = 50;
function bytesOf(text) {
  return Uint8Array.from(text, (byte) => byte.charCodeAt(0));
}
function readValue(value) {
  if (value.int_value !== void 0) return Number(value.int_value);
  if (value.bytes_value !== void 0) return bytesOf(atob(value.bytes_value));
  if (value.list_value) return (value.list_value.values ?? []).map(readValue);
  if (value.map_value) return readValues(value.map_value.entries);
  return value.text_value ?? value.float_value ?? value.bool_value ?? false;
}
function readValues(entries = {}) {
  const values = /* @__PURE__ */ Object.create(null);
  for (const [key, value] of Object.entries(entries)) values[key] = readValue(value);
  return values;
}

// src/connection.ts
var SILENCE_MS = 3e3;
var KEEP_ALIVE_MS = 500;
var Connection = class {
  #socket;
  #lost;
  #timer;
  /** The parts of a large message so far, with a character for each byte. */
  #parts = "";
  #keptAliveAt = -Infinity;
  constructor(url, heard, lost) {
    this.#lost = lost;
    this.#socket = new WebSocket(url);
    this.#socket.onopen = () => this.send({ hello: { version: VERSION } });
    this.#socket.onclose = this.#socket.onerror = () => lost("The server cannot be reached.");
    this.#socket.onmessage = ({ data }) => {
      this.#expectMore();
      heard(this.#whole(JSON.parse(data)));
    };
    this.#expectMore();
  }
  send(request) {
    this.#socket.send(JSON.stringify(request));
  }
  /** Call it for each message. A timer would not do, since a browser slows those of a hidden page. */
  keepAlive(now) {
    if (now - this.#keptAliveAt < KEEP_ALIVE_MS) return;
    this.#keptAliveAt = now;
    this.send({ keep_alive: {} });
  }
  close() {
    clearTimeout(this.#timer);
    this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = this.#socket.onerror = null;
    this.#socket.close();
  }
  #expectMore() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#lost("The server does not answer."), SILENCE_MS);
  }
  /** A part that is not the last counts as an empty message. */
  #whole(message) {
    if (!message.part) return message;
    this.#parts += atob(message.part.data ?? "");
    if (!message.part.last) return {};
    const bytes = bytesOf(this.#parts);
    this.#parts = "";
    return JSON.parse(new TextDecoder().decode(bytes));
  }
};

// src/inputs.ts
var MOST_PENDING = 64;
var MOST_BYTES = 128 << 10;
var INPUT_BYTES = (16 << 10) - 64;
var Inputs = class {
  #pending = [];
  #sequence = 0;
  get count() {
    return this.#pending.length;
  }
  /** Undefined if too many wait. */
  add(input) {
    const json = JSON.stringify(input);
    const bytes = new TextEncoder().encode(JSON.stringify(json)).length;
    if (bytes > INPUT_BYTES) throw new RangeError(`an input takes ${bytes} bytes, and the limit is ${INPUT_BYTES}`);
    const total = this.#pending.reduce((sum, each) => sum + each.bytes, bytes);
    if (this.count >= MOST_PENDING || total > MOST_BYTES) return void 0;
    this.#pending.push({ sequence: ++this.#sequence, json, bytes });
    return this.#pending.at(-1);
  }
  refuse(sequence) {
    delete this.#pending.find((each) => each.sequence === sequence)?.onApplied;
  }
  /** Takes out those up to a number. */
  acknowledge(last) {
    return this.#pending.splice(0, this.#pending.filter(({ sequence }) => sequence <= last).length);
  }
  /** Numbers the rest afresh, since a crash can take the server's count back past inputs that were acknowledged. */
  renumber(last) {
    this.#sequence = last;
    for (const input of this.#pending) input.sequence = ++this.#sequence;
    return this.#pending;
  }
};

// src/types.ts
var ZERO = { x: 0, y: 0, z: 0 };
function vector({ x = 0, y = 0, z = 0 } = {}) {
  return { x, y, z };
}
function along(from, way, times = 1) {
  return { x: from.x + way.x * times, y: from.y + way.y * times, z: from.z + way.z * times };
}
function length({ x, y, z }) {
  return Math.hypot(x, y, z);
}

// src/interpolation.ts
var DELAY_MS = 2 * TICK_MS;
var LONGEST_STEP_MS = 5 * TICK_MS;
var LEAP = 8;
var SAMPLES = 6;
var Interpolation = class {
  #trails = /* @__PURE__ */ new Map();
  #time = -Infinity;
  /** Frames are timed by their `ticks` rather than by when they come, as far as the two agree. */
  record(entities, ticks, now) {
    const due = this.#time + ticks * TICK_MS;
    const time = now - due > DELAY_MS ? now : Math.min(due, now);
    const wasQuiet = time - this.#time > LONGEST_STEP_MS;
    this.#time = time;
    const extended = (entity) => {
      const trail = this.#trails.get(entity.id) ?? [];
      const last = trail.at(-1);
      if (last && length(along(entity, last.at, -1)) > LEAP) trail.length = 0;
      else if (last && wasQuiet) trail.push({ time: time - TICK_MS, at: last.at });
      trail.push({ time, at: vector(entity) });
      return [entity.id, trail.slice(-SAMPLES)];
    };
    this.#trails = new Map(entities.map(extended));
  }
  at(entity, now) {
    const time = now - DELAY_MS;
    const trail = this.#trails.get(entity.id) ?? [];
    const index = trail.findIndex((sample) => sample.time > time);
    const [before, after] = [trail[index - 1], trail[index]];
    if (!before || !after) return vector(after?.at ?? entity);
    return along(before.at, along(after.at, before.at, -1), (time - before.time) / (after.time - before.time));
  }
};

// src/prediction.ts
var HORIZON_MS = 1e3;
var FADE_MS = 100;
var LEAP2 = 4;
var Prediction = class {
  #step;
  #known = { time: 0, at: vector(), velocity: vector() };
  #turns = [];
  #lagMs = 0;
  #error = { time: 0, by: vector() };
  constructor(step) {
    this.#step = step;
  }
  turn(turn) {
    this.#turns.push(turn);
  }
  /** Takes a frame. `applied` are the turns that it is the first to show. */
  correct(at, velocity, applied, now) {
    const shown = this.at(now);
    const last = applied.at(-1);
    if (last) this.#lagMs = Math.min(now - last.time - TICK_MS, HORIZON_MS / 2);
    this.forget(applied);
    const time = Math.min(now - this.#lagMs, this.#turns[0]?.time ?? now);
    this.#known = { time, at: vector(at), velocity: vector(velocity) };
    const by = along(shown, this.#guess(now), -1);
    this.#error = { time: now, by: length(by) > LEAP2 ? ZERO : by };
  }
  forget(turns) {
    this.#turns = this.#turns.filter((turn) => !turns.includes(turn));
  }
  /** For a teleport, which must not be drawn as motion. */
  snap() {
    this.#error.by = ZERO;
  }
  at(now) {
    return along(this.#guess(now), this.#error.by, Math.exp(Math.min(0, this.#error.time - now) / FADE_MS));
  }
  #guess(now) {
    let { time, at, velocity } = this.#known;
    let left = HORIZON_MS;
    for (const turn of [...this.#turns, { time: now, velocity: ZERO }]) {
      const until = Math.max(time, Math.min(turn.time, now));
      const moving = length(velocity) ? Math.min(until - time, left) : 0;
      at = this.#step(at, along(ZERO, velocity, moving / 1e3));
      [time, velocity, left] = [until, turn.velocity, left - moving];
    }
    return at;
  }
};

// src/walls.ts
var GAP = 1 / 1024;
var STRIDE = 0.5;
function slide(from, step, body, isSolid) {
  const parts = Math.ceil(Math.max(Math.abs(step.x), Math.abs(step.z)) / STRIDE);
  const at = { x: from.x, y: from.y + step.y, z: from.z };
  const isStopped = { x: false, z: false };
  for (let part = 1; part <= parts; part++) {
    const goal = along(from, step, part / parts);
    for (const [axis, across] of [["x", "z"], ["z", "x"]]) {
      const to = isStopped[axis] ? at[axis] + step[axis] / parts : goal[axis];
      const side = step[axis] < 0 ? -body : body;
      const entered = Math.floor(to + side);
      let isBlocked = false;
      if (entered !== Math.floor(at[axis] + side)) {
        for (let other = Math.floor(at[across] - body); other <= at[across] + body; other++) {
          isBlocked ||= axis === "x" ? isSolid(entered, other) : isSolid(other, entered);
        }
      }
      isStopped[axis] ||= isBlocked;
      if (!isBlocked) at[axis] = to;
      else if (step[axis] > 0) at[axis] = Math.max(at[axis], entered - body - GAP);
      else at[axis] = Math.min(at[axis], entered + 1 + body + GAP);
    }
  }
  return at;
}

// src/entities.ts
var STEPS = 256;
var Entities = class {
  /** By handle, or in version 2 by id. */
  #all = /* @__PURE__ */ new Map();
  all() {
    return [...this.#all.values()];
  }
  applyUpdate({ elapsed = 0, clear_entities, gone = [], entities = [], motion = [] }) {
    for (const entity of this.#all.values()) {
      if (!entity.held) Object.assign(entity, along(entity, entity.velocity, elapsed * TICK_MS / 1e3));
    }
    if (clear_entities) this.#all.clear();
    for (const handle of gone) this.#all.delete(handle);
    for (const change of entities) this.#change(change.handle ?? 0, change);
    const numbers = motion.values();
    for (const first of numbers) {
      const next = (flag) => first & flag ? (numbers.next().value ?? 0) / STEPS : 0;
      const entity = this.#get(first >> 4);
      entity.x += next(1);
      entity.z += next(1);
      entity.velocity.x += next(2);
      entity.velocity.z += next(2);
      entity.y += next(4);
      entity.velocity.y += next(4);
      entity.facing.yaw += next(8);
      entity.facing.pitch += next(8);
      entity.held = false;
    }
  }
  /** An entity that crosses into another chunk leaves one and is new to the other, in either order. So all that leave go first. */
  applyFrame({ withdrawn = [], chunks = [] }) {
    for (const chunk of withdrawn) this.#forget(chunk, () => true);
    for (const { chunk = {}, clear_entities = false, left = [] } of chunks) {
      if (clear_entities || left.length) this.#forget(chunk, (id) => clear_entities || left.includes(id));
    }
    for (const { id, ...rest } of chunks.flatMap(({ entities = [] }) => entities)) {
      this.#change(id, { vehicle_id: "", ...rest, id: rest.class_name ? id : "", pose: rest });
    }
  }
  #forget({ x = 0, z = 0 }, isMeant) {
    for (const entity of this.all()) {
      const isThere = Math.floor(entity.x / CHUNK) === x && Math.floor(entity.z / CHUNK) === z;
      if (isThere && isMeant(entity.id)) this.#all.delete(entity.id);
    }
  }
  #get(key) {
    const entity = this.#all.get(key);
    if (!entity) throw new Error(`the server changed entity ${key}, which is not in view`);
    return entity;
  }
  #change(key, change) {
    const { id, class_name: className = "", player_name: playerName = "", pose } = change;
    if (id) {
      const still = { ...vector(), velocity: vector(), facing: { yaw: 0, pitch: 0 }, held: false };
      this.#all.set(key, { id, className, playerName, vehicleId: "", attributes: readValues(), ...still });
    }
    const entity = this.#get(key);
    entity.vehicleId = change.vehicle_id ?? entity.vehicleId;
    Object.assign(entity.attributes, readValues(change.attributes), readValues(change.private_attributes));
    for (const { name, entries, removed = [] } of change.maps ?? []) {
      const map = entity.attributes[name] ??= readValues();
      Object.assign(map, readValues(entries));
      for (const key2 of removed) delete map[key2];
    }
    if (!pose) return;
    const facing = { yaw: 0, pitch: 0, ...pose.facing };
    Object.assign(entity, vector(pose), { velocity: vector(pose.velocity), facing, held: pose.held ?? false });
  }
};

// src/terrain.ts
var KEPT_RUNS = 200;
var RUN_LENGTH = 65;
var keyOf = ({ x = 0, z = 0 } = {}) => `${x},${z}`;
var Terrain = class {
  #chunks = /* @__PURE__ */ new Map();
  #edition = 0;
  all() {
    return [...this.#chunks.values()];
  }
  chunk(x, z) {
    return this.#chunks.get(keyOf({ x, z }));
  }
  tileAt(x, z) {
    const chunk = this.chunk(Math.floor(x / CHUNK), Math.floor(z / CHUNK));
    if (!Array.isArray(chunk?.terrain)) return void 0;
    return chunk.terrain[(Math.floor(z) - chunk.z * CHUNK) * CHUNK + Math.floor(x) - chunk.x * CHUNK];
  }
  clear() {
    this.#chunks.clear();
  }
  /** Only frames of version 3 are stamped. */
  apply({ withdrawn = [], chunks = [] }, isStamped) {
    for (const position of withdrawn) this.#chunks.delete(keyOf(position));
    for (const update of chunks) this.#update(isStamped ? { stamp: "0", ...update } : update);
  }
  /** Names the chunks for a resume, and forgets those that cannot be named. */
  keep() {
    const kept = [];
    for (const { x, z, stamp } of [...this.#chunks.values()].sort((a, b) => a.x - b.x || a.z - b.z)) {
      const run = kept.at(-1);
      if (run?.x === x && run.z + run.count === z && run.stamp === stamp && run.count < RUN_LENGTH) run.count++;
      else if (stamp && kept.length < KEPT_RUNS) kept.push({ x, z, count: 1, stamp });
      else this.#chunks.delete(keyOf({ x, z }));
    }
    return kept;
  }
  #update({ chunk: { x = 0, z = 0 } = {}, fresh, terrain_json, tiles = [], stamp }) {
    if (fresh) this.#chunks.set(keyOf({ x, z }), { x, z, terrain: void 0, edition: 0 });
    const chunk = this.#chunks.get(keyOf({ x, z }));
    if (!chunk) throw new Error(`the server updated chunk ${x}, ${z}, which is not in view`);
    if (terrain_json) chunk.terrain = JSON.parse(terrain_json);
    for (const { index = 0, json } of tiles) chunk.terrain[index] = JSON.parse(json);
    if (terrain_json || tiles.length) chunk.edition = ++this.#edition;
    chunk.stamp = stamp;
  }
};

// src/world.ts
var Replica = class {
  name = "";
  ownId = "";
  own;
  position = vector();
  viewDistance = 0;
  arrivals = 0;
  #terrain = new Terrain();
  #entities = new Entities();
  /** Version 2 sends these once, and the rest of the entity again in each chunk that it enters. */
  #private = readValues();
  entities() {
    return this.#entities.all();
  }
  chunks() {
    return this.#terrain.all();
  }
  chunk(x, z) {
    return this.#terrain.chunk(x, z);
  }
  tileAt(x, z) {
    return this.#terrain.tileAt(x, z);
  }
  applyUpdate(update) {
    this.#applyTerrain(update, true);
    this.#entities.applyUpdate(update);
    this.#findOwn();
  }
  applyFrame(frame) {
    if (frame.location?.world !== this.name) this.forgetEntities();
    this.#applyTerrain(frame, false);
    this.#entities.applyFrame(frame);
    this.#findOwn();
    Object.assign(this.own?.attributes ?? {}, Object.assign(this.#private, readValues(frame.private_attributes)));
  }
  forgetEntities() {
    this.#entities = new Entities();
    this.own = void 0;
  }
  forgetTerrain() {
    this.#terrain.clear();
  }
  keep() {
    return this.#terrain.keep();
  }
  #findOwn() {
    this.own = this.entities().find(({ id }) => id === this.ownId);
  }
  #applyTerrain(frame, isStamped) {
    const world = frame.location?.world ?? this.name;
    if (world !== this.name) this.#terrain.clear();
    this.name = world;
    this.position = vector(frame.location ?? this.position);
    this.viewDistance = frame.view_distance || this.viewDistance;
    this.arrivals = frame.arrivals ?? 0;
    this.#terrain.apply(frame, isStamped);
  }
};

// src/client.ts
var RESUMABLE = ["REDIRECT", "UNAVAILABLE", "TOO_SLOW"];
var LONGEST_PAUSE_MS = 2e3;
var Client = class {
  #options;
  #world = new Replica();
  #inputs = new Inputs();
  #interpolation = new Interpolation();
  #prediction = new Prediction((from, step) => this.#step(from, step));
  #listeners = /* @__PURE__ */ new Map();
  #status = "joining";
  #connection;
  #welcome = { version: 0, gateway: "" };
  #given;
  #learned = [];
  #address;
  #stay = { token: "", beat: "0", bookmark: "" };
  #outage = { failures: 0, since: 0 };
  #retry;
  #isLeaving = false;
  #ending;
  constructor(options) {
    this.#options = options;
    this.#given = options.gateways ?? (globalThis.location ? [location.host] : []);
    if (!this.#given[0]) throw new TypeError("give at least one of `gateways`, such as 127.0.0.1:7406");
    this.#address = this.#given[0];
    this.#stay.token = options.token ?? "";
    this.#connect();
  }
  get world() {
    return this.#world;
  }
  get status() {
    return this.#status;
  }
  /** The version of the protocol that the gateway speaks. */
  get version() {
    return this.#welcome.version;
  }
  /** Whoever has it can take the character, until the stay ends. */
  get token() {
    return this.#stay.token;
  }
  /** How many inputs wait to be applied. */
  get pending() {
    return this.#inputs.count;
  }
  /** Returns a function that ends the listening. */
  on(event, listener) {
    const listeners = this.#listeners.get(event) ?? /* @__PURE__ */ new Set();
    this.#listeners.set(event, listeners.add(listener));
    return () => void listeners.delete(listener);
  }
  /**
   * Sends an input, now or after the next resume. It is applied once, and in order. `onApplied` runs if the game is seen to
   * accept it. Returns false, and sends nothing, if too many wait or the stay is ending.
   */
  send(input, onApplied) {
    const pending = this.#isLeaving || this.#ending ? void 0 : this.#inputs.add(input);
    if (!pending) return false;
    pending.onApplied = onApplied;
    const velocity = this.#options.steering?.velocity(input);
    if (velocity) this.#prediction.turn(pending.turn = { time: performance.now(), velocity: vector(velocity) });
    if (this.#isPlaying()) this.#sendInput(pending);
    return true;
  }
  /** Where to draw an entity: between frames for others, and ahead of them for the player's own if there is `steering`. */
  positionOf(entity, now = performance.now()) {
    const isPredicted = entity.id === this.#world.ownId && this.#options.steering && !entity.vehicleId;
    return isPredicted ? this.#prediction.at(now) : this.#interpolation.at(entity, now);
  }
  /** Ends the stay. The reason is `LOGGED_OUT` only if the server has saved the character. */
  logOut() {
    if (this.#ending) return Promise.resolve(this.#ending);
    const ended = new Promise((resolve) => this.on("ended", resolve));
    if (!this.#isPlaying()) this.#end("CUT_OFF", "The server cannot be reached.");
    else if (!this.#isLeaving) this.#connection?.send({ logout: {} });
    this.#isLeaving = true;
    return ended;
  }
  #isPlaying() {
    return this.#status === "playing" || this.#status === "paused";
  }
  #emit(event, ...values) {
    for (const listener of [...this.#listeners.get(event) ?? []]) listener(...values);
  }
  #become(status) {
    if (status !== this.#status && !this.#ending) this.#emit("status", this.#status = status);
  }
  #sendInput({ sequence, json }) {
    this.#connection?.send({ input: { sequence, json } });
  }
  #step(from, step) {
    const { isSolid, radius = 0.25 } = this.#options.steering ?? {};
    if (!isSolid) return along(from, step);
    return slide(from, step, radius, (x, z) => {
      const tile = this.#world.tileAt(x, z);
      return tile === void 0 || isSolid(tile);
    });
  }
  #connect() {
    const scheme = this.#options.secure ?? globalThis.location?.protocol === "https:" ? "wss" : "ws";
    const url = `${scheme}://${this.#address}/play${this.#stay.token ? "?resume" : ""}`;
    this.#connection = new Connection(url, (message) => this.#hear(message), (why) => this.#lose(why));
  }
  #hear(message) {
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
      this.#emit("reset");
    }
    if (refusal && !this.#isPlaying()) return this.#end("REFUSED", refusal.message ?? "");
    if (refusal) {
      this.#inputs.refuse(Number(refusal.sequence));
      this.#emit("refusal", refusal.message ?? "");
    }
    if (notice) this.#emit("notice", JSON.parse(notice.json), notice.topic ?? "");
    if (whereabouts) this.#emit("whereabouts", { region: whereabouts.region_id ?? "", node: whereabouts.node ?? "" });
    if (message.paused) this.#become(message.paused.paused ? "paused" : "playing");
    if (message.gateways) this.#learned = message.gateways.addresses ?? [];
  }
  #introduce({ version = 0, gateway = "" }) {
    this.#welcome = { version, gateway };
    if (version < 3) this.#world.forgetTerrain();
    const { account, secret } = this.#options;
    const resume = this.#stay.token && { ...this.#stay, world: this.#world.name, kept: this.#world.keep() };
    this.#connection?.send(resume ? { resume } : { login: { account, secret } });
  }
  #joined({ entity_id, resume_token, last_input }) {
    const [resumed, last] = [this.#status !== "joining", Number(last_input ?? 0)];
    this.#stay = { ...this.#stay, token: resume_token, bookmark: "" };
    this.#outage.failures = 0;
    this.#world.ownId = entity_id;
    this.#world.forgetEntities();
    if (resumed) this.#prediction.forget(this.#inputs.acknowledge(last).flatMap(({ turn }) => turn ?? []));
    for (const input of this.#inputs.renumber(last)) this.#sendInput(input);
    this.#become("playing");
    this.#emit("joined", { gateway: this.#welcome.gateway, resumed });
  }
  #show(frame, ticks, apply) {
    const [world, now] = [this.#world, performance.now()];
    const { arrivals } = world;
    apply();
    this.#stay.beat = frame.beat ?? "0";
    const applied = this.#inputs.acknowledge(Number(frame.last_input ?? 0));
    if (world.arrivals !== arrivals) this.#interpolation = new Interpolation();
    this.#interpolation.record(world.entities(), ticks, now);
    const velocity = !world.own || world.own.held ? ZERO : world.own.velocity;
    this.#prediction.correct(world.position, velocity, applied.flatMap(({ turn }) => turn ?? []), now);
    if (world.arrivals !== arrivals) this.#prediction.snap();
    for (const { onApplied } of applied) onApplied?.();
    this.#emit("frame");
  }
  #closed({ reason: code = "", message = "", bookmark = "" }) {
    const reason = code.replace("CLOSE_REASON_", "");
    this.#stay.bookmark = bookmark || this.#stay.bookmark;
    if (RESUMABLE.includes(reason)) return this.#lose(message);
    if (reason !== "EXPIRED" || this.#status !== "joining" || !this.#stay.token) return this.#end(reason, message);
    this.#stay.token = "";
    this.#connection?.close();
    this.#connect();
  }
  #lose(why) {
    const now = performance.now();
    if (!this.#outage.failures++) this.#outage.since = now;
    const addresses = [.../* @__PURE__ */ new Set([...this.#learned, ...this.#given])];
    const { failures, since } = this.#outage;
    const isJoining = this.#status === "joining";
    if (this.#isLeaving || isJoining && failures >= addresses.length) return this.#end("CUT_OFF", why);
    const isHopeless = now - since > (this.#options.patienceMs ?? 6e4);
    if (isHopeless) return this.#end("CUT_OFF", `No server can be reached. ${this.#address}: ${why}`);
    this.#connection?.close();
    this.#address = addresses[(addresses.indexOf(this.#address) + 1) % addresses.length] ?? this.#address;
    this.#retry = setTimeout(() => this.#connect(), Math.min(LONGEST_PAUSE_MS, 50 * 2 ** failures) * Math.random());
    if (!isJoining) this.#become(failures > addresses.length ? "unreachable" : "reconnecting");
  }
  #end(reason, message) {
    clearTimeout(this.#retry);
    this.#connection?.close();
    this.#ending = { reason, message, unconfirmed: reason === "LOGGED_OUT" ? 0 : this.pending };
    this.#emit("status", this.#status = "ended");
    this.#emit("ended", this.#ending);
  }
};
export {
  CHUNK,
  Client
};
