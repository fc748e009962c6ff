// The cards over the scene: who and where the player is, who is near, and where to go.

import { element, find, onRowButton, showRows, write } from './dom.js';
import { GIVE_REACH } from './messages.js';
import { goldOf } from './world.js';

/** @import { Input } from './messages.js' */
/** @import { World } from './world.js' */

const MARKETS = [
  { name: 'Centre', world: 'overworld', x: 0, z: 0 },
  { name: 'North-east', world: 'overworld', x: 5000, z: -3000 },
  { name: 'South-east', world: 'overworld', x: 9000, z: 7000 },
  { name: 'South-west', world: 'overworld', x: -4000, z: 6000 },
  { name: 'North-west', world: 'overworld', x: -8000, z: -5000 },
  { name: 'Nether', world: 'nether', x: 400, z: 400 },
];
const MOST_PLAYERS = 30;
const MOST_TOASTS = 3;
const TOAST_MS = 5000;

/**
 * @param {World} world
 * @param {(input: Input) => void} act
 */
export function setUpPanels(world, act) {
  showRows('#markets', MARKETS, ({ name }) => name, (row, { name, x, z }) => {
    write('.name', name, row);
    write('.place', `${x}, ${z}`, row);
  });
  onRowButton('#markets', (name) => {
    const market = MARKETS.find((each) => each.name === name);
    if (market) act({ teleport: { world: market.world, x: market.x, z: market.z } });
  });
  onRowButton('#players', (to) => act({ give: { to, gold: 1 } }));
  element('#teleport').addEventListener('submit', (event) => {
    event.preventDefault();
    const [x, z] = [find('#to-x', HTMLInputElement), find('#to-z', HTMLInputElement)];
    act({ teleport: { world: world.name, x: x.valueAsNumber, z: z.valueAsNumber } });
    // Gives the keys back to walking.
    x.blur();
    z.blur();
  });
  find('#travel', HTMLDetailsElement).open = innerWidth > 700;
}

/** @param {World} world */
export function showPanels(world) {
  const entities = world.entities();
  const own = entities.find(({ id }) => id === world.ownId);
  if (own) write('#gold', goldOf(own));
  write('#world', world.name);
  write('#position', `${Math.floor(world.position.x)}, ${Math.floor(world.position.z)}`);

  // The nearest, but by name, so that a button does not move from under the pointer.
  const players = entities
    .filter((entity) => entity.playerName && entity !== own)
    .sort((a, b) => world.distanceTo(a) - world.distanceTo(b))
    .slice(0, MOST_PLAYERS)
    .sort((a, b) => a.playerName.localeCompare(b.playerName));
  showRows('#players', players, ({ id }) => id, (row, player) => {
    const distance = world.distanceTo(player);
    write('.name', player.playerName, row).title = player.playerName;
    write('.away', `${Math.round(distance)} away`, row);
    const give = find('button', HTMLButtonElement, row);
    give.disabled = distance > GIVE_REACH;
    give.title = give.disabled ? `Come within ${GIVE_REACH} blocks to give gold` : 'Give one gold';
  });
}

/** @param {string} text */
export function toast(text) {
  const list = element('#toasts');
  const item = Object.assign(document.createElement('li'), { textContent: text });
  list.append(item);
  if (list.children.length > MOST_TOASTS) list.firstElementChild?.remove();
  setTimeout(() => item.remove(), TOAST_MS);
}

/** @param {string} text Empty to take it down. */
export function banner(text) {
  write('#banner', text).hidden = !text;
}
