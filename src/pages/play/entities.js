// The entities in view. The page draws from above, so it ignores heights and facings.

import { CHUNK } from './messages.js';

/** @import { Point } from './canvas.js' */
/** @import { Attributes, EntityChange, Frame, Pair, Update } from './messages.js' */

/**
 * @typedef {object} Entity
 * @property {string} id
 * @property {string} className
 * @property {string} playerName
 * @property {number} x
 * @property {number} z
 * @property {Point} velocity
 * @property {boolean} held It has a velocity, but stays where it is.
 * @property {Attributes} attributes
 */

const TICKS_A_SECOND = 20;
/** A record of motion counts in these parts of a block. */
const STEPS = 256;

export class Entities {
  /**
   * By handle, or in version 2 by id.
   * @type {Map<number | string, Entity>}
   */
  #all = new Map();

  all() {
    return [...this.#all.values()];
  }

  /** @param {Update} update */
  applyUpdate({ elapsed = 0, clear_entities, gone = [], entities = [], motion = [] }) {
    for (const entity of this.all().filter(({ held }) => !held)) {
      entity.x += (entity.velocity.x * elapsed) / TICKS_A_SECOND;
      entity.z += (entity.velocity.z * elapsed) / TICKS_A_SECOND;
    }
    if (clear_entities) this.#all.clear();
    for (const handle of gone) this.#all.delete(handle);
    for (const change of entities) this.#change(change.handle ?? 0, change);
    const numbers = motion.values();
    for (const first of numbers) {
      /** @type {(flag: number) => Point} */
      const pair = (flag) => {
        const next = () => (first & flag ? (numbers.next().value ?? 0) / STEPS : 0);
        return { x: next(), z: next() };
      };
      const [position, velocity] = [pair(1), pair(2), pair(4), pair(8)];
      const entity = this.#get(first >> 4);
      Object.assign(entity, { x: entity.x + position.x, z: entity.z + position.z, held: false });
      entity.velocity = { x: entity.velocity.x + velocity.x, z: entity.velocity.z + velocity.z };
    }
  }

  /**
   * An entity that crosses into another chunk leaves one and is new to the other, in either order. So all that leave
   * go first.
   * @param {Frame} frame
   */
  applyFrame({ withdrawn = [], chunks = [] }) {
    for (const chunk of withdrawn) this.#forget(chunk, () => true);
    for (const { chunk = {}, clear_entities = false, left = [] } of chunks) {
      if (clear_entities || left.length) this.#forget(chunk, (id) => clear_entities || left.includes(id));
    }
    for (const { id, ...rest } of chunks.flatMap(({ entities = [] }) => entities)) {
      this.#change(id, { ...rest, id: rest.class_name ? id : '', pose: rest });
    }
  }

  /**
   * @param {Pair} chunk
   * @param {(id: string) => boolean} isMeant
   */
  #forget({ x = 0, z = 0 }, isMeant) {
    for (const entity of this.all()) {
      const isThere = Math.floor(entity.x / CHUNK) === x && Math.floor(entity.z / CHUNK) === z;
      if (isThere && isMeant(entity.id)) this.#all.delete(entity.id);
    }
  }

  /** @param {number | string} key */
  #get(key) {
    const entity = this.#all.get(key);
    if (!entity) throw new Error(`the server changed entity ${key}, which is not in view`);
    return entity;
  }

  /**
   * @param {number | string} key
   * @param {EntityChange} change
   */
  #change(key, { id, class_name: className = '', player_name: playerName = '', pose, attributes }) {
    const still = { x: 0, z: 0, velocity: { x: 0, z: 0 }, held: false };
    if (id) this.#all.set(key, { id, className, playerName, attributes: {}, ...still });
    const entity = this.#get(key);
    Object.assign(entity.attributes, attributes);
    if (!pose) return;
    const { x = 0, z = 0, velocity, held = false } = pose;
    Object.assign(entity, { x, z, velocity: { x: velocity?.x ?? 0, z: velocity?.z ?? 0 }, held });
  }
}
