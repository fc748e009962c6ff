// Turns keys, the mouse and touches into the game's inputs.

import { penOf } from './canvas.js';
import { element, find, onRowButton, showRows, write } from './dom.js';
import { drawFigure } from './figures.js';
import { ART, spriteOf, TILES } from './tiles.js';

/** @import { Pixel, Point } from './canvas.js' */
/** @import { Input } from './messages.js' */
/** @import { Scene } from './scene.js' */
/** @import { World } from './world.js' */

const WEST = ['KeyA', 'ArrowLeft'];
const EAST = ['KeyD', 'ArrowRight'];
const NORTH = ['KeyW', 'ArrowUp'];
const SOUTH = ['KeyS', 'ArrowDown'];
const TOOLS = /** @type {const} */ (['walk', ...TILES]);
/** A held pointer acts once a tick, which keeps far below the server's limit. */
const REPEAT_MS = 50;

export class Controls {
  #scene;
  #world;
  #act;
  /** @type {typeof TOOLS[number]} */
  #tool = 'walk';
  /** @type {Set<string>} */
  #keys = new Set();
  /** @type {Pixel | undefined} */
  #pointer;
  #pressed = false;
  #lastWalk = '';
  #lastEdit = '';

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Scene} scene
   * @param {World} world
   * @param {(input: Input) => boolean} act
   */
  constructor(canvas, scene, world, act) {
    this.#scene = scene;
    this.#world = world;
    this.#act = act;

    addEventListener('keydown', (event) => this.#keyDown(event));
    addEventListener('keyup', ({ code }) => {
      this.#keys.delete(code);
      this.#steer();
    });
    // A key that is let go in another window sends no event here.
    addEventListener('blur', () => {
      this.#keys.clear();
      this.#pressed = false;
      this.#steer();
    });
    canvas.addEventListener('pointerdown', (event) => {
      if (event.button !== 0) return;
      canvas.setPointerCapture(event.pointerId);
      this.#pointer = { x: event.offsetX, y: event.offsetY };
      this.#pressed = true;
      this.#lastEdit = '';
      this.#edit();
    });
    canvas.addEventListener('pointermove', (event) => (this.#pointer = { x: event.offsetX, y: event.offsetY }));
    canvas.addEventListener('pointerleave', () => (this.#pointer = undefined));
    canvas.addEventListener('lostpointercapture', () => (this.#pressed = false));
    canvas.addEventListener('wheel', ({ deltaY }) => scene.zoom(deltaY > 0 ? 0.92 : 1 / 0.92), { passive: true });
    onRowButton('#tools', (key) => this.#choose(TOOLS.find((tool) => tool === key)));
    setInterval(() => {
      this.#steer();
      this.#edit();
    }, REPEAT_MS);
    this.showTools();
  }

  /** Says again which way the player walks, since a rewind can bring back an older answer. */
  restate() {
    this.#lastWalk = '';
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

  showTools() {
    showRows('#tools', [...TOOLS], String, (row, tool) => {
      const button = element('button', row);
      button.title = button.ariaLabel = tool === 'walk' ? 'Walk' : `Lay ${tool}`;
      button.ariaPressed = String(tool === this.#tool);
      write('kbd', String(TOOLS.indexOf(tool) + 1), row);
      const pen = penOf(find('canvas', HTMLCanvasElement, row));
      pen.clearRect(0, 0, ART, ART);
      if (tool === 'walk') drawFigure(pen, { className: 'player', name: '', step: 1 }, { x: 8, y: 14 }, ART);
      else pen.drawImage(spriteOf(this.#world.name, tool, 0), 0, 0);
    });
    const press = this.#tool === 'walk' ? 'or press where you want to go' : `and click to lay ${this.#tool}`;
    write('#hint', `Walk with WASD or the arrows, ${press}. Scroll to zoom.`);
  }

  /** @param {typeof TOOLS[number] | undefined} tool */
  #choose(tool) {
    this.#tool = tool ?? this.#tool;
    this.showTools();
  }

  /** @param {KeyboardEvent} event */
  #keyDown(event) {
    if (event.target instanceof HTMLInputElement || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.code.startsWith('Digit')) this.#choose(TOOLS[Number(event.code.at(-1)) - 1]);
    if (![...WEST, ...EAST, ...NORTH, ...SOUTH].includes(event.code)) return;
    event.preventDefault();
    this.#keys.add(event.code);
    this.#steer();
  }

  /** @returns {Point} */
  #direction() {
    if (this.#pressed && this.#pointer && this.#tool === 'walk') {
      const goal = this.#scene.pointAt(this.#pointer);
      const distance = this.#world.distanceTo(goal);
      if (distance < 0.5) return { x: 0, z: 0 };
      // Rounded, so that a steady hand sends nothing new.
      const part = (/** @type {number} */ gap) => Math.round((10 * gap) / distance) / 10;
      return { x: part(goal.x - this.#world.position.x), z: part(goal.z - this.#world.position.z) };
    }
    const held = (/** @type {string[]} */ codes) => Number(codes.some((code) => this.#keys.has(code)));
    return { x: held(EAST) - held(WEST), z: held(SOUTH) - held(NORTH) };
  }

  #steer() {
    const walk = this.#direction();
    const key = JSON.stringify(walk);
    if (key !== this.#lastWalk && this.#act({ walk })) this.#lastWalk = key;
  }

  #edit() {
    const block = this.cursor();
    if (!this.#pressed || !block || this.#tool === 'walk' || !this.#world.canEdit(block)) return;
    const edit = { ...block, tile: TILES.indexOf(this.#tool) };
    const key = JSON.stringify(edit);
    if (key !== this.#lastEdit && this.#act({ edit })) this.#lastEdit = key;
  }
}
