// The client's copy of what is in view, built from frames.

import { CHUNK, EDIT_REACH, VIEW_DISTANCE } from './messages.js';

/** @import { Point } from './canvas.js' */
/** @import { Attributes, ChunkUpdate, Frame, Pair } from './messages.js' */

/**
 * @typedef {object} Entity
 * @property {string} id
 * @property {string} className
 * @property {string} playerName
 * @property {number} x
 * @property {number} z
 * @property {Point} velocity
 * @property {Attributes} attributes
 */

/**
 * @typedef {object} Chunk
 * @property {number} x
 * @property {number} z
 * @property {number[]} tiles
 * @property {Map<string, Entity>} entities
 * @property {number} edition Goes up when its tiles, or those next to them, change.
 */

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

  /** @param {Frame} frame */
  apply(frame) {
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
    return [...this.chunks.values()].flatMap((chunk) => [...chunk.entities.values()]);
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

  /** @param {ChunkUpdate} update */
  #update(update) {
    const { x = 0, z = 0 } = update.chunk ?? {};
    const key = keyOf({ x, z });
    if (update.fresh) this.chunks.set(key, { x, z, tiles: [], entities: new Map(), edition: 0 });
    const chunk = this.chunks.get(key);
    if (!chunk) throw new Error(`the server updated chunk ${key}, which is not in view`);

    if (update.terrain_json) chunk.tiles = JSON.parse(update.terrain_json);
    for (const { index = 0, json } of update.tiles ?? []) chunk.tiles[index] = JSON.parse(json);
    if (update.terrain_json || update.tiles?.length) this.#touch(chunk);

    if (update.clear_entities) chunk.entities.clear();
    for (const id of update.left ?? []) chunk.entities.delete(id);
    for (const entity of update.entities ?? []) {
      const known = entity.class_name ? undefined : chunk.entities.get(entity.id);
      chunk.entities.set(entity.id, {
        id: entity.id,
        className: known?.className ?? entity.class_name ?? '',
        playerName: known?.playerName ?? entity.player_name ?? '',
        x: entity.x ?? 0,
        z: entity.z ?? 0,
        velocity: { x: entity.velocity?.x ?? 0, z: entity.velocity?.z ?? 0 },
        attributes: { ...known?.attributes, ...entity.attributes },
      });
    }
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
