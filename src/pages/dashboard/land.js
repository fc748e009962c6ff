// Draws regions and their labels.

import { clamp, FONT, shorten, TURN } from './canvas.js';
import { colourOf } from './colours.js';
import { counted, millis } from './format.js';

/** @import { Pen, Pixel } from './canvas.js' */
/** @import { Cluster } from './cluster.js' */
/** @import { Region } from './region.js' */
/** @import { Viewport } from './viewport.js' */

/** @typedef {Pixel & {width: number, height: number}} Rectangle By its middle. */
/** @typedef {Rectangle & {region: Region, cell: number}} Plot Where a region is drawn. `cell` is a section's side. */

const INKS = { good: '#aab6cc', warn: '#fbbf4a', bad: '#ff7b7b' };
const MOST_LABELS = 80;

/**
 * The least side of a section on the screen. It shrinks as the map fills, so that regions stay apart.
 * @param {Viewport} viewport
 * @param {number} regions
 */
export function leastCell({ width, height }, regions) {
  return clamp(Math.sqrt((width * height) / regions) / 14, 2, 13);
}

/**
 * A region that would be too small to read is enlarged about its middle.
 * @param {Region} region
 * @param {Viewport} viewport
 * @param {number} section Its side, in blocks.
 * @param {number} least From `leastCell`.
 * @returns {Plot}
 */
export function plot(region, viewport, section, least) {
  const { x, z, width, height } = region.box;
  const middle = viewport.pixelOf({ x: (x + width / 2) * section, z: (z + height / 2) * section });
  // A long region grows less, or it would cover its neighbours.
  const cell = Math.max(section * viewport.view.scale, least * Math.sqrt(3 / Math.max(3, width, height)));
  return { ...middle, width: width * cell, height: height * cell, region, cell };
}

/**
 * @param {Rectangle} a
 * @param {Rectangle} b
 */
export function overlap(a, b) {
  return 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;
}

/**
 * @param {Pen} pen
 * @param {Plot} plot
 */
export function drawGlow(pen, { x, y, width, height, region }) {
  const radius = Math.max(width, height) * 0.9 + 44;
  if (radius > 400) return;
  const colour = colourOf(region.node);
  const glow = pen.createRadialGradient(x, y, 0, x, y, radius);
  glow.addColorStop(0, `${colour}38`);
  glow.addColorStop(0.45, `${colour}10`);
  glow.addColorStop(1, `${colour}00`);
  pen.fillStyle = glow;
  pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
}

/**
 * Active sections are solid, and the buffer around them is faint.
 * @param {Pen} pen
 * @param {Plot} plot
 * @param {{alpha?: number, selected?: boolean}} [how]
 */
export function drawRegion(pen, { x, y, width, height, region, cell }, { alpha = 1, selected = false } = {}) {
  const { land, cells, active, border } = region.paths();
  const colour = colourOf(region.node);
  pen.save();
  pen.globalAlpha = alpha;
  pen.translate(x - width / 2, y - height / 2);
  pen.scale(cell, cell);
  pen.fillStyle = '#0d1322d0';
  pen.fill(land);
  pen.fillStyle = `${colour}3c`;
  pen.fill(cells);
  pen.fillStyle = colour;
  pen.fill(active);
  pen.strokeStyle = selected ? '#fff' : region.state === 'quarantined' ? INKS.bad : colour;
  pen.lineWidth = (selected ? 2 : 1.25) / cell;
  pen.lineCap = 'round';
  if (region.state !== 'running') pen.setLineDash([3 / cell, 4 / cell]);
  pen.stroke(border);
  pen.restore();
}

/**
 * A ring around a region that is in trouble. It is large however small the region is drawn.
 * @param {Pen} pen
 * @param {Plot} plot
 * @param {'warn' | 'bad'} level
 */
export function drawAlarm(pen, { x, y, width, height }, level) {
  pen.save();
  pen.strokeStyle = INKS[level];
  pen.lineWidth = 6;
  pen.beginPath();
  pen.arc(x, y, Math.hypot(width, height) / 2 + 12, 0, TURN);
  pen.stroke();
  pen.restore();
}

/**
 * Labels as many regions as there is room for. Those in trouble come first, and may cover other regions.
 * @param {Pen} pen
 * @param {Plot[]} plots
 * @param {Cluster} cluster
 * @param {Viewport} viewport
 */
export function drawLabels(pen, plots, cluster, viewport) {
  /** @type {Rectangle[]} */
  const labels = [];
  // By level and not by time, or labels would change places with every measurement.
  const slow = (/** @type {Plot} */ { region }) => cluster.severityOf(region);
  pen.textAlign = 'left';
  pen.textBaseline = 'middle';
  for (const at of plots.toSorted((a, b) => slow(b) - slow(a)).slice(0, MOST_LABELS)) {
    const { region } = at;
    const tick = cluster.tickOf(region.id);
    const players = Number(cluster.loads.get(region.id)?.players ?? 0);
    const trouble = cluster.troubleOf(region);
    const parts = [
      { text: `#${region.id}`, ink: '#e6ebf5', weight: 600 },
      { text: shorten(region.node, 18), ink: colourOf(region.node), weight: 600 },
      trouble
        ? { text: trouble.text, ink: INKS[trouble.level], weight: 600 }
        : { text: region.state === 'running' ? (tick === undefined ? '' : millis(tick)) : region.state, ink: INKS.good, weight: 400 },
      { text: players ? `· ${counted(players, 'player')}` : '', ink: INKS.good, weight: 400 },
    ].filter(({ text }) => text).map((part) => {
      pen.font = `${part.weight} 11px ${FONT}`;
      return { ...part, width: pen.measureText(part.text).width + 6 };
    });
    const [width, height] = [parts.reduce((sum, part) => sum + part.width, 10), 20];
    const gap = trouble ? 22 : 7;
    const [across, down] = [(at.width + width) / 2 + gap, (at.height + height) / 2 + gap];
    const label = [{ x: 0, y: down }, { x: 0, y: -down }, { x: across, y: 0 }, { x: -across, y: 0 }]
      .map(({ x, y }) => ({ x: at.x + x, y: at.y + y, width, height }))
      .filter(({ x }) => x >= width / 2 && x <= viewport.width - width / 2)
      .find((spot) => ![...labels, ...(trouble ? [] : plots)].some((other) => overlap(spot, other)));
    if (!label) continue;
    labels.push(label);

    let left = Math.round(label.x - width / 2);
    const top = Math.round(label.y - height / 2);
    pen.beginPath();
    pen.roundRect(left + 0.5, top + 0.5, width, height, 6);
    pen.fillStyle = '#101624eb';
    pen.fill();
    pen.strokeStyle = '#2b3852';
    pen.lineWidth = 1;
    pen.stroke();
    for (const part of parts) {
      pen.font = `${part.weight} 11px ${FONT}`;
      pen.fillStyle = part.ink;
      pen.fillText(part.text, left + 8, top + 11);
      left += part.width;
    }
  }
}
