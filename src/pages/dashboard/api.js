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
/** @typedef {{snapshot?: {regions?: RegionMessage[], first?: boolean}, synced?: object, change?: RegionChange, revision?: string}} Watched */

/** @typedef {{release?: string, game_version?: number}} Build */
/**
 * @typedef {object} Coordinator
 * @property {string} id
 * @property {string} address
 * @property {boolean} [directory_leader]
 * @property {boolean} [store_leader]
 * @property {boolean} [joining]
 * @property {boolean} [reachable]
 * @property {string} [lag]
 * @property {Build} [build]
 */
/**
 * @typedef {object} Status
 * @property {Coordinator[]} [coordinators]
 * @property {{name: string, address: string, state?: string, runners?: number, build?: Build}[]} [nodes]
 * @property {{name: string, address: string, region_count?: number}[]} [lost_nodes]
 * @property {string[]} [problems]
 * @property {{cluster_version?: number, game_versions?: number[], waiting_features?: string[]}} [upgrade]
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
 * @property {string} [entities_set_aside]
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

/** @typedef {{id: string, account: string, name: string, online?: boolean, location: Location}} Character */
/** @typedef {{account: string, until_unix_millis?: string, reason?: string}} Ban */
/**
 * @typedef {object} Value
 * @property {{values?: Value[]}} [list_value]
 * @property {{entries?: Record<string, Value>}} [map_value]
 */
/**
 * @typedef {object} Entity
 * @property {string} id
 * @property {string} class_name
 * @property {Location} location
 * @property {string} state
 * @property {string} region_id
 * @property {string} [node]
 * @property {string} [failure]
 * @property {string} [thing_name]
 * @property {Record<string, Value>} [attributes]
 */
/**
 * @typedef {object} Letter
 * @property {string} id
 * @property {string} state
 * @property {string} type
 * @property {{entity_id?: string, location?: Location, thing?: {class_name: string, name: string}}} recipient
 * @property {string} [kind]
 * @property {string} [reason]
 */
/**
 * @typedef {object} Profile
 * @property {number} ticks
 * @property {{hook: string, class?: string, seconds: number}[]} [hooks]
 * @property {{phase: string, seconds: number}[]} [phases]
 */

const DEADLINE_MS = 10_000;

/** The coordinator has answered with an error. */
export class Refusal extends Error {}

/**
 * What to tell the operator of a call that has failed.
 * @param {unknown} error
 */
export function explain(error) {
  const text = error instanceof Refusal ? error.message : 'the coordinator does not answer';
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/**
 * @param {string} route
 * @param {Record<string, string>} query
 * @param {RequestInit} how
 */
async function request(route, query, how) {
  // Not the page's whole address: fetch refuses one that has a key in it.
  const url = new URL(`api/${route}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(DEADLINE_MS), cache: 'no-store', ...how });
  if (!response.ok) throw new Refusal((await response.text()) || `the coordinator answered ${response.status}`);
  return response;
}

/**
 * @template T
 * @param {string} route
 * @param {Record<string, string>} [query]
 * @returns {Promise<T>}
 */
async function get(route, query = {}) {
  return (await request(route, query, {})).json();
}

/**
 * @template T
 * @param {string} route
 * @param {object} message
 * @returns {Promise<T>}
 */
export async function post(route, message) {
  const how = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(message) };
  return (await request(route, {}, how)).json();
}

/**
 * The pages of a list, up to its end or until one is enough.
 * @template {{next_page_token?: string}} P
 * @param {(token: {page_token: string}) => Promise<P>} read
 * @param {(page: P) => boolean} [isEnough]
 * @returns {Promise<P[]>}
 */
async function pages(read, isEnough = () => false) {
  const all = [];
  for (let page_token = ''; ;) {
    const page = await read({ page_token });
    all.push(page);
    page_token = page.next_page_token ?? '';
    if (!page_token || isEnough(page)) return all;
  }
}

/**
 * Every item of a list.
 * @template T
 * @param {'loads' | 'teleports' | 'bans'} name Both the route and its field.
 * @param {Record<string, string>} [query]
 * @returns {Promise<T[]>}
 */
async function list(name, query = {}) {
  /** @type {{loads?: T[], teleports?: T[], bans?: T[], next_page_token?: string}[]} */
  const all = await pages((token) => get(name, { ...query, ...token }));
  return all.flatMap((page) => page[name] ?? []);
}

/** @returns {Promise<Status>} */
export const getStatus = () => get('status');
/** @returns {Promise<{jaeger_url?: string | null}>} */
export const getSettings = () => get('settings');
/** @returns {Promise<Load[]>} */
export const listLoads = () => list('loads');
/** @type {(id_prefix: string) => Promise<Teleport[]>} */
export const listTeleports = (id_prefix) => list('teleports', { id_prefix });
/** @returns {Promise<Ban[]>} */
export const listBans = () => list('bans');
/** @type {(id: string) => Promise<{entity: Entity}>} */
export const getEntity = (id) => get('entity', { id });
/** @type {(account: string) => Promise<{characters?: Character[], ban?: Ban}>} */
export const getAccount = (account) => get('account', { account });
/** @typedef {{characters?: Character[], next_page_token?: string}} Characters */
/** @type {(who: {id: string} | {name: string}) => Promise<Characters>} */
export const findCharacters = (who) => get('characters', who);
/** @type {(page_token: string) => Promise<Characters>} */
export const listOnline = (page_token) => get('online', { page_token, page_size: '50' });
/** @type {(region_id: string) => Promise<Profile>} */
export const takeProfile = (region_id) => post('profile', { region_id });

/** @param {string} account */
export async function exportAccount(account) {
  /** @type {{ban?: Ban, characters?: object[], letters?: Letter[], next_page_token?: string}[]} */
  const all = await pages((token) => post('export', { account, ...token }));
  const [characters, letters] = [all.flatMap((page) => page.characters ?? []), all.flatMap((page) => page.letters ?? [])];
  return { account, ban: all[0]?.ban ?? null, characters, letters };
}

/** The list begins with what is set aside, so it is read only up to the first page that has a letter which just waits. */
export async function listSetAside() {
  /** @type {(page: {letters?: Letter[], next_page_token?: string}) => boolean} */
  const isPast = ({ letters = [] }) => letters.some(({ reason }) => !reason);
  /** @type {{letters?: Letter[], next_page_token?: string}[]} */
  const all = await pages((token) => post('letters', token), isPast);
  return all.flatMap((page) => page.letters ?? []).filter(({ state }) => state === 'LETTER_STATE_SET_ASIDE');
}

/**
 * Opens a stream of the changes after a revision. It begins with a snapshot if those are not all remembered.
 * @param {AbortSignal} signal
 * @param {string} after_revision
 * @returns {Promise<AsyncGenerator<Watched>>}
 */
export async function watchRegions(signal, after_revision) {
  const reader = (await request('watch', { after_revision }, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  return (async function* () {
    let rest = '';
    for (let read = await reader?.read(); read && !read.done; read = await reader?.read()) {
      const lines = (rest + read.value).split('\n');
      rest = lines.pop() ?? '';
      for (const line of lines) if (line) yield JSON.parse(line);
    }
  })();
}
