import { CHUNK } from './protocol.js';
import type { AnyFrame, ChunkPos, KeptChunks, TerrainUpdate } from './protocol.js';

export interface Chunk {
  x: number;
  z: number;
  /** The JSON of the game's chunk. For `Tiles`, that is an array whose index is 16 z + x. */
  terrain: unknown;
  /** Goes up when its terrain changes, so that a picture of it can be kept until then. */
  edition: number;
}

/** The most runs of chunks that a resume may name, and the most chunks in one. */
const KEPT_RUNS = 200;
const RUN_LENGTH = 65;

const keyOf = ({ x = 0, z = 0 }: ChunkPos = {}) => `${x},${z}`;

/** The chunks in view. */
export class Terrain {
  #chunks = new Map<string, Chunk & { stamp?: string }>();
  #edition = 0;

  all(): Chunk[] {
    return [...this.#chunks.values()];
  }

  chunk(x: number, z: number): Chunk | undefined {
    return this.#chunks.get(keyOf({ x, z }));
  }

  tileAt(x: number, z: number): unknown {
    const chunk = this.chunk(Math.floor(x / CHUNK), Math.floor(z / CHUNK));
    if (!Array.isArray(chunk?.terrain)) return undefined;
    return chunk.terrain[(Math.floor(z) - chunk.z * CHUNK) * CHUNK + Math.floor(x) - chunk.x * CHUNK];
  }

  clear(): void {
    this.#chunks.clear();
  }

  /** Only frames of version 3 are stamped. */
  apply({ withdrawn = [], chunks = [] }: AnyFrame, isStamped: boolean): void {
    for (const position of withdrawn) this.#chunks.delete(keyOf(position));
    for (const update of chunks) this.#update(isStamped ? { stamp: '0', ...update } : update);
  }

  /** Names the chunks for a resume, and forgets those that cannot be named. */
  keep(): KeptChunks[] {
    const kept: KeptChunks[] = [];
    for (const { x, z, stamp } of [...this.#chunks.values()].sort((a, b) => a.x - b.x || a.z - b.z)) {
      const run = kept.at(-1);
      if (run?.x === x && run.z + run.count === z && run.stamp === stamp && run.count < RUN_LENGTH) run.count++;
      else if (stamp && kept.length < KEPT_RUNS) kept.push({ x, z, count: 1, stamp });
      else this.#chunks.delete(keyOf({ x, z }));
    }
    return kept;
  }

  #update({ chunk: { x = 0, z = 0 } = {}, fresh, terrain_json, tiles = [], stamp }: TerrainUpdate): void {
    if (fresh) this.#chunks.set(keyOf({ x, z }), { x, z, terrain: undefined, edition: 0 });
    const chunk = this.#chunks.get(keyOf({ x, z }));
    if (!chunk) throw new Error(`the server updated chunk ${x}, ${z}, which is not in view`);
    if (terrain_json) chunk.terrain = JSON.parse(terrain_json);
    for (const { index = 0, json } of tiles) (chunk.terrain as unknown[])[index] = JSON.parse(json);
    if (terrain_json || tiles.length) chunk.edition = ++this.#edition;
    chunk.stamp = stamp;
  }
}
