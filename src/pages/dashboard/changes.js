// Tells what a revision of the directory did.

import { words } from './format.js';
import { Region } from './region.js';

/** @import { RegionChange } from './api.js' */

/**
 * @typedef {object} Change
 * @property {string} kind
 * @property {string} text
 * @property {Region} region As it is now, or as it last was.
 * @property {Region[]} gone Those that ceased to be.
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
    const told = tell(region);
    return told ? [{ kind: told[0], text: `#${region.id} ${told[1]}`, region, gone: kind === 'merge' ? gone : [] }] : [];
  });
  if (kind !== 'merge' && kind !== 'split') {
    changes.push(...gone.map((region) => ({ kind: 'cold', text: `#${region.id} went cold`, region, gone: [region] })));
  }

  for (const id of removed) regions.delete(id);
  for (const region of now) regions.set(region.id, region);
  return changes;
}
