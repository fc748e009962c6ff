// The same steps as `slide` in node/src/state/walls.rs, which has the reasons.

import { along } from './types.js';
import type { Vector } from './types.js';

const GAP = 1 / 1024;
const STRIDE = 0.5;

/** Where a square body ends up that moves by `step`. `body` is half of its side. */
export function slide(from: Vector, step: Vector, body: number, isSolid: (x: number, z: number) => boolean): Vector {
  const parts = Math.ceil(Math.max(Math.abs(step.x), Math.abs(step.z)) / STRIDE);
  const at = { x: from.x, y: from.y + step.y, z: from.z };
  const isStopped = { x: false, z: false };
  for (let part = 1; part <= parts; part++) {
    const goal = along(from, step, part / parts);
    for (const [axis, across] of [['x', 'z'], ['z', 'x']] as const) {
      const to = isStopped[axis] ? at[axis] + step[axis] / parts : goal[axis];
      const side = step[axis] < 0 ? -body : body;
      const entered = Math.floor(to + side);
      let isBlocked = false;
      if (entered !== Math.floor(at[axis] + side)) {
        for (let other = Math.floor(at[across] - body); other <= at[across] + body; other++) {
          isBlocked ||= axis === 'x' ? isSolid(entered, other) : isSolid(other, entered);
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
