// The coordinator's routes, which give the JSON form of public calls. A field at its default may be absent.

/** @typedef {{x?: number, z?: number}} Pair */
/** @typedef {Pair & {world?: string}} Location */

/**
 * @typedef {object} RegionMessage
 * @property {string} [id]
 * @property {string} [world]
 * @property {string} [node]
 * @property {string} [epoch]
 * @property {string} [state]
 * @property {Pair[]} [active_sections]
 * @property {Pair[]} [other_sections]
 */

/** @typedef {{upserted?: RegionMessage[], removed?: string[], cause?: string}} RegionChange */
/** @typedef {{snapshot?: {regions?: RegionMessage[], first?: boolean}, synced?: object, change?: RegionChange}} Watched */

/**
 * @typedef {object} Status
 * @property {{id: string, address: string, directory_leader?: boolean, store_leader?: boolean, joining?: boolean}[]} [coordinators]
 * @property {{name: string, address: string, state?: string}[]} [nodes]
 * @property {number} [section_size]
 * @property {boolean} [stale]
 */

/**
 * @typedef {object} Load
 * @property {RegionMessage} region
 * @property {{ticks_per_second?: number, mean_tick_seconds?: number, longest_tick_seconds?: number, utilisation?: number, cores?: number}} [last_15_seconds]
 * @property {string} [chunks]
 * @property {string} [entities]
 * @property {string} [players]
 */

/**
 * @typedef {object} Teleport
 * @property {string} entity_id
 * @property {Location} origin
 * @property {Location} destination
 * @property {string} node
 * @property {string} [trace_id]
 * @property {string} [began_unix_millis]
 */

const DEADLINE_MS = 10_000;

/**
 * @param {string} route
 * @param {AbortSignal} signal
 */
async function request(route, signal) {
  // Not the page's whole address: fetch refuses one that has a key in it.
  const response = await fetch(new URL(`api/${route}`, location.origin + location.pathname), { signal, cache: 'no-store' });
  if (!response.ok) throw new Error((await response.text()) || `The coordinator answered ${response.status}`);
  return response;
}

/**
 * @template T
 * @param {string} route
 * @returns {Promise<T>}
 */
async function get(route) {
  return (await request(route, AbortSignal.timeout(DEADLINE_MS))).json();
}

/**
 * Every page of a list.
 * @template T
 * @param {'loads' | 'teleports'} name Both the route and its field.
 * @returns {Promise<T[]>}
 */
async function list(name) {
  /** @type {T[]} */
  const items = [];
  let token = '';
  do {
    /** @type {{loads?: T[], teleports?: T[], next_page_token?: string}} */
    const page = await get(token ? `${name}?page_token=${encodeURIComponent(token)}` : name);
    items.push(...(page[name] ?? []));
    token = page.next_page_token ?? '';
  } while (token);
  return items;
}

/** @returns {Promise<Status>} */
export const getStatus = () => get('status');
/** @returns {Promise<{jaeger_url?: string | null}>} */
export const getSettings = () => get('settings');
/** @returns {Promise<Load[]>} */
export const listLoads = () => list('loads');
/** @returns {Promise<Teleport[]>} */
export const listTeleports = () => list('teleports');

/**
 * Calls back with a snapshot and then each change, until the stream ends.
 * @param {AbortSignal} signal
 * @param {(message: Watched) => void} heard
 */
export async function watchRegions(signal, heard) {
  const reader = (await request('watch', signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
    const lines = (rest + read.value).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines) if (line) heard(JSON.parse(line));
  }
}
