// The cards over the scene: who and where the player is, who is near, where to go, and what to say.

import { distance, GIVE_REACH } from './bazaar.js';
import { element, find, onRowButton, showRows, write } from './dom.js';
import { toast } from './messages.js';

/** @import { Client, Input } from './bazaar.js' */

const MARKETS = [
  { name: 'Centre', world: 'overworld', x: 0, z: 0 },
  { name: 'North-east', world: 'overworld', x: 5000, z: -3000 },
  { name: 'South-east', world: 'overworld', x: 9000, z: 7000 },
  { name: 'South-west', world: 'overworld', x: -4000, z: 6000 },
  { name: 'North-west', world: 'overworld', x: -8000, z: -5000 },
  { name: 'Nether', world: 'nether', x: 400, z: 400 },
];
const MOST_PLAYERS = 30;
/** After the pointer has left the list of players, its rows stay put for this long. A finger leaves between two taps. */
const STEADY_MS = 2000;

export class Panels {
  #client;
  /**
   * The players that are listed, in the order in which they came.
   * @type {Map<string, string>}
   */
  #names = new Map();
  #steadyUntil = 0;

  /**
   * @param {Client} client
   * @param {AbortSignal} signal
   */
  constructor(client, signal) {
    this.#client = client;
    showRows('#markets', MARKETS, ({ name }) => name, (row, { name, x, z }) => {
      write('.name', name, row);
      write('.place', `${x}, ${z}`, row);
    });
    onRowButton('#markets', (name) => {
      const market = MARKETS.find((each) => each.name === name);
      if (market) this.#act({ teleport: { world: market.world, x: market.x, z: market.z } });
    }, signal);
    onRowButton('#players', (to) => {
      const name = this.#names.get(to) ?? '';
      this.#act({ give: { to, gold: 1 } }, () => toast('You gave ', { name }, ' 1 gold.'));
    }, signal);
    const players = element('#players');
    players.addEventListener('pointerenter', () => (this.#steadyUntil = Infinity), { signal });
    players.addEventListener('pointerleave', () => (this.#steadyUntil = performance.now() + STEADY_MS), { signal });
    element('#teleport').addEventListener('submit', (event) => this.#teleport(event), { signal });
    element('#say').addEventListener('submit', (event) => this.#say(event), { signal });
    for (const card of ['#travel', '#chat']) find(card, HTMLDetailsElement).open = innerWidth > 700 && innerHeight > 560;
  }

  show() {
    const { world } = this.#client;
    if (world.own) write('#gold', String(world.own.attributes.gold));
    if (world.name) {
      write('#world', world.name);
      write('#position', `${Math.floor(world.position.x)}, ${Math.floor(world.position.z)}`);
    }
    const others = world.entities().filter((entity) => entity.playerName && entity !== world.own);
    const away = new Map(others.map((player) => [player.id, distance(world.position, player)]));
    const nearest = others.sort((a, b) => (away.get(a.id) ?? 0) - (away.get(b.id) ?? 0)).slice(0, MOST_PLAYERS);
    if (performance.now() > this.#steadyUntil) {
      this.#names = new Map([...this.#names].filter(([id]) => nearest.some((player) => player.id === id)));
    }
    for (const { id, playerName } of nearest) if (this.#names.size < MOST_PLAYERS) this.#names.set(id, playerName);
    showRows('#players', [...this.#names], ([id]) => id, (row, [id, name]) => {
      const blocks = away.get(id) ?? Infinity;
      write('.name', name, row);
      write('.away', away.has(id) ? `${Math.round(blocks)} away` : 'gone', row);
      const give = find('button', HTMLButtonElement, row);
      give.disabled = blocks > GIVE_REACH;
      give.title = give.disabled ? `Come within ${GIVE_REACH} blocks to give gold` : 'Give one gold';
    });
  }

  /**
   * @param {Input} input
   * @param {() => void} [onApplied]
   */
  #act(input, onApplied) {
    const isSent = this.#client.send(input, onApplied);
    if (!isSent) toast('The server has not caught up with you yet.');
    return isSent;
  }

  /** @param {Event} event */
  #teleport(event) {
    event.preventDefault();
    const [x, z] = [find('#to-x', HTMLInputElement), find('#to-z', HTMLInputElement)];
    this.#act({ teleport: { world: this.#client.world.name, x: x.valueAsNumber, z: z.valueAsNumber } });
    // Gives the keys back to walking.
    x.blur();
    z.blur();
  }

  /** @param {Event} event */
  #say(event) {
    event.preventDefault();
    const field = find('#text', HTMLInputElement);
    if (!field.value.trim() || this.#act({ say: field.value })) field.value = '';
    field.blur();
  }
}
