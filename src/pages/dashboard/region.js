// A region and its shape.

import { words } from './format.js';

/** @import { Pair, RegionMessage } from './api.js' */
/** @import { Point } from './canvas.js' */

/** @typedef {{x: number, z: number, width: number, height: number}} Box */

/**
 * The smallest box around some others.
 * @param {Box[]} boxes
 * @returns {Box}
 */
export function around(boxes) {
  if (!boxes.length) return { x: 0, z: 0, width: 0, height: 0 };
  let [x, z, right, bottom] = [Infinity, Infinity, -Infinity, -Infinity];
  for (const box of boxes) {
    [x, z] = [Math.min(x, box.x), Math.min(z, box.z)];
    [right, bottom] = [Math.max(right, box.x + box.width), Math.max(bottom, box.z + box.height)];
  }
  return { x, z, width: right - x, height: bottom - z };
}

/** @param {Pair[]} [sections] */
function points(sections = []) {
  return sections.map(({ x = 0, z = 0 }) => ({ x, z }));
}

export class Region {
  #active;
  #all;
  #keys;
  /** @type {{land: Path2D, cells: Path2D, active: Path2D, border: Path2D} | undefined} */
  #paths;

  /** @param {RegionMessage} message */
  constructor(message) {
    this.id = message.id ?? '0';
    /** Empty for the global region. */
    this.world = message.world ?? '';
    this.node = message.node ?? '';
    this.epoch = message.epoch ?? '0';
    this.state = words(message.state);
    this.#active = points(message.active_sections);
    this.#all = [...this.#active, ...points(message.other_sections)];
    this.#keys = new Set(this.#all.map(({ x, z }) => `${x},${z}`));
    this.activeSections = this.#active.length;
    this.sections = this.#all.length;
    /** In sections. */
    this.box = around(this.#all.map((section) => ({ ...section, width: 1, height: 1 })));
  }

  /** @param {Point} point In sections. */
  holds({ x, z }) {
    return this.#keys.has(`${Math.floor(x)},${Math.floor(z)}`);
  }

  /** In sections, from the corner of the box: paths lose precision far from their origin. */
  paths() {
    if (this.#paths) return this.#paths;
    const [land, cells, active, border] = [new Path2D(), new Path2D(), new Path2D(), new Path2D()];
    /** @type {(path: Path2D, section: Point) => void} */
    const cell = (path, { x, z }) => path.roundRect(x - this.box.x + 0.07, z - this.box.z + 0.07, 0.86, 0.86, 0.12);
    for (const section of this.#active) cell(active, section);
    for (const section of this.#all) {
      cell(cells, section);
      const [x, z] = [section.x - this.box.x, section.z - this.box.z];
      land.rect(x, z, 1, 1);
      for (const side of [0, 1]) {
        if (!this.holds({ x: section.x + 2 * side - 1, z: section.z })) {
          border.moveTo(x + side, z);
          border.lineTo(x + side, z + 1);
        }
        if (!this.holds({ x: section.x, z: section.z + 2 * side - 1 })) {
          border.moveTo(x, z + side);
          border.lineTo(x + 1, z + side);
        }
      }
    }
    return (this.#paths = { land, cells, active, border });
  }
}
