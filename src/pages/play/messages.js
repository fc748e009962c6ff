// The JSON form of marchland.play.v1, as far as this page reads it. A field at its default may be absent.

/** @typedef {{x?: number, z?: number}} Pair */
/** @typedef {Pair & {world?: string}} Location */
/** @typedef {Record<string, {int_value?: string, text_value?: string}>} Attributes */

/**
 * @typedef {object} EntityChange
 * @property {number} [handle]
 * @property {string} [id]
 * @property {string} [class_name]
 * @property {string} [player_name]
 * @property {Pair & {velocity?: Pair, held?: boolean}} [pose]
 * @property {Attributes} [attributes]
 */

/**
 * @typedef {object} TerrainUpdate
 * @property {Pair} [chunk]
 * @property {boolean} [fresh]
 * @property {string} [terrain_json]
 * @property {{index?: number, json: string}[]} [tiles]
 * @property {string} [stamp]
 */

/**
 * @typedef {object} Update
 * @property {number} [elapsed]
 * @property {Location} [location]
 * @property {number} [view_distance]
 * @property {string} [last_input]
 * @property {number} [arrivals]
 * @property {string} [beat]
 * @property {Pair[]} [withdrawn]
 * @property {TerrainUpdate[]} [chunks]
 * @property {boolean} [clear_entities]
 * @property {number[]} [gone]
 * @property {EntityChange[]} [entities]
 * @property {number[]} [motion]
 */

/**
 * Version 2, which a cluster speaks until its upgrade is finalized, has frames in place of updates.
 * @typedef {Pair & {id: string, class_name?: string, player_name?: string, velocity?: Pair, attributes?: Attributes}} EntityUpdate
 * @typedef {TerrainUpdate & {clear_entities?: boolean, left?: string[], entities?: EntityUpdate[]}} ChunkUpdate
 * @typedef {Omit<Update, 'chunks'> & {chunks?: ChunkUpdate[]}} Frame
 */

/**
 * The chunks that a resume names.
 * @typedef {{world: string, kept: {x: number, z: number, count: number, stamp: string}[]}} Kept
 */

/**
 * @typedef {object} PlayResponse
 * @property {Update} [update]
 * @property {Frame} [frame]
 * @property {{data?: string, last?: boolean}} [part]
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

export const VERSION = 3;
/** The side of a chunk, in blocks. */
export const CHUNK = 16;
/** In chunks. */
export const VIEW_DISTANCE = 5;
/** The built-in game's limits, in blocks. */
export const EDIT_REACH = 16;
export const GIVE_REACH = 8;
