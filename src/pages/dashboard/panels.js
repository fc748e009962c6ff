// The figures and lists around the map.

import { teleportKey } from './cluster.js';
import { colourOf } from './colours.js';
import { element, find, showRows, write } from './dom.js';
import { counted, millis, percent, place, tickLevel, timeOfDay, whole, words } from './format.js';

/** @import { Cluster } from './cluster.js' */
/** @import { Region } from './region.js' */

const MOST_REGIONS = 50;
const MOST_TELEPORTS = 30;

/**
 * @param {Cluster} cluster
 * @param {{world: string, selected: string}} map
 */
export function showPanels(cluster, { world, selected }) {
  showTotals(cluster);
  showWorlds(cluster, world);
  showNodes(cluster);
  showCoordinators(cluster);
  showRegions(cluster, selected);
  showDetail(cluster, cluster.regions.get(selected));
  showChanges(cluster);
  // A list that scrolled under the pointer would send a click to the wrong trace.
  if (!element('#teleports').matches(':hover, :has(:focus-visible)')) showTeleports(cluster);
}

/**
 * @param {string} selector
 * @param {Record<string, string>} terms
 */
function showTerms(selector, terms) {
  showRows(selector, Object.entries(terms), ([term]) => term, (row, [term, value]) => {
    write('dt', term, row);
    write('dd', value, row);
  });
}

/**
 * @param {Cluster} cluster
 * @param {Region[]} regions
 */
function sumOf(cluster, regions) {
  const sum = { players: 0, entities: 0, load: 0, slowest: 0 };
  for (const { id } of regions) {
    const load = cluster.loads.get(id);
    sum.players += Number(load?.players ?? 0);
    sum.entities += Number(load?.entities ?? 0);
    sum.load += load?.last_15_seconds?.cores ?? 0;
    sum.slowest = Math.max(sum.slowest, cluster.tickOf(id) ?? 0);
  }
  return sum;
}

/** @param {Cluster} cluster */
function showTotals(cluster) {
  const { players, entities, slowest } = sumOf(cluster, [...cluster.regions.values()]);
  showTerms('#totals', {
    Nodes: whole(cluster.status.nodes?.length),
    Regions: whole(cluster.regions.size),
    Players: whole(players),
    Entities: whole(entities),
    'Slowest region': millis(slowest),
  });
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
function showNodes(cluster) {
  const nodes = (cluster.status.nodes ?? []).map((node) => {
    const regions = [...cluster.regions.values()].filter((region) => region.node === node.name);
    return { ...node, regions: regions.length, ...sumOf(cluster, regions) };
  });
  const busiest = Math.max(...nodes.map(({ load }) => load));
  showRows('#nodes', nodes, ({ name }) => name, (row, node) => {
    row.style.setProperty('--colour', colourOf(node.name));
    row.style.setProperty('--share', percent(node.load / busiest || 0));
    write('.name', node.name, row).title = node.name;
    write('.state', words(node.state) === 'active' ? '' : words(node.state), row);
    write('.address', node.address, row);
    write('.load', `${node.load.toFixed(2)} cores`, row);
    write('.holds', `${counted(node.regions, 'region')} · ${counted(node.players, 'player')}`, row);
  });
}

/** @param {Cluster} cluster */
function showCoordinators(cluster) {
  showRows('#coordinators', cluster.status.coordinators ?? [], ({ id }) => id, (row, coordinator) => {
    write('.id', coordinator.id, row);
    write('.address', coordinator.address, row);
    element('.joining', row).hidden = !coordinator.joining;
    element('.directory', row).hidden = !coordinator.directory_leader;
    element('.store', row).hidden = !coordinator.store_leader;
  });
}

/**
 * @param {Cluster} cluster
 * @param {string} selected
 */
function showRegions(cluster, selected) {
  // One that does not answer counts as the slowest. They are listed by id, so that rows hold still.
  const tick = (/** @type {Region} */ { id }) => cluster.tickOf(id) ?? Number.MAX_VALUE;
  const regions = [...cluster.regions.values()]
    .sort((a, b) => tick(b) - tick(a))
    .slice(0, MOST_REGIONS)
    .sort((a, b) => Number(a.id) - Number(b.id));
  const unlisted = cluster.regions.size - regions.length;
  write('#more', unlisted ? `and ${counted(unlisted, 'faster region')}` : '');
  showRows('#regions', regions, ({ id }) => id, (row, region) => {
    const seconds = cluster.tickOf(region.id);
    const running = region.state === 'running';
    row.style.setProperty('--colour', colourOf(region.node));
    element('button', row).ariaPressed = String(region.id === selected);
    write('.id', `#${region.id}`, row);
    write('.node', region.node, row).title = region.node;
    write('.world', running ? region.world || 'global' : region.state, row).dataset.level = running ? '' : 'warn';
    write('.tick', seconds === undefined ? '–' : millis(seconds), row).dataset.level = tickLevel(seconds ?? 0);

    const history = cluster.tickHistory.get(region.id) ?? [];
    const peak = Math.max(...history) || 1;
    const line = history.map((each, at) => `${at / (history.length - 1 || 1)},${1 - each / peak}`).join(' ');
    find('polyline', SVGElement, row).setAttribute('points', line);
    find('polygon', SVGElement, row).setAttribute('points', `0,1 ${line} 1,1`);
  });
}

/**
 * @param {Cluster} cluster
 * @param {Region | undefined} region
 */
function showDetail(cluster, region) {
  element('#detail').hidden = !region;
  if (!region) return;
  const load = cluster.loads.get(region.id);
  const ticks = load?.last_15_seconds;
  write('#detail-title', `Region ${region.id}`);
  showTerms('#facts', {
    Node: region.node || 'none',
    State: region.state,
    Epoch: region.epoch,
    Sections: `${whole(region.activeSections)} active of ${whole(region.sections)}`,
    ...(ticks && {
      Chunks: whole(load.chunks),
      Entities: whole(load.entities),
      Players: whole(load.players),
      'Ticks a second': (ticks.ticks_per_second ?? 0).toFixed(1),
      'Mean tick': millis(ticks.mean_tick_seconds ?? 0),
      'Longest tick': millis(ticks.longest_tick_seconds ?? 0),
      Load: percent(ticks.utilisation ?? 0),
      Cores: (ticks.cores ?? 0).toFixed(2),
    }),
  });
}

/** @param {Cluster} cluster */
function showChanges(cluster) {
  showRows('#changes', cluster.changes, ({ number }) => String(number), (row, { time, kind, text }) => {
    write('time', timeOfDay(time), row);
    write('.kind', kind, row).dataset.kind = kind;
    write('.text', text, row);
  });
}

/** @param {Cluster} cluster */
function showTeleports(cluster) {
  showRows('#teleports', cluster.teleports.slice(-MOST_TELEPORTS).reverse(), teleportKey, (row, teleport) => {
    const { origin, destination, node, trace_id: trace = '' } = teleport;
    row.title = `Entity ${teleport.entity_id}, from node ${node}`;
    write('time', timeOfDay(Number(teleport.began_unix_millis ?? 0)), row);
    write('.origin', place(origin), row);
    write('.destination', place(destination), row);
    element('.from', row).style.setProperty('--colour', colourOf(node));
    element('.to', row).style.setProperty('--colour', colourOf(cluster.nodeAt(destination)));
    const link = write('.trace', trace.slice(0, 8), row);
    link.title = `Trace ${trace}`;
    if (cluster.jaegerUrl && trace) link.setAttribute('href', `${cluster.jaegerUrl}/trace/${encodeURIComponent(trace)}`);
  });
}
