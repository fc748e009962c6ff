// Draws the world around the player, and the minimap.

import { canEdit, nameOf } from './bazaar.js';
import { clamp, fitted, FONT, reducedMotion, shorten, TURN } from './canvas.js';
import { drawFigure } from './figures.js';
import { CHUNK } from './marchland.js';
import { ART, paintTerrain } from './tiles.js';

/** @import { Client, Entity } from './bazaar.js' */
/** @import { Pen, Pixel, Point } from './canvas.js' */
/** @import { Chunk } from './marchland.js' */

const DARK = '#0a0e17';
const ARRIVAL_MS = 600;

export class Scene {
  #canvas;
  #minimap;
  #client;
  #world;
  /** The side of a block, in pixels. */
  #block = 32;
  /** @type {Point} */
  #camera = { x: 0, z: 0 };
  /** @type {WeakMap<Chunk, {edition: number, canvas: HTMLCanvasElement}>} */
  #pictures = new WeakMap();
  #arrival = { count: 0, time: -Infinity };

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {HTMLCanvasElement} minimap
   * @param {Client} client
   */
  constructor(canvas, minimap, client) {
    this.#canvas = canvas;
    this.#minimap = minimap;
    this.#client = client;
    this.#world = client.world;
  }

  /** @param {number} factor */
  zoom(factor) {
    this.#block = clamp(this.#block * factor, 12, 64);
  }

  /**
   * @param {Pixel} pixel
   * @returns {Point}
   */
  pointAt({ x, y }) {
    return {
      x: this.#camera.x + (x - this.#canvas.clientWidth / 2) / this.#block,
      z: this.#camera.z + (y - this.#canvas.clientHeight / 2) / this.#block,
    };
  }

  /**
   * @param {number} now
   * @param {Point} [cursor] The block that a click would edit.
   */
  draw(now, cursor) {
    const entities = this.#world.entities().sort((a, b) => a.z - b.z);
    const { own, arrivals } = this.#world;
    if (own) this.#camera = this.#client.positionOf(own, now);
    if (arrivals !== this.#arrival.count) this.#arrival = { count: arrivals, time: now };
    const pen = fitted(this.#canvas);
    const { clientWidth: width, clientHeight: height } = this.#canvas;
    const block = this.#block;
    /** @type {(point: Point) => Pixel} */
    const pixelOf = ({ x, z }) => ({
      x: Math.round(width / 2 + (x - this.#camera.x) * block),
      y: Math.round(height / 2 + (z - this.#camera.z) * block),
    });
    pen.imageSmoothingEnabled = false;
    this.#drawTerrain(pen, width, height, pixelOf);

    if (cursor) {
      const { x, y } = pixelOf(cursor);
      pen.strokeStyle = canEdit(this.#world, cursor) ? '#fff' : '#ff5d5d';
      pen.lineWidth = 2;
      pen.strokeRect(x, y, block, block);
    }

    const heads = entities.flatMap((entity) => {
      const feet = pixelOf(this.#client.positionOf(entity, now));
      if (Math.abs(feet.x - width / 2) > width / 2 + 100 || Math.abs(feet.y - height / 2) > height / 2 + 100) return [];
      const step = entity.velocity.x || entity.velocity.z ? 1 + (Math.floor(now / 140) % 2) : 0;
      const tall = drawFigure(pen, { className: entity.className, name: nameOf(entity), step }, feet, block);
      return [{ entity, head: { x: feet.x, y: feet.y - tall } }];
    });
    // Players' names go on top.
    heads.sort((a, b) => Number(Boolean(a.entity.playerName)) - Number(Boolean(b.entity.playerName)));
    for (const { entity, head } of heads) drawName(pen, entity, head, entity.id === this.#world.ownId);

    const arrived = (now - this.#arrival.time) / ARRIVAL_MS;
    if (arrived < 1 && !reducedMotion.matches) {
      pen.strokeStyle = `rgb(255 255 255 / ${1 - arrived})`;
      pen.lineWidth = 4;
      pen.beginPath();
      pen.arc(width / 2, height / 2, Math.sqrt(arrived) * 4 * block, 0, TURN);
      pen.stroke();
    }
  }

  drawMinimap() {
    const side = this.#minimap.clientWidth;
    if (!side) return;
    const pen = fitted(this.#minimap);
    const { position, viewDistance, ownId } = this.#world;
    const block = side / (2 * viewDistance * CHUNK);
    /** @type {(point: Point) => Pixel} */
    const pixelOf = ({ x, z }) => ({
      x: Math.round(side / 2 + (x - position.x) * block),
      y: Math.round(side / 2 + (z - position.z) * block),
    });
    this.#drawTerrain(pen, side, side, pixelOf);
    for (const entity of this.#world.entities()) {
      const { x, y } = pixelOf(entity);
      pen.fillStyle = entity.id === ownId ? '#fbbf4a' : entity.playerName ? '#fff' : '#231c2b';
      pen.strokeStyle = DARK;
      pen.beginPath();
      pen.arc(x, y, entity.playerName ? 3 : 1, 0, TURN);
      pen.fill();
      pen.stroke();
    }
  }

  /**
   * @param {Pen} pen
   * @param {number} width
   * @param {number} height
   * @param {(point: Point) => Pixel} pixelOf
   */
  #drawTerrain(pen, width, height, pixelOf) {
    pen.fillStyle = DARK;
    pen.fillRect(0, 0, width, height);
    for (const chunk of this.#world.chunks()) {
      const from = pixelOf({ x: chunk.x * CHUNK, z: chunk.z * CHUNK });
      const to = pixelOf({ x: (chunk.x + 1) * CHUNK, z: (chunk.z + 1) * CHUNK });
      if (to.x < 0 || to.y < 0 || from.x > width || from.y > height) continue;
      pen.drawImage(this.#pictureOf(chunk), from.x, from.y, to.x - from.x, to.y - from.y);
    }
  }

  /** @param {Chunk} chunk */
  #pictureOf(chunk) {
    const known = this.#pictures.get(chunk);
    // A shore is drawn from the tiles on both sides of it, so the neighbours count too.
    const editionAt = (/** @type {number[]} */ [x = 0, z = 0]) => this.#world.chunk(chunk.x + x, chunk.z + z)?.edition ?? 0;
    const edition = Math.max(...[[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]].map(editionAt));
    if (known?.edition === edition) return known.canvas;
    const side = CHUNK * ART;
    const canvas = known?.canvas ?? Object.assign(document.createElement('canvas'), { width: side, height: side });
    paintTerrain(canvas, this.#world.name, (x, z) => {
      const tile = this.#world.tileAt(chunk.x * CHUNK + x, chunk.z * CHUNK + z);
      return typeof tile === 'number' ? tile : undefined;
    });
    this.#pictures.set(chunk, { edition, canvas });
    return canvas;
  }
}

/**
 * @param {Pen} pen
 * @param {Entity} entity
 * @param {Pixel} head
 * @param {boolean} own
 */
function drawName(pen, entity, head, own) {
  pen.font = entity.playerName ? `600 12px ${FONT}` : `10px ${FONT}`;
  pen.textBaseline = 'middle';
  // Isolated, so that the ellipsis of a right-to-left name is at its end.
  const name = `\u2068${shorten(nameOf(entity), 20)}\u2069`;
  const gold = entity.attributes.gold ? `  ${entity.attributes.gold}` : '';
  const nameWidth = pen.measureText(name).width;
  const width = nameWidth + pen.measureText(gold).width;
  const left = Math.round(head.x - width / 2);
  pen.fillStyle = entity.playerName ? '#101624e0' : '#10162490';
  pen.beginPath();
  pen.roundRect(left - 6, head.y - 21, width + 12, 17, 8);
  pen.fill();
  pen.fillStyle = own ? '#7cc4ff' : '#fff';
  pen.fillText(name, left, head.y - 12);
  pen.fillStyle = '#fbd26a';
  pen.fillText(gold, left + nameWidth, head.y - 12);
}
