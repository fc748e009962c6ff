// Keeps the dashboard fed, and says when it cannot.

import { getSettings, getStatus, listLoads, listTeleports, watchRegions } from './api.js';
import { Cluster } from './cluster.js';
import { colourOf } from './colours.js';
import { element, find, onRowButton, write } from './dom.js';
import { counted } from './format.js';
import { WorldMap } from './map.js';
import { showPanels } from './panels.js';

const POLL_MS = 1000;

const cluster = new Cluster();
const map = new WorldMap(find('#map', HTMLCanvasElement), cluster, refresh);
/** @type {Map<string, string>} What is wrong with each feed. */
const faults = new Map();
let watching = new AbortController();
let refreshDue = false;

function refresh() {
  if (refreshDue) return;
  refreshDue = true;
  requestAnimationFrame(() => {
    refreshDue = false;
    const [fullest] = cluster.worlds().keys();
    if (!map.world && fullest) map.showWorld(fullest);
    const [level, text] = health();
    write('#health', text).dataset.level = level;
    showPanels(cluster, map);
    map.redraw();
  });
}

/** @returns {[level: string, text: string]} */
function health() {
  if (cluster.status.stale && !faults.has('status')) return ['bad', 'No quorum: this may be out of date'];
  const [fault] = faults.values();
  if (fault) return ['bad', fault];
  if (!cluster.synced) return ['warn', 'Connecting'];
  for (const state of ['quarantined', 'waiting for node']) {
    const count = [...cluster.regions.values()].filter((region) => region.state === state).length;
    if (count) return ['warn', `${counted(count, 'region')} ${state}`];
  }
  return ['good', 'Live'];
}

/**
 * Runs a feed again and again, for as long as the page is in sight.
 * @param {string} name
 * @param {() => Promise<void>} feed
 */
async function keep(name, feed) {
  for (;;) {
    while (document.hidden) await new Promise((shown) => document.addEventListener('visibilitychange', shown, { once: true }));
    try {
      await feed();
      faults.delete(name);
    } catch (error) {
      const unreachable = error instanceof TypeError || error instanceof DOMException || !(error instanceof Error);
      faults.set(name, unreachable ? 'The coordinator does not answer' : error.message);
    }
    refresh();
    await new Promise((later) => setTimeout(later, POLL_MS));
  }
}

async function pollStatus() {
  const first = !cluster.section;
  if (first || faults.has('status')) {
    const url = (await getSettings()).jaeger_url ?? '';
    cluster.jaegerUrl = /^https?:\/\//i.test(url) ? url.replace(/\/+$/, '') : '';
  }
  cluster.status = await getStatus();
  // In order of name, so that every browser gives a node the same colour.
  for (const { name } of cluster.status.nodes ?? []) colourOf(name);
  // A stream can die without a word while the network is away.
  if (faults.has('status')) watching.abort();
  if (first && cluster.section) {
    keep('watch', watch);
    keep('loads', async () => cluster.measured(await listLoads()));
    keep('teleports', async () => map.addTeleports(cluster.teleported(await listTeleports())));
  }
}

async function watch() {
  watching.abort();
  watching = new AbortController();
  await watchRegions(watching.signal, (message) => {
    faults.delete('watch');
    map.addChanges(cluster.watched(message));
    refresh();
  });
}

onRowButton('#worlds', (world) => {
  map.showWorld(world);
  refresh();
});
onRowButton('#regions', (id) => {
  const region = cluster.regions.get(id);
  if (region) map.showRegion(region);
  refresh();
});
element('#zoom-in').addEventListener('click', () => map.zoom(2));
element('#zoom-out').addEventListener('click', () => map.zoom(0.5));
element('#fit').addEventListener('click', () => map.fit());
keep('status', pollStatus);
