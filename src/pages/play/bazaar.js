// What the page knows of the built-in game's rules.

/** @import { Point } from './canvas.js' */
/** @import { Game } from './game.js' */

/** @typedef {Game['input']} Input */
/** @typedef {import('./marchland.js').Client<Game>} Client */
/** @typedef {import('./marchland.js').Entity<Game>} Entity */
/** @typedef {import('./marchland.js').World<Game>} World */

/** In blocks a second. */
const SPEED = 6;
/** In blocks. */
const EDIT_REACH = 16;
export const GIVE_REACH = 8;

/** @type {import('./marchland.js').Steering<Input>} */
export const STEERING = {
  velocity(input) {
    if (typeof input === 'string' || !('walk' in input)) return undefined;
    const { x, z } = input.walk;
    const scale = SPEED / Math.max(1, Math.hypot(x, z));
    return { x: x * scale, z: z * scale };
  },
};

/** @param {Entity} entity */
export function nameOf(entity) {
  return entity.playerName || entity.attributes.name || entity.className;
}

/**
 * @param {Point} from
 * @param {Point} to
 */
export function distance(from, to) {
  return Math.hypot(to.x - from.x, to.z - from.z);
}

/**
 * The game measures to a block's middle.
 * @param {World} world
 * @param {Point} block
 */
export function canEdit(world, { x, z }) {
  return distance(world.position, { x: x + 0.5, z: z + 0.5 }) <= EDIT_REACH;
}
