// The pixel art of entities.

import { penOf, scatter, TURN } from './canvas.js';
import { ART } from './tiles.js';

/** @import { Pen, Pixel } from './canvas.js' */

const BODY = ['.occcccco.', 'occcccccco', 'osccccccso', '.oddddddo.'];
const FACE = ['.osssssso.', '.osossoso.', '.osssssso.'];
const LEGS = [
  ['.oddooddo.', '.ooo..ooo.'],
  ['.oddooooo.', '.ooo......'],
  ['.oooooddo.', '......ooo.'],
];
const PLAYER = ['..oooooo..', '.ohhhhhho.', '.ohhhhhho.', ...FACE, ...BODY];
const TRADER = ['...oooo...', '..oyyyyo..', '.oyhhhhyo.', 'oyyyyyyyyo', ...FACE, ...BODY];
const CART = ['.oooooooooo.', 'oyyyyyyyyyyo', 'ohhhhhhhhhho', 'ohhhhhhhhhho', '.oooooooooo.', '.oso....oso.', '..o......o..'];
const MARKER = ['oooooo..', 'ohcccco.', 'ohccccco', 'ohdddoo.', 'ohooo...', 'oho.....', 'oho.....', 'oho.....', 'ooo.....'];
const HUES = 12;

/** @type {Map<string, HTMLCanvasElement>} */
const sprites = new Map();

/**
 * @param {string} className
 * @param {number} hue
 * @param {number} step
 */
function spriteOf(className, hue, step) {
  const key = `${className} ${hue} ${step}`;
  const known = sprites.get(key);
  if (known) return known;

  const legs = LEGS[step] ?? [];
  const rows = { player: [...PLAYER, ...legs], trader: [...TRADER, ...legs], cart: CART }[className] ?? MARKER;
  const saturation = className === 'trader' ? 25 : 80;
  /** @type {Record<string, string>} */
  const inks = {
    o: '#231c2b',
    s: '#f3c9a0',
    h: '#7a4a28',
    y: '#f0cf6b',
    c: `hsl(${hue} ${saturation}% 60%)`,
    d: `hsl(${hue} ${saturation}% 36%)`,
  };
  const sprite = Object.assign(document.createElement('canvas'), { width: rows[0]?.length, height: rows.length });
  const pen = penOf(sprite);
  rows.forEach((row, y) => {
    [...row].forEach((ink, x) => {
      pen.fillStyle = inks[ink] ?? 'transparent';
      pen.fillRect(x, y, 1, 1);
    });
  });
  sprites.set(key, sprite);
  return sprite;
}

/**
 * Draws a figure with its feet at a pixel, and gives the height that it took.
 * @param {Pen} pen
 * @param {{className: string, name: string, step: number}} figure `step` is 0 standing, and 1 or 2 in a stride.
 * @param {Pixel} feet
 * @param {number} block The side of a block, in pixels.
 */
export function drawFigure(pen, { className, name, step }, feet, block) {
  const sprite = spriteOf(className, (Math.floor(scatter(name) * HUES) * 360) / HUES, step);
  const scale = Math.max(1, Math.round((1.3 * block) / ART));
  const [width, height] = [sprite.width * scale, sprite.height * scale];
  pen.fillStyle = '#0004';
  pen.beginPath();
  pen.ellipse(feet.x, feet.y, width * 0.55, width * 0.2, 0, 0, TURN);
  pen.fill();
  pen.drawImage(sprite, Math.round(feet.x - width / 2), Math.round(feet.y - height), width, height);
  return height;
}
