// What is wrong, and the totals.

import { element, showRows, write } from './dom.js';
import { counted, millis, whole } from './format.js';
import { showTerms } from './widgets.js';

/** @import { Cluster } from './cluster.js' */

const MOST_PROBLEMS = 4;
const MOST_ALARMS = 3;

/**
 * @param {Cluster} cluster
 * @param {string} world
 */
export function showHeader(cluster, world) {
  const [level, text] = health(cluster);
  write('#health', text).dataset.level = level;
  showTotals(cluster);
  showWorlds(cluster, world);
  showAlarms(cluster);
}

/**
 * @param {Cluster} cluster
 * @returns {[level: string, text: string]}
 */
function health({ status: { problems = [] }, faults, synced }) {
  const [fault] = faults.values();
  if (faults.has('status') || (fault && !problems.length)) return ['bad', faults.get('status') ?? fault ?? ''];
  const more = problems.length > MOST_PROBLEMS ? [`and ${problems.length - MOST_PROBLEMS} more`] : [];
  const text = [...problems.slice(0, MOST_PROBLEMS), ...more].join('; ');
  if (text) return ['bad', text.charAt(0).toUpperCase() + text.slice(1)];
  return synced ? ['good', 'Live'] : ['warn', 'Connecting'];
}

/** @param {Cluster} cluster */
function showTotals(cluster) {
  const { status: { nodes = [], lost_nodes: lost = [], stale }, faults } = cluster;
  const { players, entities, slowest, isWhole } = cluster.sumOf([...cluster.regions.values()]);
  const [isKnown, answering] = [cluster.synced && !faults.has('status') && !stale, nodes.filter(({ build }) => build).length];
  /** @type {(figure: string) => string} */
  const measured = (figure) => (!isKnown || faults.has('loads') || !cluster.loads.size ? '?' : isWhole ? figure : `≥ ${figure}`);
  const all = nodes.length + lost.length;
  showTerms('#totals', [
    ['Nodes', !isKnown ? '?' : answering < all ? `${answering} of ${all}` : whole(all)],
    ['Regions', isKnown ? whole(cluster.regions.size) : '?'],
    ['Players', measured(whole(players))],
    ['Entities', measured(whole(entities))],
    ['Slowest region', measured(millis(slowest))],
  ]);
}

/**
 * @param {Cluster} cluster
 * @param {string} shown
 */
function showWorlds(cluster, shown) {
  const worlds = cluster.worlds();
  element('#bare').hidden = !cluster.synced || worlds.has(shown);
  if (shown && !worlds.has(shown)) worlds.set(shown, 0);
  showRows('#worlds', [...worlds.keys()].sort(), String, (row, world) => {
    write('.name', world, row);
    write('.count', whole(worlds.get(world)), row);
    element('button', row).ariaPressed = String(world === shown);
  });
}

/** @param {Cluster} cluster */
function showAlarms(cluster) {
  const troubled = [...cluster.regions.values()]
    .filter((region) => cluster.troubleOf(region))
    .sort((a, b) => cluster.severityOf(b) - cluster.severityOf(a) || Number(a.id) - Number(b.id));
  showRows('#alarms', troubled.slice(0, MOST_ALARMS), ({ id }) => id, (row, region) => {
    const trouble = cluster.troubleOf(region);
    write('button', `Region ${region.id}${region.node && ` on ${region.node}`}: ${trouble?.text}`, row).dataset.level = trouble?.level;
  });
  write('#more-alarms', troubled.length > MOST_ALARMS ? `and ${counted(troubled.length - MOST_ALARMS, 'more region')}` : '');
}
