// The map's grid, with coordinates in blocks along two edges.

import { FONT } from './canvas.js';
import { whole } from './format.js';

/** @import { Pen } from './canvas.js' */
/** @import { Viewport } from './viewport.js' */

/** The least distance between numbered lines, in pixels. */
const SPACING = 84;
const MINOR_LINES = 4;

/**
 * @param {Pen} pen
 * @param {Viewport} viewport
 */
export function drawGrid(pen, viewport) {
  const { width, height } = viewport;
  // A power of two, so that lines fall on the borders of sections.
  const step = 2 ** Math.ceil(Math.log2(SPACING / viewport.view.scale));
  const minor = step / MINOR_LINES;
  const from = viewport.pointAt({ x: 0, y: 0 });
  const to = viewport.pointAt({ x: width, y: height });
  /** @type {(blocks: number) => string} */
  const ink = (blocks) => (blocks === 0 ? '#8fb0ff2b' : blocks % step === 0 ? '#8fb0ff14' : '#8fb0ff07');
  pen.font = `10px ${FONT}`;
  pen.textAlign = 'left';
  pen.textBaseline = 'alphabetic';

  for (let x = Math.ceil(from.x / minor) * minor; x < to.x; x += minor) {
    const left = Math.round(viewport.pixelOf({ x, z: 0 }).x);
    pen.fillStyle = ink(x);
    pen.fillRect(left, 0, 1, height);
    pen.fillStyle = '#62708c';
    if (x % step === 0 && left > 60) pen.fillText(whole(x), left + 5, height - 7);
  }
  for (let z = Math.ceil(from.z / minor) * minor; z < to.z; z += minor) {
    const top = Math.round(viewport.pixelOf({ x: 0, z }).y);
    pen.fillStyle = ink(z);
    pen.fillRect(0, top, width, 1);
    pen.fillStyle = '#62708c';
    if (z % step === 0 && top > 16 && top < height - 16) pen.fillText(whole(z), 7, top - 5);
  }
}
