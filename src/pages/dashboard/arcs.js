// Teleports on the map: a spark that flies along an arc, and a trail that fades.

import { clamp, FONT, reducedMotion, scatter, TURN } from './canvas.js';
import { teleportKey } from './cluster.js';
import { colourOf } from './colours.js';

/** @import { Location, Teleport } from './api.js' */
/** @import { Pen, Pixel } from './canvas.js' */
/** @import { Cluster } from './cluster.js' */
/** @import { Viewport } from './viewport.js' */

/** @typedef {{teleport: Teleport, start: number, bend: number, from: string, to: string}} Arc */
/** @typedef {[Pixel, Pixel, Pixel]} Curve A quadratic's start, control and end. */

const FLIGHT_MS = 1400;
const LANDING_MS = 600;
const TRAIL_MS = 20_000;
/** Teleports are polled, so each lot is let go over this long. */
const SPREAD_MS = 1000;
const MOST_ARCS = 120;
/** How far above its end in this world an arc to another leaves the map, in pixels. */
const PORTAL_RISE = 56;

export class Arcs {
  /** @type {Arc[]} */
  #arcs = [];

  /**
   * @param {Teleport[]} teleports Oldest first.
   * @param {Cluster} cluster
   * @param {number} now
   */
  add(teleports, cluster, now) {
    // By the nodes' clocks alone, since the browser's may be far off.
    const newest = Number(cluster.teleports.at(-1)?.began_unix_millis ?? 0);
    for (const teleport of teleports.slice(-MOST_ARCS)) {
      this.#arcs.push({
        teleport,
        start: now + SPREAD_MS - (newest - Number(teleport.began_unix_millis ?? 0)),
        bend: scatter(teleportKey(teleport)),
        from: colourOf(teleport.node),
        to: colourOf(cluster.nodeAt(teleport.destination) || teleport.node),
      });
    }
    this.#arcs = this.#arcs.filter(({ start }) => now - start < TRAIL_MS).slice(-MOST_ARCS);
  }

  /**
   * True while a spark is still to move. Trails fade slowly enough for the polls to redraw them.
   * @param {Pen} pen
   * @param {Viewport} viewport
   * @param {string} world
   * @param {number} now
   */
  draw(pen, viewport, world, now) {
    let moving = false;
    pen.save();
    pen.lineCap = 'round';
    pen.font = `10px ${FONT}`;
    pen.textAlign = 'center';
    for (const arc of this.#arcs) {
      const { origin, destination } = arc.teleport;
      if (origin.world !== world && destination.world !== world) continue;
      const age = reducedMotion.matches ? Math.max(now - arc.start, 2 * FLIGHT_MS) : now - arc.start;
      moving ||= age < 2 * FLIGHT_MS;
      // A trail into nowhere would puzzle once its words have gone.
      if (age < 0 || age > (origin.world === destination.world ? TRAIL_MS : 2 * FLIGHT_MS)) continue;
      const curve = curveOf(arc, viewport, world);
      drawArc(pen, arc, curve, age);
      if (origin.world === destination.world) continue;
      const [text, end] = origin.world === world ? [`to ${destination.world}`, curve[2]] : [`from ${origin.world}`, curve[0]];
      pen.globalAlpha = Math.min(1, 2 * Math.sin((Math.PI * age) / (2 * FLIGHT_MS)));
      pen.fillStyle = '#aab6cc';
      pen.fillText(text, end.x, end.y - 9);
    }
    pen.restore();
    return moving;
  }
}

/**
 * @param {Arc} arc
 * @param {Viewport} viewport
 * @param {string} world
 * @returns {Curve}
 */
function curveOf({ teleport: { origin, destination }, bend }, viewport, world) {
  /** @type {(location: Location) => Pixel} */
  const pixelOf = ({ x = 0, z = 0 }) => viewport.pixelOf({ x, z });
  if (origin.world !== destination.world) {
    const leaving = origin.world === world;
    const here = pixelOf(leaving ? origin : destination);
    const beyond = { x: here.x + (leaving ? 1 : -1) * (30 + 24 * bend), y: here.y - PORTAL_RISE };
    const control = { x: here.x, y: beyond.y + 14 };
    return leaving ? [here, control, beyond] : [beyond, control, here];
  }
  const [a, b] = [pixelOf(origin), pixelOf(destination)];
  // Always to the same hand, so that the way there and the way back part.
  const bow = 0.1 + 0.16 * bend;
  return [a, { x: (a.x + b.x) / 2 + (b.y - a.y) * bow, y: (a.y + b.y) / 2 - (b.x - a.x) * bow }, b];
}

/**
 * The curve's blossom: its point at `t` if both are `t`, and otherwise the control of the part between them.
 * @param {Curve} curve
 * @param {number} s
 * @param {number} t
 * @returns {Pixel}
 */
function blossom([a, b, c], s, t) {
  const [first, last] = [(1 - s) * (1 - t), s * t];
  const middle = 1 - first - last;
  return { x: first * a.x + middle * b.x + last * c.x, y: first * a.y + middle * b.y + last * c.y };
}

/**
 * @param {Pen} pen
 * @param {Curve} curve
 * @param {[from: number, to: number]} part
 * @param {[from: string, to: string]} colours
 */
function strokePart(pen, curve, [from, to], colours) {
  const [start, control, end] = [blossom(curve, from, from), blossom(curve, from, to), blossom(curve, to, to)];
  const ink = pen.createLinearGradient(start.x, start.y, end.x, end.y);
  colours.forEach((colour, stop) => ink.addColorStop(stop, colour));
  pen.strokeStyle = ink;
  pen.beginPath();
  pen.moveTo(start.x, start.y);
  pen.quadraticCurveTo(control.x, control.y, end.x, end.y);
  pen.stroke();
}

/**
 * @param {Pen} pen
 * @param {Arc} arc
 * @param {Curve} curve
 * @param {number} age
 */
function drawArc(pen, { from, to }, curve, age) {
  const flown = (/** @type {number} */ ms) => (1 - Math.cos(Math.PI * clamp(ms / FLIGHT_MS, 0, 1))) / 2;
  const head = flown(age);
  pen.globalAlpha = 0.75 * (1 - age / TRAIL_MS) ** 1.5;
  pen.lineWidth = 1.1;
  strokePart(pen, curve, [0, head], [from, to]);
  if (age > FLIGHT_MS + LANDING_MS) return;

  const landed = Math.max(0, age - FLIGHT_MS) / LANDING_MS;
  pen.globalAlpha = 1 - landed;
  pen.lineWidth = 2.5;
  strokePart(pen, curve, [flown(age - 380), head], [`${from}00`, to]);
  const { x, y } = blossom(curve, head, head);
  const radius = 11 + 26 * landed;
  const spark = pen.createRadialGradient(x, y, 0, x, y, radius);
  spark.addColorStop(0.2, '#fff');
  spark.addColorStop(0.32, `${to}90`);
  spark.addColorStop(1, `${to}00`);
  pen.fillStyle = spark;
  pen.beginPath();
  pen.arc(x, y, radius, 0, TURN);
  pen.fill();
}
