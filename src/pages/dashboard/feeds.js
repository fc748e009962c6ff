// The lists of changes and of teleports.

import { listTeleports } from './api.js';
import { byTime, teleportKey } from './cluster.js';
import { colourOf } from './colours.js';
import { element, find, showRows, write } from './dom.js';
import { place, timeOfDay } from './format.js';
import { isHeld } from './widgets.js';

/** @import { Teleport } from './api.js' */
/** @import { Cluster } from './cluster.js' */

const MOST_TELEPORTS = 50;

/** @param {Cluster} cluster */
export function showChanges({ changes }) {
  element('#older-changes').hidden = !changes.isCut;
  showRows('#changes', changes.lines, ({ number }) => String(number), (row, { time, kind, text }) => {
    write('time', timeOfDay(time), row);
    write('.kind', kind, row).dataset.kind = kind;
    write('.text', text, row);
  });
}

export class TeleportList {
  #cluster;
  #search = find('#teleport-search', HTMLInputElement);
  /** @type {Teleport[]} What the nodes remember of the id that was last looked for. */
  #found = [];
  /** The id that the rows were last shown for. */
  #shownFor = '';

  /**
   * @param {Cluster} cluster
   * @param {() => void} changed
   */
  constructor(cluster, changed) {
    this.#cluster = cluster;
    this.#search.addEventListener('input', changed);
  }

  get #wanted() {
    return this.#search.value.trim().toLowerCase();
  }

  /** Asks the nodes, which remember further back than this page may have been open. */
  async look() {
    this.#found = this.#wanted ? await listTeleports(this.#wanted) : [];
  }

  show() {
    const [cluster, wanted] = [this.#cluster, this.#wanted];
    if (isHeld('#teleports') && wanted === this.#shownFor) return;
    this.#shownFor = wanted;
    const all = new Map([...cluster.teleports, ...this.#found].map((teleport) => [teleportKey(teleport), teleport]));
    const matching = [...all.values()].filter((it) => it.entity_id.startsWith(wanted) || it.trace_id?.startsWith(wanted));
    write('#no-teleports', wanted ? 'None that is remembered has such an id.' : 'None between regions lately.');
    showRows('#teleports', matching.sort(byTime).slice(-MOST_TELEPORTS).reverse(), teleportKey, (row, teleport) => {
      const { origin, destination, node, trace_id: trace = '' } = teleport;
      write('time', timeOfDay(Number(teleport.began_unix_millis ?? 0)), row);
      write('.origin', place(origin), row).title = `On node ${node}`;
      write('.destination', place(destination), row);
      element('.from', row).style.setProperty('--colour', colourOf(node));
      element('.to', row).style.setProperty('--colour', colourOf(cluster.nodeAt(destination)));
      write('.entity', teleport.entity_id, row);
      write('.trace', trace, row);
      const link = find('a', HTMLAnchorElement, row);
      link.hidden = !cluster.jaegerUrl || !trace;
      if (!link.hidden) link.href = `${cluster.jaegerUrl}/trace/${encodeURIComponent(trace)}`;
    });
  }
}
