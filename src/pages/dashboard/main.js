// Keeps the dashboard fed, and connects its parts.

import { readAddress, writeAddress } from './address.js';
import { explain, getSettings, getStatus, listLoads, listTeleports, watchRegions } from './api.js';
import { Cluster } from './cluster.js';
import { colourOf } from './colours.js';
import { element, find, onRowButton } from './dom.js';
import { showChanges, TeleportList } from './feeds.js';
import { showHeader } from './header.js';
import { watchLetters } from './letters.js';
import { Lookup } from './lookup.js';
import { WorldMap } from './map.js';
import { showProcesses } from './nodes.js';
import { watchPlayers } from './players.js';
import { RegionList } from './regions.js';
import { Selection } from './selection.js';
import { copyIdsOnClick } from './widgets.js';

const POLL_MS = 1000;
/** Browsers limit how often a page may change its address. */
const ADDRESS_MS = 400;

const cluster = new Cluster();
const map = new WorldMap(find('#map', HTMLCanvasElement), cluster, refresh);
const regions = new RegionList(cluster, refresh);
const teleports = new TeleportList(cluster, refresh);
const selection = new Selection(cluster);
const lookup = new Lookup(cluster, map, refresh);
let watching = new AbortController();
/** When the stream of changes broke, until another is open. */
let brokeAt = 0;
let refreshDue = false;

function refresh() {
  if (refreshDue) return;
  refreshDue = true;
  requestAnimationFrame(() => {
    refreshDue = false;
    const [fullest] = cluster.worlds().keys();
    if (!map.world && fullest) map.showWorld(fullest, map.selected);
    showHeader(cluster, map.world);
    showProcesses(cluster);
    regions.show(map.selected);
    selection.show(map.selected);
    showChanges(cluster);
    teleports.show();
    map.redraw();
  });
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
      cluster.faults.delete(name);
    } catch (error) {
      cluster.faults.set(name, explain(error));
    }
    refresh();
    await new Promise((later) => setTimeout(later, POLL_MS));
  }
}

async function pollStatus() {
  const [first, wasAway] = [!cluster.section, cluster.faults.has('status')];
  if (first || wasAway) {
    const url = (await getSettings()).jaeger_url ?? '';
    cluster.jaegerUrl = /^https?:\/\//i.test(url) ? url.replace(/\/+$/, '') : '';
  }
  cluster.status = await getStatus();
  // In order of name, so that every browser gives a node the same colour.
  for (const { name } of cluster.status.nodes ?? []) colourOf(name);
  // A stream can die without a word while the network is away.
  if (wasAway) watching.abort();
  if (first && cluster.section) {
    keep('watch', watch);
    keep('loads', async () => cluster.measured(await listLoads()));
    keep('teleports', async () => map.addTeleports(cluster.teleported(await listTeleports(''))));
    keep('search', () => teleports.look());
  }
}

async function watch() {
  watching = new AbortController();
  try {
    const messages = await watchRegions(watching.signal, cluster.revision);
    cluster.faults.delete('watch');
    if (brokeAt && cluster.synced) cluster.resumed(brokeAt);
    brokeAt = 0;
    for await (const message of messages) {
      map.addChanges(cluster.watched(message));
      refresh();
    }
  } catch (error) {
    if (!watching.signal.aborted) throw error;
  } finally {
    brokeAt ||= Date.now();
  }
}

/** @param {string} id Empty for none. */
function select(id) {
  const region = cluster.regions.get(id);
  if (region) map.showRegion(region);
  else map.selected = '';
  refresh();
  if (region) element('main').scrollIntoView({ block: 'nearest' });
}

function followAddress() {
  lookup.open(readAddress(map), false);
}

onRowButton('#worlds', (world) => {
  map.showWorld(world);
  refresh();
});
onRowButton('#regions', select);
onRowButton('#alarms', select);
element('#close-detail').addEventListener('click', () => select(''));
element('#zoom-in').addEventListener('click', () => map.zoom(2));
element('#zoom-out').addEventListener('click', () => map.zoom(0.5));
element('#fit').addEventListener('click', () => map.fit());
document.addEventListener('keydown', ({ key }) => {
  if (key === 'Escape' && lookup.text) lookup.open('');
  else if (key === 'Escape') select('');
});
addEventListener('hashchange', followAddress);
copyIdsOnClick();
watchPlayers();
watchLetters();
followAddress();
setInterval(() => writeAddress(map, lookup.text), ADDRESS_MS);
keep('status', pollStatus);
