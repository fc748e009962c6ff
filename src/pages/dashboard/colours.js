// A colour for each node, which it keeps for as long as the page is open.

import { TURN } from './canvas.js';

const PALETTE = ['#4cc9f0', '#fbbf4a', '#f472b6', '#6ee7a0', '#a78bfa', '#fb8a4c', '#d4e157', '#6b8cff', '#2dd4bf', '#e9d5c0'];
const NO_NODE = '#64748b';
const GOLDEN_ANGLE = 2.39996;

/** @type {Map<string, string>} */
const colours = new Map();

/**
 * As `#rrggbb`, so that an alpha can be appended.
 * @param {string} node
 */
export function colourOf(node) {
  if (!node) return NO_NODE;
  const colour = colours.get(node) ?? PALETTE[colours.size] ?? onWheel(colours.size * GOLDEN_ANGLE);
  colours.set(node, colour);
  return colour;
}

/** @param {number} angle */
function onWheel(angle) {
  const channel = (/** @type {number} */ third) => Math.round(170 + 80 * Math.cos(angle + (third * TURN) / 3));
  return `#${[0, 1, 2].map((third) => channel(third).toString(16)).join('')}`;
}
