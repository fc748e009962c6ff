// Turns keys, the mouse and touches into the game's inputs.

import { canEdit, distance } from './bazaar.js';
import { penOf } from './canvas.js';
import { element, find, onRowButton, showRows, write } from './dom.js';
import { drawFigure } from './figures.js';
import { ART, spriteOf, TILES } from './tiles.js';

/** @import { Pixel, Point } from './canvas.js' */
/** @import { Client } from './bazaar.js' */
/** @import { Scene } from './scene.js' */


const WEST = ['KeyA', 'ArrowLeft'];
const EAST = ['KeyD', 'ArrowRight'];
const NORTH = ['KeyW', 'ArrowUp'];
const SOUTH = ['KeyS', 'ArrowDown'];
const TOOLS = /** @type {const} */ (['walk', ...TILES]);
/** A held pointer acts once a tick, which keeps far below the server's limit. */
const REPEAT_MS = 50;
/** A walk to a point slows down within this many blocks of it, and ends within that many. */
const SLOWING = 1.5;
const ARRIVED = 0.25;

export class Controls {
  #scene;
  #client;
  /** @type {typeof TOOLS[number]} */
  #tool = 'walk';
  /** @type {Set<string>} */
  #keys = new Set();
  /** @type {Pixel | undefined} */
  #pointer;
  #pressed = false;
  /**
   * Where the player has pressed to walk to.
   * @type {Point | undefined}
   */
  #goal;
  #seen = { world: '', arrivals: 0 };
  #lastWalk = '';
  #lastEdit = '';

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Scene} scene
   * @param {Client} client
   * @param {AbortSignal} signal
   */
  constructor(canvas, scene, client, signal) {
    this.#scene = scene;
    this.#client = client;

    addEventListener('keydown', (event) => this.#keyDown(event), { signal });
    addEventListener('keyup', ({ code }) => {
      this.#keys.delete(code);
      this.#steer();
    }, { signal });
    // A key that is let go in another window sends no event here, and a hidden page cannot steer.
    addEventListener('blur', () => {
      this.#keys.clear();
      this.#pressed = false;
      this.#goal = undefined;
      this.#steer();
    }, { signal });
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#pointer = { x: event.offsetX, y: event.offsetY };
      this.#pressed = true;
      this.#lastEdit = '';
      this.#steer();
      this.#edit();
    }, { signal });
    canvas.addEventListener('pointermove', (event) => (this.#pointer = { x: event.offsetX, y: event.offsetY }), { signal });
    canvas.addEventListener('pointerleave', () => (this.#pointer = undefined), { signal });
    for (const end of ['pointerup', 'lostpointercapture']) canvas.addEventListener(end, () => (this.#pressed = false), { signal });
    canvas.addEventListener('wheel', ({ deltaY }) => scene.zoom(deltaY > 0 ? 0.92 : 1 / 0.92), { passive: true, signal });
    onRowButton('#tools', (key) => this.#choose(TOOLS.find((tool) => tool === key)), signal);
    const timer = setInterval(() => {
      this.#steer();
      this.#edit();
    }, REPEAT_MS);
    signal.addEventListener('abort', () => clearInterval(timer));
    // The game stops a player who is cut off, and a rewind can bring back an older walk.
    client.on('joined', () => (this.#lastWalk = ''));
    client.on('reset', () => (this.#lastWalk = ''));
    client.on('frame', () => this.#noticeArrival());
    this.#showTools();
  }

  /**
   * The block that a click would edit.
   * @returns {Point | undefined}
   */
  cursor() {
    if (!this.#pointer || this.#tool === 'walk') return undefined;
    const { x, z } = this.#scene.pointAt(this.#pointer);
    return { x: Math.floor(x), z: Math.floor(z) };
  }

  #noticeArrival() {
    const { name, arrivals } = this.#client.world;
    if (name === this.#seen.world && arrivals === this.#seen.arrivals) return;
    this.#seen = { world: name, arrivals };
    this.#goal = undefined;
    this.#showTools();
  }

  #showTools() {
    showRows('#tools', [...TOOLS], String, (row, tool) => {
      const button = element('button', row);
      button.title = button.ariaLabel = tool === 'walk' ? 'Walk' : `Lay ${tool}`;
      button.ariaPressed = String(tool === this.#tool);
      write('kbd', String(TOOLS.indexOf(tool) + 1), row);
      const pen = penOf(find('canvas', HTMLCanvasElement, row));
      pen.clearRect(0, 0, ART, ART);
      if (tool === 'walk') drawFigure(pen, { className: 'player', name: '', step: 1 }, { x: 8, y: 14 }, ART);
      else pen.drawImage(spriteOf(this.#client.world.name, tool, 0), 0, 0);
    });
    const press = this.#tool === 'walk' ? 'or press where you want to go' : `and click to lay ${this.#tool}`;
    write('#hint', `Walk with WASD or the arrows, ${press}. Scroll to zoom.`);
  }

  /** @param {typeof TOOLS[number] | undefined} tool */
  #choose(tool) {
    this.#tool = tool ?? this.#tool;
    this.#showTools();
  }

  /** @param {KeyboardEvent} event */
  #keyDown(event) {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.code.startsWith('Digit')) this.#choose(TOOLS[Number(event.code.at(-1)) - 1]);
    if (![...WEST, ...EAST, ...NORTH, ...SOUTH].includes(event.code)) return;
    event.preventDefault();
    this.#keys.add(event.code);
    this.#goal = undefined;
    this.#steer();
  }

  /** @returns {Point} */
  #direction() {
    if (this.#pressed && this.#pointer && this.#tool === 'walk') this.#goal = this.#scene.pointAt(this.#pointer);
    const { own } = this.#client.world;
    if (this.#goal && own) {
      const here = this.#client.positionOf(own);
      const away = distance(here, this.#goal);
      // Rounded, so that a steady hand sends nothing new.
      const part = (/** @type {number} */ gap) => Math.round((10 * gap) / Math.max(away, SLOWING)) / 10;
      if (away > ARRIVED) return { x: part(this.#goal.x - here.x), z: part(this.#goal.z - here.z) };
      this.#goal = undefined;
    }
    const held = (/** @type {string[]} */ codes) => Number(codes.some((code) => this.#keys.has(code)));
    return { x: held(EAST) - held(WEST), z: held(SOUTH) - held(NORTH) };
  }

  #steer() {
    const walk = this.#direction();
    const key = JSON.stringify(walk);
    if (key !== this.#lastWalk && this.#client.send({ walk })) this.#lastWalk = key;
  }

  #edit() {
    const block = this.cursor();
    if (!this.#pressed || !block || this.#tool === 'walk' || !canEdit(this.#client.world, block)) return;
    const edit = { ...block, tile: TILES.indexOf(this.#tool) };
    const key = JSON.stringify(edit);
    if (key !== this.#lastEdit && this.#client.send({ edit })) this.#lastEdit = key;
  }
}
