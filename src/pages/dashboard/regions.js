// The list of regions. Its rows keep their order, so that a click lands where it was aimed.

import { colourOf } from './colours.js';
import { element, find, showRows, write } from './dom.js';
import { counted, millis } from './format.js';
import { isHeld } from './widgets.js';

/** @import { Cluster } from './cluster.js' */
/** @import { Region } from './region.js' */

const MOST_ROWS = 100;

export class RegionList {
  #cluster;
  #search = find('#region-search', HTMLInputElement);
  #sort = find('#region-sort', HTMLSelectElement);
  /** @type {string[]} The ids of the rows. */
  #shown = [];
  /** @type {Map<string, number>} Each region's figure when the order was chosen. Fresh ones would reorder the rows each second. */
  #figures = new Map();

  /**
   * @param {Cluster} cluster
   * @param {() => void} changed
   */
  constructor(cluster, changed) {
    this.#cluster = cluster;
    const sortAnew = () => {
      this.#figures.clear();
      this.#shown = [];
      changed();
    };
    for (const control of [this.#search, this.#sort]) control.addEventListener('input', sortAnew);
    element('#sort-again').addEventListener('click', sortAnew);
  }

  /** @param {string} selected */
  show(selected) {
    const cluster = this.#cluster;
    const terms = this.#search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matching = [...cluster.regions.values()].filter((region) => terms.every((term) => this.#matches(region, term)));
    if (!isHeld('#regions') || !this.#shown.length) {
      this.#shown = matching.sort((a, b) => this.#compare(a, b) || Number(a.id) - Number(b.id)).slice(0, MOST_ROWS).map(({ id }) => id);
    }
    const unlisted = matching.length - this.#shown.length;
    write('#more', unlisted > 0 ? `and ${counted(unlisted, 'more region')}` : matching.length ? '' : 'No region matches.');
    element('#sort-again').hidden = !this.#figures.size;
    showRows('#regions', this.#shown, String, (row, id) => {
      const region = cluster.regions.get(id);
      const button = find('button', HTMLButtonElement, row);
      [button.disabled, button.ariaPressed] = [!region, String(id === selected)];
      if (region) this.#fill(row, region);
    });
  }

  /**
   * @param {Region} region
   * @param {string} term
   */
  #matches(region, term) {
    const texts = [region.node, region.world || 'global', region.state];
    if (/^#?\d+$/.test(term)) return region.id === term.replace('#', '') || region.node === term;
    // A term that is a node's whole name means that node, or `a` would match nearly all.
    if (this.#cluster.status.nodes?.some(({ name }) => name.toLowerCase() === term)) return region.node.toLowerCase() === term;
    return texts.some((text) => text.toLowerCase().includes(term));
  }

  /**
   * @param {Region} a
   * @param {Region} b
   */
  #compare(a, b) {
    switch (this.#sort.value) {
      case '': return this.#cluster.severityOf(b) - this.#cluster.severityOf(a);
      case 'id': return 0;
      case 'node': return a.node.localeCompare(b.node);
      default: return this.#figureOf(b) - this.#figureOf(a);
    }
  }

  /** @param {Region} region */
  #figureOf({ id }) {
    const load = this.#cluster.loads.get(id);
    if (load?.last_15_seconds && !this.#figures.has(id)) {
      const figure = this.#sort.value === 'tick' ? this.#cluster.tickOf(id) : this.#sort.value === 'players' ? load.players : load.entities;
      this.#figures.set(id, Number(figure ?? 0));
    }
    return this.#figures.get(id) ?? -1;
  }

  /**
   * @param {HTMLElement} row
   * @param {Region} region
   */
  #fill(row, region) {
    const cluster = this.#cluster;
    const [seconds, trouble, load] = [cluster.tickOf(region.id), cluster.troubleOf(region), cluster.loads.get(region.id)];
    const counts = { players: counted(Number(load?.players ?? 0), 'player'), entities: `${load?.entities ?? 0} entities` };
    const count = this.#sort.value === 'players' || this.#sort.value === 'entities' ? counts[this.#sort.value] : '';
    row.style.setProperty('--colour', colourOf(region.node));
    write('.id', `#${region.id}`, row);
    write('.node', region.node, row);
    write('.world', [region.world || 'global', count].filter(Boolean).join(' · '), row);
    write('.trouble', trouble?.text ?? (region.state === 'running' ? '' : region.state), row).dataset.level = trouble?.level ?? '';
    write('.tick', seconds === undefined ? '–' : millis(seconds), row).dataset.level = trouble?.level ?? '';

    const history = cluster.tickHistory.get(region.id) ?? [];
    const peak = Math.max(...history) || 1;
    const line = history.map((each, at) => `${at / (history.length - 1 || 1)},${1 - each / peak}`).join(' ');
    find('polyline', SVGElement, row).setAttribute('points', line);
    find('polygon', SVGElement, row).setAttribute('points', `0,1 ${line} 1,1`);
  }
}
