// Which part of a world the map shows, and the gestures that change it.

import { clamp, reducedMotion } from './canvas.js';

/** @import { Pixel, Point } from './canvas.js' */
/** @import { Box } from './region.js' */

/** @typedef {Point & {scale: number}} View The middle, in blocks, and pixels to a block. */

/** From the whole of a world to single chunks. */
const LEAST_SCALE = 4e-6;
const MOST_SCALE = 4;
/** Room for labels and buttons around what is fitted, in pixels. */
const MARGIN = 76;
const GLIDE_MS = 110;
const KEY_STEP = 120;
/** A pointer that moves fewer pixels than this has clicked. */
const SLOP = 5;

export class Viewport {
  /** @type {View} */
  view = { x: 0, z: 0, scale: 0.05 };
  /** Whether it keeps every region in sight, which it does until the user moves it. */
  following = true;
  width = 0;
  height = 0;
  #goal = this.view;
  /** @type {Map<number, Pixel>} */
  #pointers = new Map();
  #dragged = 0;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {() => void} changed
   * @param {(pixel: Pixel) => void} clicked
   */
  constructor(canvas, changed, clicked) {
    /** @type {(event: MouseEvent) => Pixel} */
    const pixelOf = (event) => ({ x: event.offsetX, y: event.offsetY });
    new ResizeObserver(() => {
      [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
      changed();
    }).observe(canvas);
    canvas.addEventListener('pointerdown', (event) => {
      canvas.setPointerCapture(event.pointerId);
      if (!this.#pointers.size) this.#dragged = 0;
      this.#pointers.set(event.pointerId, pixelOf(event));
    });
    canvas.addEventListener('pointermove', (event) => {
      if (this.#drag(event.pointerId, pixelOf(event))) changed();
    });
    canvas.addEventListener('lostpointercapture', (event) => this.#pointers.delete(event.pointerId));
    canvas.addEventListener('click', (event) => {
      if (this.#dragged < SLOP) clicked(pixelOf(event));
    });
    canvas.addEventListener('wheel', (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
      // A pinch on a trackpad comes as small turns of the wheel, with Ctrl.
      this.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), pixelOf(event));
      this.view = this.#goal;
      changed();
    }, { passive: false });
    canvas.addEventListener('keydown', (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || !this.#key(event.key)) return;
      event.preventDefault();
      changed();
    });
  }

  /**
   * @param {Point} point
   * @returns {Pixel}
   */
  pixelOf({ x, z }) {
    const { view } = this;
    return { x: this.width / 2 + (x - view.x) * view.scale, y: this.height / 2 + (z - view.z) * view.scale };
  }

  /**
   * @param {Pixel} pixel
   * @returns {Point}
   */
  pointAt({ x, y }) {
    const { view } = this;
    return { x: view.x + (x - this.width / 2) / view.scale, z: view.z + (y - this.height / 2) / view.scale };
  }

  /**
   * @param {number} factor
   * @param {Pixel} about Stays where it is.
   */
  zoom(factor, about = { x: this.width / 2, y: this.height / 2 }) {
    const { x, z, scale: before } = this.#goal;
    const scale = clamp(before * factor, LEAST_SCALE, MOST_SCALE);
    const shift = 1 / before - 1 / scale;
    this.#goal = { x: x + (about.x - this.width / 2) * shift, z: z + (about.y - this.height / 2) * shift, scale };
    this.following = false;
  }

  get goal() {
    return this.#goal;
  }

  /** @param {View} view */
  jump({ x, z, scale }) {
    this.view = this.#goal = { x, z, scale: clamp(scale, LEAST_SCALE, MOST_SCALE) };
    this.following = false;
  }

  /** @param {Box} box In blocks. */
  show({ x, z, width, height }) {
    const room = (/** @type {number} */ side) => Math.max(side / 2, side - 2 * MARGIN);
    const scale = clamp(Math.min(room(this.width) / width, room(this.height) / height), LEAST_SCALE, MOST_SCALE);
    this.#goal = { x: x + width / 2, z: z + height / 2, scale };
  }

  /**
   * Moves towards where it was sent. False once it is there.
   * @param {number} elapsed In milliseconds.
   */
  glide(elapsed) {
    const [from, to] = [this.view, this.#goal];
    const share = reducedMotion.matches ? 1 : 1 - Math.exp(-elapsed / GLIDE_MS);
    // The breadth in view eases, and not the scale, so that the goal never leaves the screen.
    const scale = 1 / (1 / from.scale + (1 / to.scale - 1 / from.scale) * share);
    const next = { x: from.x + (to.x - from.x) * share, z: from.z + (to.z - from.z) * share, scale };
    const near = Math.hypot(to.x - next.x, to.z - next.z) * to.scale < 0.5 && Math.abs(scale / to.scale - 1) < 0.002;
    this.view = near ? to : next;
    return !near;
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  #pan(x, y) {
    const goal = this.#goal;
    this.#goal = { x: goal.x - x / goal.scale, z: goal.z - y / goal.scale, scale: goal.scale };
    this.following = false;
  }

  /**
   * @param {number} id
   * @param {Pixel} to
   */
  #drag(id, to) {
    const from = this.#pointers.get(id);
    if (!from) return false;
    this.#pointers.set(id, to);
    this.#dragged += Math.hypot(to.x - from.x, to.y - from.y);
    if (this.#dragged < SLOP) return false;
    this.#goal = this.view;
    const other = [...this.#pointers].find(([each]) => each !== id)?.[1];
    const gap = (/** @type {Pixel} */ a, /** @type {Pixel} */ b) => Math.max(1, Math.hypot(a.x - b.x, a.y - b.y));
    if (other) this.zoom(gap(to, other) / gap(from, other), other);
    else this.#pan(to.x - from.x, to.y - from.y);
    this.view = this.#goal;
    return true;
  }

  /** @param {string} key */
  #key(key) {
    if (key === 'ArrowLeft') this.#pan(KEY_STEP, 0);
    else if (key === 'ArrowRight') this.#pan(-KEY_STEP, 0);
    else if (key === 'ArrowUp') this.#pan(0, KEY_STEP);
    else if (key === 'ArrowDown') this.#pan(0, -KEY_STEP);
    else if (key === '+' || key === '=') this.zoom(2);
    else if (key === '-') this.zoom(0.5);
    else if (key === '0') this.following = true;
    else return false;
    return true;
  }
}
