// The picture above the login form.

import { penOf } from './canvas.js';
import { drawFigure } from './figures.js';
import { ART, paintTerrain } from './tiles.js';

const ROWS = ['110100003222', '100555003322', '004555440332', '100000400132', '110010400113'];

/** @param {HTMLCanvasElement} canvas */
export function paintVignette(canvas) {
  Object.assign(canvas, { width: 12 * ART, height: ROWS.length * ART });
  paintTerrain(canvas, 'overworld', (x, z) => Number(ROWS[z]?.[x] ?? 2));
  drawFigure(penOf(canvas), { className: 'trader', name: 'seller', step: 0 }, { x: 68, y: 36 }, ART);
  drawFigure(penOf(canvas), { className: 'player', name: 'buyer', step: 1 }, { x: 104, y: 46 }, ART);
}
