// The client's copy of what is in view, built from frames.

import { Entities } from './entities.js';
import { CHUNK, EDIT_REACH, VIEW_DISTANCE } from './messages.js';

/** @import { Point } from './canvas.js' */
/** @import { Entity } from './entities.js' */
/** @import { Frame, Kept, Pair, TerrainUpdate, Update } from './messages.js' */

/**
 * @typedef {object} Chunk
 * @property {number} x
 * @property {number} z
 * @property {number[]} tiles
 * @property {string} [stamp] Names its terrain, in version 3.
 * @property {number} edition Goes up when its tiles, or those next to them, change.
 */

/** The most runs of chunks that a resume may name. */
const KEPT_RUNS = 200;

/** @param {Pair} [position] */
function keyOf({ x = 0, z = 0 } = {}) {
  return `${x},${z}`;
}

/** @param {Entity} entity */
export function nameOf(entity) {
  return entity.playerName || entity.attributes.name?.text_value || entity.className;
}

/** @param {Entity} entity */
export function goldOf(entity) {
  return entity.attributes.gold?.int_value ?? '0';
}

export class World {
  name = '';
  ownId = '';
  /** @type {Point} */
  position = { x: 0, z: 0 };
  viewDistance = VIEW_DISTANCE;
  arrivals = 0;
  /** @type {Map<string, Chunk>} */
  chunks = new Map();
  #entities = new Entities();

  /** @param {Update} update */
  applyUpdate(update) {
    this.#applyTerrain({ ...update, chunks: update.chunks?.map((chunk) => ({ stamp: '0', ...chunk })) ?? [] });
    this.#entities.applyUpdate(update);
  }

  /** @param {Frame} frame */
  applyFrame(frame) {
    if (frame.location?.world !== this.name) this.forgetEntities();
    this.#applyTerrain(frame);
    this.#entities.applyFrame(frame);
  }

  forgetEntities() {
    this.#entities = new Entities();
  }

  /**
   * Names the chunks for a resume, and forgets those that cannot be named.
   * @returns {Kept}
   */
  keep() {
    /** @type {Kept['kept']} */
    const kept = [];
    for (const { x, z, stamp } of [...this.chunks.values()].sort((a, b) => a.x - b.x || a.z - b.z)) {
      const run = kept.at(-1);
      if (run && run.x === x && run.z + run.count === z && run.stamp === stamp) run.count++;
      else if (stamp && kept.length < KEPT_RUNS) kept.push({ x, z, count: 1, stamp });
      else this.chunks.delete(keyOf({ x, z }));
    }
    return { world: this.name, kept };
  }

  /** @param {Update} frame */
  #applyTerrain(frame) {
    if (frame.location) {
      const { world = '', x = 0, z = 0 } = frame.location;
      if (world !== this.name) this.chunks.clear();
      this.name = world;
      this.position = { x, z };
    }
    this.viewDistance = frame.view_distance || this.viewDistance;
    this.arrivals = frame.arrivals ?? 0;
    for (const position of frame.withdrawn ?? []) this.chunks.delete(keyOf(position));
    for (const update of frame.chunks ?? []) this.#update(update);
  }

  entities() {
    return this.#entities.all();
  }

  /**
   * @param {number} x
   * @param {number} z
   */
  tileAt(x, z) {
    const chunk = this.chunks.get(keyOf({ x: Math.floor(x / CHUNK), z: Math.floor(z / CHUNK) }));
    return chunk?.tiles[(z - chunk.z * CHUNK) * CHUNK + x - chunk.x * CHUNK];
  }

  /** @param {Point} point */
  distanceTo({ x, z }) {
    return Math.hypot(x - this.position.x, z - this.position.z);
  }

  /**
   * The game measures to a block's middle.
   * @param {Point} block
   */
  canEdit({ x, z }) {
    return this.distanceTo({ x: x + 0.5, z: z + 0.5 }) <= EDIT_REACH;
  }

  /** @param {TerrainUpdate} update */
  #update(update) {
    const { x = 0, z = 0 } = update.chunk ?? {};
    const key = keyOf({ x, z });
    if (update.fresh) this.chunks.set(key, { x, z, tiles: [], edition: 0 });
    const chunk = this.chunks.get(key);
    if (!chunk) throw new Error(`the server updated chunk ${key}, which is not in view`);

    if (update.terrain_json) chunk.tiles = JSON.parse(update.terrain_json);
    for (const { index = 0, json } of update.tiles ?? []) chunk.tiles[index] = JSON.parse(json);
    if (update.terrain_json || update.tiles?.length) this.#touch(chunk);
    if (update.stamp) chunk.stamp = update.stamp;
  }

  /**
   * A shore is drawn from the tiles on both sides of it, so the neighbours change too.
   * @param {Chunk} chunk
   */
  #touch({ x, z }) {
    for (const near of [{ x, z }, { x: x - 1, z }, { x: x + 1, z }, { x, z: z - 1 }, { x, z: z + 1 }]) {
      const chunk = this.chunks.get(keyOf(near));
      if (chunk) chunk.edition++;
    }
  }
}
