import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { coloursAt, launch, open, shows } from './browser.js';
import { Cluster, until } from './cluster.js';

const browser = await launch();
after(() => browser.close());

/** The first market is on node a, and the north-east one on b. */
async function markets(t) {
  const cluster = await Cluster.start(t);
  await cluster.pin(0, 0, 'a');
  await cluster.pin(5000, -3000, 'b');
  return cluster;
}

async function logIn(page, name) {
  await page.getByLabel('Your name').fill(name);
  await page.getByRole('button', { name: 'Play' }).click();
  await page.locator('#game').waitFor();
  await shows(page, '#gold', /\d/);
  return page;
}

async function join(t, cluster, name, gateway, viewport) {
  return logIn(await open(t, browser, cluster.gateway(gateway), viewport), name);
}

const press = (page, name) => page.getByRole('button', { name }).click();
const sees = (page, names) => shows(page, '#players .name', names);
const east = async (page) => parseInt(await page.textContent('#position'));

async function walkEast(page, blocks) {
  const goal = (await east(page)) + blocks;
  await page.keyboard.down('KeyD');
  await until(`a walk to ${goal}`, () => east(page), (x) => x >= goal);
  await page.keyboard.up('KeyD');
}

/** Waits until one player sees the other where that one says it is. */
function agree(watcher, walker) {
  const gap = async () => {
    const seen = parseInt(await watcher.locator('#players .away').textContent());
    return Math.abs(seen - Math.abs((await east(walker)) - (await east(watcher))));
  };
  return until('both to agree on their distance', gap, (blocks) => blocks <= 1);
}

test('two players see each other, and play on when the node that one teleported to is killed', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'c');
  const bob = await join(t, cluster, 'Bob', 'b');
  await sees(ann, 'Bob');
  await sees(bob, 'Ann');
  await shows(ann, '#node, #gateway', 'a\nc');
  await shows(bob, '#node, #gateway', 'a\nb');

  await press(ann, 'North-east');
  await shows(ann, '#position, #node', '5000, -3000\nb');
  await sees(ann, '');
  await sees(bob, '');

  // Ann loses her region, and Bob his gateway.
  await cluster.kill('b');
  await shows(ann, '#node', /^[ac]$/);
  await shows(bob, '#gateway', /^[ac]$/);
  assert.equal(await ann.textContent('#gateway'), 'c');
  await walkEast(ann, 4);
  await walkEast(bob, 4);

  await press(bob, 'North-east');
  await sees(ann, 'Bob');
  await sees(bob, 'Ann');
  await walkEast(ann, 4);
  await agree(bob, ann);
});

test('a player whose gateway and region die together plays on', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'a');
  await walkEast(ann, 2);
  await cluster.kill('a');
  await shows(ann, '#node, #gateway', /^[bc]\n[bc]$/);
  await press(ann, 'Nether');
  await shows(ann, '#world, #position', 'nether\n400, 400');
});

test('gold given while the gateway is silent arrives once, and a drain redirects', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'c');
  const bob = await join(t, cluster, 'Bob', 'a');
  await cluster.setGold(await bob.getAttribute('#players li', 'data-key'), 5);
  await shows(ann, '#gold', '5');
  await press(ann, 'Give 1');
  await shows(bob, '#toasts li', /Ann gave you 1 gold/);

  cluster.freeze('c');
  await press(ann, 'Give 1');
  const gateway = await shows(ann, '#gateway', /^[ab]$/);
  await shows(bob, '#gold', '2');
  await cluster.kill('c');
  // Ann's page came from c, and must still be let in once c has left the cluster.
  await until('c to lose its lease', () => cluster.ask('status'), ({ nodes }) => nodes.length === 2);

  await cluster.ask('drain', gateway);
  await shows(ann, '#gateway', gateway === 'a' ? 'b' : 'a');
  // Inputs apply in order, so any repeat of a gift would have come before this.
  await press(ann, 'Nether');
  await shows(ann, '#world, #gold', '3\nnether');
  await shows(bob, '#gold', '2');
});

test('a tile that one player lays appears for the other', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'a');
  const bob = await join(t, cluster, 'Bob', 'b');
  // Both stand at the origin, so their screens show the same blocks.
  const place = { x: 464, y: 380 };
  for (const [tile, colours] of [['water', /3f8fd0|3279b8|8fcbf0/], ['sand', /e3cf94|d3bc7e|efdfad/]]) {
    await press(ann, `Lay ${tile}`);
    await ann.mouse.click(place.x, place.y);
    await until(tile, () => coloursAt(bob, '#scene', [place]), ([colour]) => colours.test(colour));
  }
});

test('a name with markup is shown as text', async (t) => {
  const name = '<img src=x onerror=alert()><b>Al';
  const cluster = await markets(t);
  const al = await join(t, cluster, name, 'a');
  const bob = await join(t, cluster, 'Bob', 'b');
  await shows(al, '#me', name);
  await sees(bob, name);
  await cluster.setGold(await bob.getAttribute('#players li', 'data-key'), 1);
  await press(al, 'Give 1');
  await shows(bob, '#toasts li', `${name} gave you 1 gold.`);
  for (const page of [al, bob]) assert.equal(await page.locator('#game img, #game b').count(), 0);
});

test('a refusal is shown, a second login replaces the first, and a logout keeps the place', async (t) => {
  const cluster = await markets(t);
  const first = await join(t, cluster, 'Ann', 'a');
  const go = async (x, z) => {
    await first.getByLabel('x', { exact: true }).fill(x);
    await first.getByLabel('z', { exact: true }).fill(z);
    await press(first, 'Go');
  };
  await go('99000000', '0');
  await shows(first, '#toasts li', /border/);
  await go('-70', '33');
  await shows(first, '#position', '-70, 33');

  const second = await join(t, cluster, 'Ann', 'b');
  await shows(first, '#login:visible #farewell', /\w/);
  await shows(second, '#position', '-70, 33');
  await press(second, 'North-east');
  await shows(second, '#position', '5000, -3000');
  await press(second, 'Log out');
  await shows(second, '#login:visible h1', 'Bazaar');
  assert.equal(await second.textContent('#farewell'), '');
  await logIn(first, 'Ann');
  await shows(first, '#position', '5000, -3000');
});

/** Waits until a player, who has moved, is seen to stand for a second. Returns how far away that is. */
function standing(watcher) {
  const away = async () => parseInt(await watcher.locator('#players .away').first().textContent());
  const still = async () => {
    const before = await away();
    await sleep(1000);
    return before === (await away()) && before;
  };
  return until('the walker to stand', still);
}

test('a player who closes the page while walking stops, and one who reloads resumes', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'a');
  const bob = await join(t, cluster, 'Bob', 'b');
  await walkEast(ann, 3);
  await ann.reload();
  await shows(ann, '#me:visible', 'Ann');
  await shows(ann, '#position', /^[3-9]|^\d\d/);
  await ann.keyboard.down('KeyA');
  await until('Ann to pass Bob', () => east(ann), (x) => x < -1);
  await ann.goto('about:blank');
  // Unstopped, she would walk out of view.
  assert.ok((await standing(bob)) < 40);
});

test('rows stay put under the pointer, and the giver sees who was paid', async (t) => {
  const cluster = await markets(t);
  const [ann, bob, mo] = [await join(t, cluster, 'Ann', 'a'), await join(t, cluster, 'Bob', 'a'), await join(t, cluster, 'Mo', 'a')];
  await cluster.setGold(await bob.locator('#players li', { hasText: 'Ann' }).getAttribute('data-key'), 2);
  await shows(ann, '#gold, #players .name', '2\nBob\nMo');
  await ann.locator('#players button').last().click();
  await press(bob, 'Log out');
  await logIn(bob, 'Abe');
  await shows(ann, '#players .away', 'gone\n0 away\n0 away');
  await ann.mouse.down();
  await ann.mouse.up();
  await shows(mo, '#gold', '2');
  await shows(ann, '#toasts li', /You gave Mo 1 gold/);
});

test('the page says that the world is paused or no gateway is left, and warns of a logout then', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'c');
  cluster.freeze('a');
  await shows(ann, '#banner:visible', /paused/);
  cluster.thaw('a');
  await shows(ann, '#banner:visible', '');
  for (const node of ['a', 'b', 'c']) await cluster.kill(node);
  await shows(ann, '#banner:visible', /No gateway answers/);
  await press(ann, 'Nether');
  await press(ann, 'Log out');
  await shows(ann, '#farewell', /cannot be reached. Your last .*may be lost/);
});

test('a click or a tap walks there', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'a');
  await ann.mouse.click(400 + 32 * 4.5, 300 + 32 * 2.5);
  await shows(ann, '#position', '4, 2');
  const bob = await join(t, cluster, 'Bob', 'a', { width: 390, height: 844 });
  await bob.touchscreen.tap(195 - 32 * 3.5, 422 + 32 * 4.5);
  await shows(bob, '#position', '-4, 4');
  assert.equal(await standing(ann), 8);
});

test('a key that is held as a stay ends types nothing, and the next player sees no figure of the last', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'a');
  await press(ann, 'Nether');
  await shows(ann, '#world', 'nether');
  await ann.keyboard.down('KeyD');
  await press(ann, 'Log out');
  await ann.locator('#name:focus').waitFor();
  await ann.keyboard.down('KeyD');
  assert.equal(await ann.inputValue('#name'), 'Ann');
  await ann.evaluate(() => {
    const game = document.querySelector('#game');
    new MutationObserver(() => (window.first ??= game.textContent)).observe(game, { attributes: true });
  });
  await logIn(ann, 'Bob');
  assert.doesNotMatch(await ann.evaluate(() => window.first), /nether|Ann/);
});

test('on a phone every button is large enough to touch, nothing covers it, and names are whole', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Guest of the north', 'a', { width: 390, height: 844 });
  await join(t, cluster, 'Guest of the south', 'a');
  await sees(ann, 'Guest of the south');
  await ann.evaluate(() => {
    document.querySelectorAll('details').forEach((card) => (card.open = true));
    Object.assign(document.querySelector('#banner'), { hidden: false, textContent: 'No gateway answers. Still trying…' });
  });
  for (const [width, height] of [[390, 844], [320, 568], [667, 320]]) {
    await ann.setViewportSize({ width, height });
    const faults = await ann.evaluate(() => {
      const unusable = [...document.querySelectorAll('#game :is(button, input, summary)')].filter((control) => {
        control.scrollIntoView({ block: 'nearest' });
        const { x, y, width, height } = control.getBoundingClientRect();
        const isOnTop = [2, height - 2].every((down) => control.contains(document.elementFromPoint(x + width / 2, y + down)));
        return Math.min(width, height) < 44 || x < 0 || x + width > innerWidth || !isOnTop;
      });
      const cut = [...document.querySelectorAll('#game bdi')].filter((name) => name.scrollWidth > name.clientWidth);
      return [...unusable, ...cut].map((it) => `${it.tagName} ${it.id} ${it.textContent}`);
    });
    assert.deepEqual(faults, [], `at ${width} by ${height}`);
  }
});

test('chat reaches a far player as text, and a right-to-left name leaves the line in order', async (t) => {
  const cluster = await markets(t);
  const dana = await join(t, cluster, 'דנה', 'a');
  const bob = await join(t, cluster, 'Bob', 'b');
  await press(bob, 'North-east');
  await shows(bob, '#node', 'b');
  await dana.getByLabel('Chat').fill('12 <b>');
  await press(dana, 'Say');
  await shows(bob, '#lines li', 'דנה: 12 <b>');
  const [name, text] = await bob.locator('#lines bdi').evaluateAll((all) => all.map((it) => it.getBoundingClientRect().x));
  assert.ok(name < text);
});

test('a tile beyond the border is refused', async (t) => {
  const cluster = await markets(t);
  const ann = await join(t, cluster, 'Ann', 'a');
  await ann.getByLabel('x', { exact: true }).fill('29999999');
  await ann.getByLabel('z', { exact: true }).fill('0');
  await press(ann, 'Go');
  await shows(ann, '#position', '29999999, 0');
  await press(ann, 'Lay sand');
  await ann.mouse.click(400 + 32 * 3, 300);
  await shows(ann, '#toasts li', /border/);
});
