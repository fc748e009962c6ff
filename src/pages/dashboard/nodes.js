// The nodes, the coordinators, and which versions they run.

import { colourOf } from './colours.js';
import { element, showRows, write } from './dom.js';
import { counted, percent, words } from './format.js';

/** @import { Build } from './api.js' */
/** @import { Cluster } from './cluster.js' */

/** A busy cluster's followers are always a few entries behind. */
const NOTABLE_LAG = 1000;

/** @param {Cluster} cluster */
export function showProcesses(cluster) {
  const { nodes = [], lost_nodes: lost = [], coordinators = [] } = cluster.status;
  const upgrade = upgradeText(cluster);
  write('#upgrade', upgrade).hidden = !upgrade;
  /** @type {(build?: Build) => string} */
  const version = (build) => (upgrade && build ? `${build.release}${build.game_version ? `, game ${build.game_version}` : ''}` : '');

  const rows = [
    ...nodes.map(({ name, address, state, runners = 0, build }) => {
      const regions = [...cluster.regions.values()].filter((region) => region.node === name);
      const { load, players } = cluster.sumOf(regions);
      const holds = [counted(regions.length, 'region'), counted(players, 'player'), version(build)].filter(Boolean).join(' · ');
      const cores = build ? `${load.toFixed(2)}${runners ? ` of ${runners}` : ''} cores` : '';
      return { name, address, holds, cores, share: Math.min(1, load / (runners || 1)), state: build ? words(state) : 'no answer' };
    }),
    ...lost.map(({ name, address, region_count: regions = 0 }) => {
      return { name, address, holds: `${counted(regions, 'region')} rewound`, cores: '', share: 0, state: 'lost' };
    }),
  ];
  showRows('#nodes', rows.sort((a, b) => a.name.localeCompare(b.name)), ({ name }) => name, (row, node) => {
    row.style.setProperty('--colour', colourOf(node.name));
    row.style.setProperty('--share', percent(node.share));
    write('.name', node.name, row);
    write('.state', node.state === 'active' ? '' : node.state, row).dataset.level = node.cores ? 'warn' : 'bad';
    write('.address', node.address, row);
    write('.load', node.cores, row);
    write('.holds', node.holds, row);
  });

  showRows('#coordinators', coordinators, ({ id }) => id, (row, coordinator) => {
    const { id, address, reachable, joining, lag = '0', build } = coordinator;
    write('.id', id, row);
    write('.address', [address, version(build)].filter(Boolean).join(' · '), row);
    const state = !reachable ? 'no answer' : joining ? 'joining' : Number(lag) >= NOTABLE_LAG ? `${lag} behind` : '';
    write('.state', state, row).dataset.level = reachable ? 'warn' : 'bad';
    element('.directory', row).hidden = !coordinator.directory_leader;
    element('.store', row).hidden = !coordinator.store_leader;
  });
}

/**
 * Empty unless an upgrade is under way.
 * @param {Cluster} cluster
 */
function upgradeText({ status: { nodes = [], coordinators = [], upgrade = {} } }) {
  const releases = [...new Set([...nodes, ...coordinators].flatMap(({ build }) => build?.release ?? []))].sort();
  const { game_versions: games = [], waiting_features: waiting = [] } = upgrade;
  return [
    releases.length > 1 && `Marchland ${releases.join(' and ')} run.`,
    games.length > 1 && `Versions ${games.join(' and ')} of the game may run.`,
    (games.length > 1 || waiting.length > 0) && 'The upgrade is not finalized.',
  ].filter(Boolean).join(' ');
}
