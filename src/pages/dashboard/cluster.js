// Everything that the dashboard has heard about the cluster.

import { applyRevision } from './changes.js';
import { Region } from './region.js';

/** @import { Load, Location, Status, Teleport, Watched } from './api.js' */
/** @import { Change } from './changes.js' */

const CHUNK = 16;
/** How many tick times are kept for each region. */
const HISTORY = 60;
const MOST_CHANGES = 50;

/** @param {Teleport} teleport */
export function teleportKey({ entity_id, began_unix_millis, trace_id }) {
  return `${entity_id} ${began_unix_millis} ${trace_id}`;
}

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
  /** @type {{number: number, time: number, kind: string, text: string}[]} Newest first. */
  changes = [];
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
  watched({ snapshot, synced, change }) {
    if (snapshot?.first) this.#snapshot = [];
    this.#snapshot.push(...(snapshot?.regions ?? []).map((message) => new Region(message)));
    if (synced) {
      this.regions = new Map(this.#snapshot.splice(0).map((region) => [region.id, region]));
      this.synced = true;
    }
    const changes = change ? applyRevision(this.regions, change) : [];
    for (const { kind, text } of changes) {
      this.changes.unshift({ number: (this.changes[0]?.number ?? 0) + 1, time: Date.now(), kind, text });
    }
    this.changes.splice(MOST_CHANGES);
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
    this.teleports = teleports;
    return teleports.filter((teleport) => !known.has(teleportKey(teleport)));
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
