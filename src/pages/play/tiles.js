// The terrain's pixel art, made here so that the page needs no images.

import { penOf, scatter } from './canvas.js';

/** @import { Pen } from './canvas.js' */

/** The side of a tile, in pixels of art. */
export const ART = 16;
/** By the number that the game gives each. */
export const TILES = /** @type {const} */ (['grass', 'tree', 'water', 'sand', 'stone', 'plank']);
const VARIANTS = 8;

/** @typedef {typeof TILES[number]} Tile */
/** @typedef {Record<Tile, [base: string, dark: string, light: string]>} Palette */

/** @type {Palette} */
const OVERWORLD = {
  grass: ['#6aa84f', '#5e9a47', '#7dba5c'],
  tree: ['#2f7242', '#225636', '#46934f'],
  water: ['#3f8fd0', '#3279b8', '#8fcbf0'],
  sand: ['#e3cf94', '#d3bc7e', '#efdfad'],
  stone: ['#8e949e', '#727883', '#a6acb5'],
  plank: ['#b9844f', '#8f6238', '#cc9a63'],
};

/** @type {Palette} */
const NETHER = {
  grass: ['#66313a', '#582932', '#7b3d44'],
  tree: ['#23807d', '#185c60', '#3db0a0'],
  water: ['#ea6a25', '#c74c1b', '#ffc252'],
  sand: ['#7d6151', '#6b5144', '#907261'],
  stone: ['#443e4f', '#302b39', '#585166'],
  plank: ['#8c4a66', '#66344b', '#a35d7b'],
};

/** @param {string} world */
export function paletteOf(world) {
  return world === 'nether' ? NETHER : OVERWORLD;
}

/** @type {Map<string, HTMLCanvasElement>} */
const sprites = new Map();

/**
 * @param {string} world
 * @param {Tile} tile
 * @param {number} variant
 */
export function spriteOf(world, tile, variant) {
  const key = `${world} ${tile} ${variant}`;
  let sprite = sprites.get(key);
  if (!sprite) {
    sprite = Object.assign(document.createElement('canvas'), { width: ART, height: ART });
    let draws = 0;
    paint(penOf(sprite), paletteOf(world), tile, (below) => Math.floor(scatter(`${draws++} ${key}`) * below));
    sprites.set(key, sprite);
  }
  return sprite;
}

/**
 * @param {Pen} pen
 * @param {Palette} palette
 * @param {Tile} tile
 * @param {(below: number) => number} random
 */
function paint(pen, palette, tile, random) {
  const [base, dark, light] = palette[tile];
  /** @type {(colour: string, x: number, y: number, width: number, height: number) => void} */
  const box = (colour, x, y, width, height) => {
    pen.fillStyle = colour;
    pen.fillRect(x, y, width, height);
  };
  if (tile === 'tree') paint(pen, palette, 'grass', random);
  else box(base, 0, 0, ART, ART);

  switch (tile) {
    case 'grass':
      for (let tuft = 0; tuft < 5; tuft++) box(tuft % 2 ? light : dark, random(15), random(14), 1, 2);
      if (random(7) === 0) box('#f6e7a8', 2 + random(12), 2 + random(12), 1, 1);
      break;
    case 'sand':
      for (let grain = 0; grain < 8; grain++) box(grain % 2 ? light : dark, random(16), random(16), 1, 1);
      break;
    case 'water':
      box(dark, random(11), random(16), 5, 1);
      if (random(2)) box(light, random(13), random(16), 3, 1);
      break;
    case 'stone':
      for (const y of [0, 8]) {
        box(light, 0, y, ART, 1);
        box(dark, 0, y + 7, ART, 1);
        box(dark, y + 2 + random(4), y, 1, 8);
      }
      break;
    case 'plank':
      for (const y of [0, 4, 8, 12]) {
        box(light, random(10), y + 1, 5, 1);
        box(dark, 0, y + 3, ART, 1);
        if (random(2)) box(dark, random(16), y, 1, 3);
      }
      break;
    case 'tree':
      box('#0003', 3, 13, 10, 3);
      box('#6b4526', 7, 11, 2, 4);
      box(dark, 1, 4, 14, 6);
      box(dark, 3, 2, 10, 10);
      box(base, 2, 3, 11, 5);
      box(base, 4, 1, 8, 9);
      box(base, 6, 0, 4, 1);
      for (let leaf = 0; leaf < 4; leaf++) box(light, 4 + random(6), 2 + random(5), 2, 1);
  }
}

/**
 * Paints a canvas full of tiles.
 * @param {HTMLCanvasElement} canvas
 * @param {string} world
 * @param {(x: number, z: number) => number | undefined} tileAt From the canvas's corner. It is asked beyond the edges too.
 */
export function paintTerrain(canvas, world, tileAt) {
  const pen = penOf(canvas);
  const [, bank, foam] = paletteOf(world).water;
  /** @type {(x: number, z: number) => boolean} */
  const dry = (x, z) => (tileAt(x, z) ?? TILES.indexOf('water')) !== TILES.indexOf('water');
  for (let z = 0; z < canvas.height / ART; z++) {
    for (let x = 0; x < canvas.width / ART; x++) {
      const tile = TILES[tileAt(x, z) ?? 0] ?? 'stone';
      const [left, top] = [x * ART, z * ART];
      pen.drawImage(spriteOf(world, tile, Math.floor(scatter(`${x} ${z}`) * VARIANTS)), left, top);
      if (tile !== 'water') continue;
      pen.fillStyle = bank;
      if (dry(x, z - 1)) pen.fillRect(left, top, ART, 3);
      pen.fillStyle = foam;
      if (dry(x, z + 1)) pen.fillRect(left, top + ART - 1, ART, 1);
      if (dry(x - 1, z)) pen.fillRect(left, top, 1, ART);
      if (dry(x + 1, z)) pen.fillRect(left + ART - 1, top, 1, ART);
    }
  }
}
