// The live map of one world.

import { Arcs } from './arcs.js';
import { clamp, fitted, FONT, reducedMotion, TURN } from './canvas.js';
import { colourOf } from './colours.js';
import { drawGrid } from './grid.js';
import { drawAlarm, drawGlow, drawLabels, drawRegion, leastCell, overlap, plot } from './land.js';
import { around } from './region.js';
import { Viewport } from './viewport.js';

/** @import { Location, Teleport } from './api.js' */
/** @import { Pen, Pixel } from './canvas.js' */
/** @import { Change } from './changes.js' */
/** @import { Cluster } from './cluster.js' */
/** @import { Plot } from './land.js' */
/** @import { Box, Region } from './region.js' */

const RIPPLE_MS = 3000;
const FADE_MS = 900;
/** The least breadth that a fit shows, in sections. */
const LEAST_BREADTH = 12;
/** Beyond this many regions, their glows would be a haze. */
const MOST_GLOWS = 100;
const PLACE_SCALE = 0.25;

export class WorldMap {
  world = '';
  selected = '';
  #canvas;
  #cluster;
  #viewport;
  #arcs = new Arcs();
  /** @type {(Change & {start: number})[]} */
  #ripples = [];
  /** @type {Plot[]} */
  #plots = [];
  #due = false;
  /** When the last frame of a glide was drawn. */
  #glided = 0;

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Cluster} cluster
   * @param {() => void} selectionChanged
   */
  constructor(canvas, cluster, selectionChanged) {
    this.#canvas = canvas;
    this.#cluster = cluster;
    this.#viewport = new Viewport(canvas, () => this.redraw(), (pixel) => {
      this.selected = this.#regionAt(pixel)?.id ?? '';
      selectionChanged();
    });
  }

  /**
   * @param {string} world
   * @param {string} [selected]
   */
  showWorld(world, selected = '') {
    this.world = world;
    this.selected = selected;
    this.fit();
    this.#follow();
    this.#viewport.glide(Infinity);
  }

  /** @param {Region} region */
  showRegion(region) {
    if (region.sections) {
      this.world = region.world;
      this.#viewport.following = false;
      this.#show(region.box);
    }
    this.selected = region.id;
  }

  /**
   * @param {Location} location In the world that is shown, unless it names one.
   * @param {number} [scale] Pixels to a block.
   */
  goTo({ world, x = 0, z = 0 }, scale = PLACE_SCALE) {
    this.world = world || this.world;
    this.#viewport.jump({ x, z, scale });
    this.redraw();
  }

  /** Where the map is headed, unless it keeps every region in sight. */
  get view() {
    return this.#viewport.following ? undefined : this.#viewport.goal;
  }

  fit() {
    this.#viewport.following = true;
    this.redraw();
  }

  /** @param {number} factor */
  zoom(factor) {
    this.#viewport.zoom(factor);
    this.redraw();
  }

  /** @param {Change[]} changes */
  addChanges(changes) {
    const start = performance.now();
    this.#ripples = this.#ripples.filter((ripple) => start - ripple.start < RIPPLE_MS);
    this.#ripples.push(...changes.map((change) => ({ ...change, start })));
  }

  /** @param {Teleport[]} teleports */
  addTeleports(teleports) {
    this.#arcs.add(teleports, this.#cluster, performance.now());
  }

  /** Draws at the next frame, and after that only while something moves. */
  redraw() {
    if (this.#due) return;
    this.#due = true;
    requestAnimationFrame(() => {
      this.#due = false;
      if (this.#draw(performance.now())) this.redraw();
    });
  }

  /** @param {Pixel} pixel */
  #regionAt(pixel) {
    const near = this.#plots.filter((at) => overlap(at, { ...pixel, width: 8, height: 8 }));
    // One region's box can hold another.
    return near.sort((a, b) => a.region.sections - b.region.sections)[0]?.region;
  }

  /** @param {Box} box In sections. */
  #show({ x, z, width, height }) {
    const { section } = this.#cluster;
    const [wide, high] = [Math.max(width, LEAST_BREADTH), Math.max(height, LEAST_BREADTH)];
    this.#viewport.show({
      x: (x - (wide - width) / 2) * section,
      z: (z - (high - height) / 2) * section,
      width: wide * section,
      height: high * section,
    });
  }

  #follow() {
    const regions = this.#cluster.regionsIn(this.world);
    if (this.#viewport.following && regions.length) this.#show(around(regions.map(({ box }) => box)));
  }

  /** @param {number} now */
  #draw(now) {
    const [viewport, cluster] = [this.#viewport, this.#cluster];
    const { width, height } = viewport;
    this.#follow();
    const gliding = viewport.glide(this.#glided ? now - this.#glided : 16);
    this.#glided = gliding ? now : 0;

    const regions = cluster.regionsIn(this.world);
    const least = leastCell(viewport, regions.length);
    const plotOf = (/** @type {Region} */ region) => plot(region, viewport, cluster.section, least);
    const screen = { x: width / 2, y: height / 2, width: width + 100, height: height + 100 };
    this.#plots = regions.map(plotOf).filter((at) => overlap(at, screen));

    const pen = fitted(this.#canvas);
    pen.clearRect(0, 0, width, height);
    drawGrid(pen, viewport);
    if (this.#plots.length <= MOST_GLOWS) for (const at of this.#plots) drawGlow(pen, at);
    const flying = this.#arcs.draw(pen, viewport, this.world, now);
    for (const at of this.#plots) drawRegion(pen, at, { selected: at.region.id === this.selected });
    for (const at of this.#plots) {
      const trouble = cluster.troubleOf(at.region);
      if (trouble) drawAlarm(pen, at, trouble.level);
    }
    drawLabels(pen, this.#plots, cluster, viewport);
    const ripples = this.#ripples.filter(
      ({ region, start }) => region.sections && region.world === this.world && now - start < RIPPLE_MS,
    );
    for (const ripple of ripples) drawRipple(pen, ripple, now - ripple.start, plotOf);
    return gliding || flying || ripples.length > 0;
  }
}

/**
 * Rings spread from a region that changed, or close on one that merged, under a word that says how.
 * @param {Pen} pen
 * @param {Change} change
 * @param {number} age
 * @param {(region: Region) => Plot} plotOf
 */
function drawRipple(pen, { kind, region, gone }, age, plotOf) {
  const { x, y, width, height } = plotOf(region);
  pen.save();
  if (!reducedMotion.matches) {
    if (age < FADE_MS) for (const old of gone) drawRegion(pen, plotOf(old), { alpha: 1 - age / FADE_MS });
    pen.strokeStyle = colourOf(region.node);
    pen.lineWidth = 1.5;
    for (const delay of [0, 0.2, 0.4]) {
      const part = clamp((age / RIPPLE_MS - delay) / 0.6, 0, 1);
      pen.globalAlpha = 0.7 * Math.sin(Math.PI * part);
      pen.beginPath();
      pen.arc(x, y, Math.hypot(width, height) / 2 + 34 * (kind === 'merge' ? 1 - part : part), 0, TURN);
      pen.stroke();
    }
  }
  pen.globalAlpha = Math.min(1, (RIPPLE_MS - age) / FADE_MS);
  pen.font = `600 11px ${FONT}`;
  pen.textAlign = 'center';
  pen.lineJoin = 'round';
  pen.lineWidth = 4;
  pen.strokeStyle = '#0a0e17';
  pen.fillStyle = '#fff';
  pen.strokeText(kind, x, y - height / 2 - 12);
  pen.fillText(kind, x, y - height / 2 - 12);
  pen.restore();
}
