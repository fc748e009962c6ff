import { Entities } from './entities.js';
import { readValues } from './protocol.js';
import type { AnyFrame, Frame, KeptChunks, Update } from './protocol.js';
import { Terrain } from './terrain.js';
import type { Chunk } from './terrain.js';
import { vector } from './types.js';
import type { Entity, GameTypes, Vector } from './types.js';

/** What is in view, as of the last frame. */
export interface World<G extends GameTypes = GameTypes> {
  readonly name: string;
  /** The id of the player's character. */
  readonly ownId: string;
  /** The player's character, once it is in view. */
  readonly own: Entity<G> | undefined;
  /** Where the server last had the character. */
  readonly position: Vector;
  /** In chunks. */
  readonly viewDistance: number;
  /** Changes with each teleport. */
  readonly arrivals: number;
  entities(): Entity<G>[];
  chunks(): Chunk[];
  /** By a chunk's position, which is a block's divided by 16. */
  chunk(x: number, z: number): Chunk | undefined;
  /** For a game whose chunks are `Tiles`. It is undefined out of view. */
  tileAt(x: number, z: number): unknown;
}

/** Builds a `World` from frames. */
export class Replica<G extends GameTypes> implements World<G> {
  name = '';
  ownId = '';
  own: Entity<G> | undefined;
  position = vector();
  viewDistance = 0;
  arrivals = 0;
  #terrain = new Terrain();
  #entities = new Entities();
  /** Version 2 sends these once, and the rest of the entity again in each chunk that it enters. */
  #private = readValues();

  entities(): Entity<G>[] {
    return this.#entities.all() as Entity<G>[];
  }

  chunks(): Chunk[] {
    return this.#terrain.all();
  }

  chunk(x: number, z: number): Chunk | undefined {
    return this.#terrain.chunk(x, z);
  }

  tileAt(x: number, z: number): unknown {
    return this.#terrain.tileAt(x, z);
  }

  applyUpdate(update: Update): void {
    this.#applyTerrain(update, true);
    this.#entities.applyUpdate(update);
    this.#findOwn();
  }

  applyFrame(frame: Frame): void {
    if (frame.location?.world !== this.name) this.forgetEntities();
    this.#applyTerrain(frame, false);
    this.#entities.applyFrame(frame);
    this.#findOwn();
    Object.assign(this.own?.attributes ?? {}, Object.assign(this.#private, readValues(frame.private_attributes)));
  }

  forgetEntities(): void {
    this.#entities = new Entities();
    this.own = undefined;
  }

  forgetTerrain(): void {
    this.#terrain.clear();
  }

  keep(): KeptChunks[] {
    return this.#terrain.keep();
  }

  #findOwn(): void {
    this.own = this.entities().find(({ id }) => id === this.ownId);
  }

  #applyTerrain(frame: AnyFrame, isStamped: boolean): void {
    const world = frame.location?.world ?? this.name;
    if (world !== this.name) this.#terrain.clear();
    this.name = world;
    this.position = vector(frame.location ?? this.position);
    this.viewDistance = frame.view_distance || this.viewDistance;
    this.arrivals = frame.arrivals ?? 0;
    this.#terrain.apply(frame, isStamped);
  }
}
