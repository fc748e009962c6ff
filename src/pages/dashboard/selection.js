// The region that is selected, and its profile.

import { explain, takeProfile } from './api.js';
import { element, find, write } from './dom.js';
import { millis, percent, place, whole } from './format.js';
import { showTerms } from './widgets.js';

/** @import { Cluster } from './cluster.js' */

const MOST_TIMES = 8;

export class Selection {
  #cluster;
  #id = '';

  /** @param {Cluster} cluster */
  constructor(cluster) {
    this.#cluster = cluster;
    element('#take-profile').addEventListener('click', () => this.#profile());
  }

  /** @param {string} id Empty for none. */
  show(id) {
    if (id !== this.#id) this.#showProfile('', []);
    this.#id = id;
    const cluster = this.#cluster;
    const [region, load] = [cluster.regions.get(id), cluster.loads.get(id)];
    element('#detail').hidden = !id || !cluster.synced;
    element('#take-profile').hidden = !region;
    write('#detail-title', `Region ${id}`);
    if (!region) return showTerms('#facts', [['State', 'merged into another, or gone cold']]);
    const [ticks, { x, z, width, height }] = [load?.last_15_seconds, region.box];
    const middle = { world: '', x: (x + width / 2) * cluster.section, z: (z + height / 2) * cluster.section };
    showTerms('#facts', Object.entries({
      World: region.world || 'global',
      ...(cluster.worlds().has(region.world) && { Position: place(middle).trim() }),
      Node: region.node || 'none',
      State: region.state,
      Epoch: region.epoch,
      Sections: `${whole(region.activeSections)} active of ${whole(region.sections)}`,
      ...(load && ticks && {
        Chunks: whole(load.chunks),
        Entities: whole(load.entities),
        Players: whole(load.players),
        'Ticks a second': (ticks.ticks_per_second ?? 0).toFixed(1),
        'Mean tick': millis(ticks.mean_tick_seconds ?? 0),
        'Longest tick': millis(ticks.longest_tick_seconds ?? 0),
        Load: percent(ticks.utilisation ?? 0),
        Cores: (ticks.cores ?? 0).toFixed(2),
      }),
    }));
  }

  async #profile() {
    const [id, button] = [this.#id, find('#take-profile', HTMLButtonElement)];
    button.disabled = true;
    this.#showProfile('Timing it for 3 s', []);
    try {
      const { ticks, hooks = [], phases = [] } = await takeProfile(id);
      const times = [
        ...hooks.map(({ hook, class: of, seconds }) => ({ name: of ? `${hook} of ${of}` : hook, seconds })),
        ...phases.map(({ phase, seconds }) => ({ name: phase, seconds })),
      ].sort((a, b) => b.seconds - a.seconds).slice(0, MOST_TIMES);
      if (id === this.#id) this.#showProfile(`In each of ${ticks} ticks:`, times.map(({ name, seconds }) => [name, millis(seconds / (ticks || 1))]));
    } catch (error) {
      if (id === this.#id) this.#showProfile(explain(error), []);
    }
    button.disabled = false;
  }

  /**
   * @param {string} note
   * @param {[string, string][]} times
   */
  #showProfile(note, times) {
    write('#profile-note', note);
    showTerms('#profile', times);
  }
}
