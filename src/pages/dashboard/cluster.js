// Everything that the dashboard has heard about the cluster.

import { applyRevision, ChangeLog } from './changes.js';
import { millis, tickLevel, timeOfDay } from './format.js';
import { Region } from './region.js';

/** @import { Load, Location, Status, Teleport, Watched } from './api.js' */
/** @import { Change } from './changes.js' */

const CHUNK = 16;
/** How many tick times are kept for each region. */
const HISTORY = 60;
const MOST_TELEPORTS = 5000;
/** A region that ticks less often than this is starved, however short its ticks are. */
const STARVED = 10;

/** @param {Teleport} teleport */
export function teleportKey({ entity_id, began_unix_millis, trace_id }) {
  return `${entity_id} ${began_unix_millis} ${trace_id}`;
}

/** @type {(a: Teleport, b: Teleport) => number} */
export const byTime = (a, b) => Number(a.began_unix_millis ?? 0) - Number(b.began_unix_millis ?? 0);

export class Cluster {
  /** @type {Status} */
  status = {};
  jaegerUrl = '';
  synced = false;
  /** @type {Map<string, Region>} */
  regions = new Map();
  /** @type {Map<string, Load>} */
  loads = new Map();
  /** @type {Map<string, number[]>} */
  tickHistory = new Map();
  /** @type {Teleport[]} Oldest first. */
  teleports = [];
  changes = new ChangeLog();
  /** The last revision that was heard of. */
  revision = '0';
  /** @type {Map<string, string>} What is wrong with each of the page's feeds. */
  faults = new Map();
  /** @type {Region[]} */
  #snapshot = [];

  /** The side of a section, in blocks. */
  get section() {
    return (this.status.section_size ?? 0) * CHUNK;
  }

  /**
   * @param {Watched} message
   * @returns {Change[]}
   */
  watched({ snapshot, synced, change, revision = '0' }) {
    if (!snapshot) this.revision = revision;
    if (snapshot?.first) this.#snapshot = [];
    this.#snapshot.push(...(snapshot?.regions ?? []).map((message) => new Region(message)));
    if (synced) {
      this.regions = new Map(this.#snapshot.splice(0).map((region) => [region.id, region]));
      if (this.synced) this.changes.addGap('Some changes up to here are missing. The map is up to date.', Date.now());
      this.synced = true;
    }
    const changes = change ? applyRevision(this.regions, change) : [];
    for (const each of changes) this.changes.add(each, Date.now());
    return changes;
  }

  /** @param {Load[]} loads */
  measured(loads) {
    this.loads = new Map(loads.map((load) => [load.region.id ?? '0', load]));
    this.tickHistory = new Map(
      [...this.loads.keys()].map((id) => {
        const history = [...(this.tickHistory.get(id) ?? []), this.tickOf(id) ?? []].flat();
        return [id, history.slice(-HISTORY)];
      }),
    );
  }

  /**
   * Takes the list of recent teleports, and gives those that are new to it.
   * @param {Teleport[]} teleports
   */
  teleported(teleports) {
    const known = new Set(this.teleports.map(teleportKey));
    const fresh = teleports.filter((teleport) => !known.has(teleportKey(teleport)));
    // They are kept here too, since a node that is lost takes its own list with it.
    this.teleports = [...this.teleports, ...fresh].sort(byTime).slice(-MOST_TELEPORTS);
    return fresh;
  }

  /** @param {number} since When the stream of changes broke. */
  resumed(since) {
    this.changes.addGap(`Out of touch from ${timeOfDay(since)}. What happened meanwhile is filled in above.`, Date.now());
  }

  /**
   * What is wrong with a region, if anything is.
   * @param {Region} region
   * @returns {{level: 'warn' | 'bad', text: string} | undefined}
   */
  troubleOf({ id, state }) {
    const [load, tick] = [this.loads.get(id), this.tickOf(id) ?? 0];
    if (state === 'quarantined' || state === 'waiting for node') return { level: 'bad', text: state };
    const level = tickLevel(tick);
    if (level !== 'good') return { level, text: `${millis(tick)} a tick` };
    const rate = load?.last_15_seconds?.ticks_per_second ?? STARVED;
    // The first figures of a new region are of too short a time.
    const isSettled = (this.tickHistory.get(id)?.length ?? 0) > 2;
    if (isSettled && rate < STARVED) return { level: 'bad', text: `${rate.toFixed(1)} ticks a second` };
    if (isSettled && !load?.last_15_seconds) return { level: 'warn', text: 'no answer' };
    const aside = Number(load?.entities_set_aside ?? 0);
    return aside ? { level: 'warn', text: `${aside} set aside` } : undefined;
  }

  /**
   * Higher is worse. It changes seldom, so lists that go by it hold still.
   * @param {Region} region
   */
  severityOf(region) {
    return { none: 0, warn: 1, bad: 2 }[this.troubleOf(region)?.level ?? 'none'];
  }

  /**
   * The sums of some regions' figures, and whether every one of them has given its own.
   * @param {Region[]} regions
   */
  sumOf(regions) {
    const sum = { players: 0, entities: 0, load: 0, slowest: 0, isWhole: true };
    for (const { id } of regions) {
      const load = this.loads.get(id);
      sum.players += Number(load?.players ?? 0);
      sum.entities += Number(load?.entities ?? 0);
      sum.load += load?.last_15_seconds?.cores ?? 0;
      sum.slowest = Math.max(sum.slowest, this.tickOf(id) ?? 0);
      sum.isWhole &&= !load || Boolean(load.last_15_seconds);
    }
    return sum;
  }

  /**
   * A region's mean tick in seconds, unless it is not running or did not answer.
   * @param {string} id
   */
  tickOf(id) {
    const window = this.loads.get(id)?.last_15_seconds;
    return window ? (window.mean_tick_seconds ?? 0) : undefined;
  }

  /** @param {string} world */
  regionsIn(world) {
    return [...this.regions.values()].filter((region) => region.world === world && region.sections > 0);
  }

  /** The worlds that have land, with how many regions each has, the fullest first. */
  worlds() {
    /** @type {Map<string, number>} */
    const counts = new Map();
    for (const { world, sections } of this.regions.values()) {
      if (sections && world !== '(things)') counts.set(world, (counts.get(world) ?? 0) + 1);
    }
    return new Map([...counts].sort(([, a], [, b]) => b - a));
  }

  /** @param {Location} location */
  nodeAt({ world, x = 0, z = 0 }) {
    const point = { x: x / this.section, z: z / this.section };
    for (const region of this.regions.values()) if (region.world === world && region.holds(point)) return region.node;
    return '';
  }
}
