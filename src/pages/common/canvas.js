// What both pages need for drawing.

/** @typedef {CanvasRenderingContext2D} Pen */
/** @typedef {{x: number, y: number}} Pixel A place on a canvas, in CSS pixels. */
/** @typedef {{x: number, z: number}} Point A place in a world, or a direction. */

export const FONT = 'Inter, system-ui, sans-serif';
export const TURN = 2 * Math.PI;
export const reducedMotion = matchMedia('(prefers-reduced-motion: reduce)');

/** @param {HTMLCanvasElement} canvas */
export function penOf(canvas) {
  const pen = canvas.getContext('2d');
  if (!pen) throw new Error('this browser cannot draw on a canvas');
  return pen;
}

/**
 * Matches a canvas to its size on the screen, and gives a pen that draws in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function fitted(canvas) {
  const width = Math.round(canvas.clientWidth * devicePixelRatio);
  const height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = penOf(canvas);
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  return pen;
}

/**
 * @param {number} value
 * @param {number} least
 * @param {number} most
 */
export function clamp(value, least, most) {
  return Math.min(most, Math.max(least, value));
}

/**
 * A number from 0 up to 1 that follows from the text.
 * @param {string} text
 */
export function scatter(text) {
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 15), 0x85ebca6b);
  return ((hash ^ (hash >>> 13)) >>> 0) / 2 ** 32;
}

/**
 * Cuts text that would not fit a label.
 * @param {string} text
 * @param {number} most
 */
export function shorten(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join('')}…` : text;
}
