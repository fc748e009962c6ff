// The view, in the page's address, so that it outlasts a reload and can be sent to someone.

import { find } from './dom.js';

/** @import { WorldMap } from './map.js' */

/** The controls whose values the address holds. */
const CONTROLS = { find: '#find input', regions: '#region-search', sort: '#region-sort', teleports: '#teleport-search' };

/** @param {string} selector */
function control(selector) {
  return selector === CONTROLS.sort ? find(selector, HTMLSelectElement) : find(selector, HTMLInputElement);
}

/**
 * @param {WorldMap} map
 * @param {string} found What the open lookup is for.
 */
export function writeAddress(map, found) {
  const { view } = map;
  const parts = {
    world: map.world,
    at: view ? `${Math.round(view.x)}_${Math.round(view.z)}_${view.scale.toPrecision(3)}` : '',
    region: map.selected,
    ...Object.fromEntries(Object.entries(CONTROLS).map(([name, selector]) => [name, control(selector).value])),
    find: found,
  };
  const hash = `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value))}`;
  if (hash !== (location.hash || '#')) history.replaceState(null, '', hash);
}

/**
 * Sets the map and the controls. Returns what is to be looked up.
 * @param {WorldMap} map
 */
export function readAddress(map) {
  const parts = new URLSearchParams(location.hash.slice(1));
  for (const [name, selector] of Object.entries(CONTROLS)) control(selector).value = parts.get(name) ?? '';
  map.showWorld(parts.get('world') ?? '');
  const [x = NaN, z = NaN, scale = NaN] = (parts.get('at') ?? '').split('_').map(Number);
  if ([x, z, scale].every(Number.isFinite)) map.goTo({ x, z }, scale);
  map.selected = parts.get('region') ?? '';
  return parts.get('find') ?? '';
}
