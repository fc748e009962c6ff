// The JSON form of marchland.play.v1, as far as this page reads it. A field at its default may be absent.

/** @typedef {{x?: number, z?: number}} Pair */
/** @typedef {Pair & {world?: string}} Location */
/** @typedef {Record<string, {int_value?: string, text_value?: string}>} Attributes */

/**
 * @typedef {object} EntityUpdate
 * @property {string} id
 * @property {string} [class_name]
 * @property {string} [player_name]
 * @property {number} [x]
 * @property {number} [z]
 * @property {Pair} [velocity]
 * @property {Attributes} [attributes]
 */

/**
 * @typedef {object} ChunkUpdate
 * @property {Pair} [chunk]
 * @property {boolean} [fresh]
 * @property {string} [terrain_json]
 * @property {{index?: number, json: string}[]} [tiles]
 * @property {boolean} [clear_entities]
 * @property {string[]} [left]
 * @property {EntityUpdate[]} [entities]
 */

/**
 * @typedef {object} Frame
 * @property {ChunkUpdate[]} [chunks]
 * @property {Pair[]} [withdrawn]
 * @property {Location} [location]
 * @property {number} [view_distance]
 * @property {string} [last_input]
 * @property {number} [arrivals]
 * @property {string} [beat]
 */

/**
 * @typedef {object} PlayResponse
 * @property {Frame} [frame]
 * @property {{gateway?: string}} [welcome]
 * @property {object} [characters]
 * @property {{entity_id: string, resume_token: string, last_input?: string}} [joined]
 * @property {object} [reset]
 * @property {{sequence?: string, message?: string}} [refusal]
 * @property {{addresses?: string[]}} [gateways]
 * @property {{reason?: string, message?: string}} [closed]
 * @property {{json: string}} [notice]
 * @property {{region_id?: string, node?: string}} [whereabouts]
 */

/**
 * What the built-in game takes.
 * @typedef {{walk: {x: number, z: number}}
 *   | {edit: {x: number, z: number, tile: number}}
 *   | {teleport: {world: string, x: number, z: number}}
 *   | {give: {to: string, gold: number}}} Input
 */

export const VERSION = 2;
/** The side of a chunk, in blocks. */
export const CHUNK = 16;
/** In chunks. */
export const VIEW_DISTANCE = 5;
/** The built-in game's limits, in blocks. */
export const EDIT_REACH = 16;
export const GIVE_REACH = 8;
