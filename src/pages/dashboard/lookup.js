// The box that finds a place, a region, an entity, a player or a trace.

import { explain, findCharacters, getAccount, getEntity } from './api.js';
import { element, find, onRowButton, write } from './dom.js';
import { place, valueText, words } from './format.js';
import { AccountPanel, showCharacters } from './players.js';
import { showTerms } from './widgets.js';

/** @import { Cluster } from './cluster.js' */
/** @import { WorldMap } from './map.js' */

const COORDINATES = /^(?:([a-z][\w#-]*)\s+)?(-?[\d.]+)[\s,]+(-?[\d.]+)$/;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;
const TRACE = /^[\da-f]{32}$/i;

export class Lookup {
  /** What the open panel is for. */
  text = '';
  #cluster;
  #map;
  #changed;
  #account = new AccountPanel();

  /**
   * @param {Cluster} cluster
   * @param {WorldMap} map
   * @param {() => void} changed
   */
  constructor(cluster, map, changed) {
    this.#cluster = cluster;
    this.#map = map;
    this.#changed = changed;
    element('#find').addEventListener('submit', (event) => {
      event.preventDefault();
      this.open(find('#find input', HTMLInputElement).value.trim());
    });
    element('#close-found').addEventListener('click', () => this.open(''));
    for (const list of ['#online', '#matches', '#characters', '#bans']) onRowButton(list, (key) => this.open(key));
  }

  /**
   * @param {string} text Empty closes the panel.
   * @param {boolean} [movesMap]
   */
  async open(text, movesMap = true) {
    const [, world = '', x, z] = COORDINATES.exec(text) ?? [];
    const region = /^#\d+$/.test(text) && this.#cluster.regions.get(text.slice(1));
    const isPlace = [x, z].every((it) => Number.isFinite(Number(it))) && (!world || this.#cluster.worlds().has(world));
    if (isPlace) this.#map.goTo({ world, x: Number(x), z: Number(z) });
    if (region) this.#map.showRegion(region);
    this.text = isPlace || region ? '' : text;

    this.#account.hide();
    showTerms('#entity', []);
    showCharacters('#matches', []);
    write('#found-title', this.text);
    write('#found-note', 'Looking');
    element('#found').hidden = !this.text;
    this.#changed();
    if (!this.text) return;
    element('#found').scrollIntoView({ block: 'nearest' });
    const note = await this.#find(text, movesMap).catch(explain);
    if (text === this.text) write('#found-note', note);
    this.#changed();
  }

  /**
   * Returns what is to be said above the results. An account's name may look like an id, so that is tried first.
   * @param {string} text
   * @param {boolean} movesMap
   */
  async #find(text, movesMap) {
    const looksLikeId = UUID.test(text) || TRACE.test(text);
    // Before an upgrade is finalized accounts cannot be read, and entities can.
    const account = await getAccount(text).catch((error) => (looksLikeId ? undefined : Promise.reject(error)));
    const isAccount = Boolean(account?.ban || account?.characters?.length);
    if (text !== this.text) return '';
    if (looksLikeId && !isAccount) {
      find('#teleport-search', HTMLInputElement).value = text;
      return UUID.test(text) ? this.#findEntity(text, movesMap) : 'Its teleport is listed below the map, if it is remembered.';
    }
    const { characters = [], next_page_token: more } = await findCharacters({ name: text });
    const [others, accounts] = [characters.filter((it) => it.account !== text), new Set(characters.map((it) => it.account))];
    const only = isAccount ? text : accounts.size === 1 ? characters[0]?.account : undefined;
    if (text !== this.text) return '';
    showCharacters('#matches', others.filter((it) => it.account !== only));
    if (only) await this.#account.show(only);
    if (more) return 'These are the first of those with this name.';
    return only || others.length ? '' : 'No character has this account or name.';
  }

  /**
   * @param {string} id
   * @param {boolean} movesMap
   */
  async #findEntity(id, movesMap) {
    const [{ entity }, { characters = [] }] = await Promise.all([getEntity(id), findCharacters({ id })]);
    if (id !== this.text) return '';
    if (movesMap && !entity.thing_name) this.#map.goTo(entity.location);
    const facts = {
      Class: entity.class_name,
      ...(entity.thing_name ? { Name: entity.thing_name } : { Location: place(entity.location) }),
      State: words(entity.state),
      ...(entity.node && { Region: `${entity.region_id}, on ${entity.node}` }),
      ...(entity.failure && { 'Set aside': entity.failure }),
    };
    /** @type {[string, string][]} */
    const attributes = Object.entries(entity.attributes ?? {}).map(([name, value]) => [name, valueText(value)]);
    showTerms('#entity', [...Object.entries(facts), ...attributes]);
    if (characters[0]) await this.#account.show(characters[0].account);
    return '';
  }
}
