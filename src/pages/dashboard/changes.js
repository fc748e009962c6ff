// Tells what the revisions of the directory did.

import { counted, words } from './format.js';
import { Region } from './region.js';

/** @import { RegionChange } from './api.js' */

/**
 * @typedef {object} Change
 * @property {string} kind
 * @property {string} text
 * @property {Region} region As it is now, or as it last was.
 * @property {Region[]} gone Those that ceased to be.
 * @property {string} from The node that the region had before.
 */

/** @param {Region[]} regions */
function named(regions) {
  return regions.map(({ id }) => `#${id}`).join(', ');
}

/**
 * Applies a revision, and gives what is worth telling of it. A border that only shifts is not.
 * @param {Map<string, Region>} regions
 * @param {RegionChange} revision
 * @returns {Change[]}
 */
export function applyRevision(regions, { upserted = [], removed = [], cause }) {
  const kind = words(cause);
  const now = upserted.map((message) => new Region(message));
  const gone = removed.flatMap((id) => regions.get(id) ?? []);
  const kept = now.filter(({ id }) => regions.has(id));

  /** @type {(region: Region) => [kind: string, text: string] | undefined} */
  const tell = (region) => {
    const before = regions.get(region.id);
    if (kind === 'merge' && gone.length) return [kind, `took in ${named(gone)}, on ${region.node}`];
    if (kind === 'split' && !before) return [kind, `split from ${named([...kept, ...gone])}, on ${region.node}`];
    if (!before) return ['new', region.node ? `began on ${region.node}` : 'began, and waits for a node'];
    if (kind === 'restart') return [kind, 'started again from its last commit'];
    if (kind === 'quarantine') return [kind, 'kept crashing, and is stopped'];
    if (before.node === region.node) return undefined;
    if (!region.node) return ['failover', `lost ${before.node}, and waits for a node`];
    if (!before.node) return ['failover', `resumed on ${region.node}`];
    return [kind === 'failover' ? kind : 'move', `went from ${before.node} to ${region.node}`];
  };
  const changes = now.flatMap((region) => {
    const [told, from] = [tell(region), regions.get(region.id)?.node ?? ''];
    return told ? [{ kind: told[0], text: `#${region.id} ${told[1]}`, region, gone: kind === 'merge' ? gone : [], from }] : [];
  });
  if (kind !== 'merge' && kind !== 'split') {
    changes.push(...gone.map((region) => ({ kind: 'cold', text: `#${region.id} went cold`, region, gone: [region], from: '' })));
  }

  for (const id of removed) regions.delete(id);
  for (const region of now) regions.set(region.id, region);
  return changes;
}

/** Changes of one kind that come this soon after each other share a line. */
const BURST_MS = 3000;
const MOST_LINES = 200;

/** @typedef {{number: number, time: number, kind: string, text: string, from: string, count: number, to: Set<string>}} Line */

export class ChangeLog {
  /** @type {Line[]} Newest first. */
  lines = [];
  /** Whether older lines have been dropped. */
  isCut = false;

  /**
   * @param {Change} change
   * @param {number} time
   */
  add({ kind, text, from, region }, time) {
    const sinceGap = this.lines.findIndex((line) => line.kind === 'gap');
    const isLike = (/** @type {Line} */ line) => line.kind === kind && line.from === from && time - line.time < BURST_MS;
    const burst = this.lines.slice(0, sinceGap < 0 ? undefined : sinceGap).find(isLike);
    if (!burst) return this.#push({ time, kind, text, from, count: 1, to: new Set([region.node]) });
    burst.to.add(region.node);
    const [count, to] = [burst.count + 1, [...burst.to].map((node) => node || 'no node').sort().join(', ')];
    const isMove = kind === 'move' || kind === 'failover';
    const summary = isMove ? `${counted(count, 'region')} went from ${from || 'no node'} to ${to}` : `${text}, and ${count - 1} more`;
    Object.assign(burst, { time, count, text: summary });
  }

  /**
   * Notes a time in which the page heard nothing.
   * @param {string} text
   * @param {number} time
   */
  addGap(text, time) {
    if (this.lines[0]?.kind === 'gap') this.lines.shift();
    this.#push({ time, kind: 'gap', text, from: '', count: 1, to: new Set() });
  }

  /** @param {Omit<Line, 'number'>} line */
  #push(line) {
    this.lines.unshift({ ...line, number: (this.lines[0]?.number ?? 0) + 1 });
    this.isCut ||= this.lines.splice(MOST_LINES).length > 0;
  }
}
