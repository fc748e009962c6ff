import { TICK_MS } from './protocol.js';
import { along, length, vector } from './types.js';
import type { Body, Vector } from './types.js';

/** Others are drawn this far in the past, so that one late frame does not show. */
const DELAY_MS = 2 * TICK_MS;
/** After a longer gap between frames, nothing moved until the last tick of it. */
const LONGEST_STEP_MS = 5 * TICK_MS;
/** A longer step, in blocks, is not drawn as motion. */
const LEAP = 8;
const SAMPLES = 6;

interface Sample {
  time: number;
  at: Vector;
}

/** Where entities were between frames. */
export class Interpolation {
  #trails = new Map<string, Sample[]>();
  #time = -Infinity;

  /** Frames are timed by their `ticks` rather than by when they come, as far as the two agree. */
  record(entities: Body[], ticks: number, now: number): void {
    const due = this.#time + ticks * TICK_MS;
    const time = now - due > DELAY_MS ? now : Math.min(due, now);
    const wasQuiet = time - this.#time > LONGEST_STEP_MS;
    this.#time = time;
    const extended = (entity: Body): [string, Sample[]] => {
      const trail = this.#trails.get(entity.id) ?? [];
      const last = trail.at(-1);
      if (last && length(along(entity, last.at, -1)) > LEAP) trail.length = 0;
      else if (last && wasQuiet) trail.push({ time: time - TICK_MS, at: last.at });
      trail.push({ time, at: vector(entity) });
      return [entity.id, trail.slice(-SAMPLES)];
    };
    this.#trails = new Map(entities.map(extended));
  }

  at(entity: Body, now: number): Vector {
    const time = now - DELAY_MS;
    const trail = this.#trails.get(entity.id) ?? [];
    const index = trail.findIndex((sample) => sample.time > time);
    const [before, after] = [trail[index - 1], trail[index]];
    if (!before || !after) return vector(after?.at ?? entity);
    return along(before.at, along(after.at, before.at, -1), (time - before.time) / (after.time - before.time));
  }
}
