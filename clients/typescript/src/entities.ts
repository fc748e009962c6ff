import { CHUNK, readValues, TICK_MS } from './protocol.js';
import type { ChunkPos, EntityChange, Frame, Update } from './protocol.js';
import { along, vector } from './types.js';
import type { Entity, Value } from './types.js';

/** A record of motion counts in these parts of a block. */
const STEPS = 256;

/** The entities in view. */
export class Entities {
  /** By handle, or in version 2 by id. */
  #all = new Map<number | string, Entity>();

  all(): Entity[] {
    return [...this.#all.values()];
  }

  applyUpdate({ elapsed = 0, clear_entities, gone = [], entities = [], motion = [] }: Update): void {
    for (const entity of this.#all.values()) {
      if (!entity.held) Object.assign(entity, along(entity, entity.velocity, (elapsed * TICK_MS) / 1000));
    }
    if (clear_entities) this.#all.clear();
    for (const handle of gone) this.#all.delete(handle);
    for (const change of entities) this.#change(change.handle ?? 0, change);
    const numbers = motion.values();
    for (const first of numbers) {
      const next = (flag: number) => (first & flag ? (numbers.next().value ?? 0) / STEPS : 0);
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
  applyFrame({ withdrawn = [], chunks = [] }: Frame): void {
    for (const chunk of withdrawn) this.#forget(chunk, () => true);
    for (const { chunk = {}, clear_entities = false, left = [] } of chunks) {
      if (clear_entities || left.length) this.#forget(chunk, (id) => clear_entities || left.includes(id));
    }
    for (const { id, ...rest } of chunks.flatMap(({ entities = [] }) => entities)) {
      this.#change(id, { vehicle_id: '', ...rest, id: rest.class_name ? id : '', pose: rest });
    }
  }

  #forget({ x = 0, z = 0 }: ChunkPos, isMeant: (id: string) => boolean): void {
    for (const entity of this.all()) {
      const isThere = Math.floor(entity.x / CHUNK) === x && Math.floor(entity.z / CHUNK) === z;
      if (isThere && isMeant(entity.id)) this.#all.delete(entity.id);
    }
  }

  #get(key: number | string): Entity {
    const entity = this.#all.get(key);
    if (!entity) throw new Error(`the server changed entity ${key}, which is not in view`);
    return entity;
  }

  #change(key: number | string, change: EntityChange): void {
    const { id, class_name: className = '', player_name: playerName = '', pose } = change;
    if (id) {
      const still = { ...vector(), velocity: vector(), facing: { yaw: 0, pitch: 0 }, held: false };
      this.#all.set(key, { id, className, playerName, vehicleId: '', attributes: readValues(), ...still });
    }
    const entity = this.#get(key);
    entity.vehicleId = change.vehicle_id ?? entity.vehicleId;
    Object.assign(entity.attributes, readValues(change.attributes), readValues(change.private_attributes));
    for (const { name, entries, removed = [] } of change.maps ?? []) {
      const map = (entity.attributes[name] ??= readValues()) as Record<string, Value>;
      Object.assign(map, readValues(entries));
      for (const key of removed) delete map[key];
    }
    if (!pose) return;
    const facing = { yaw: 0, pitch: 0, ...pose.facing };
    Object.assign(entity, vector(pose), { velocity: vector(pose.velocity), facing, held: pose.held ?? false });
  }
}
