// The dashboard on a bad day.

import assert from 'node:assert/strict';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { launch, open, shows } from './browser.js';
import { Cluster, GROUND, until } from './cluster.js';

const browser = await launch();
after(() => browser.close());

/** Makes regions in rows of 20. */
async function regions(cluster, count) {
  const make = (at) => cluster.ask('tickets', 'create', at, ...Array(2).fill([(at % 20) * 160, Math.floor(at / 20) * 160]).flat());
  for (let from = 0; from < count; from += 6) {
    await Promise.all(Array.from({ length: Math.min(6, count - from) }, (_, step) => make(from + step)));
  }
}

/** A bomb whose tick does what `does` says. */
async function bomb(t, cluster, does, x, z) {
  const folder = await mkdtemp(join(tmpdir(), 'marchland-fuse-'));
  t.after(() => rm(folder, { recursive: true }));
  await writeFile(join(folder, 'fuse'), does);
  return (await cluster.ask('spawn', 'bomb', x, 64, z, '--set', `name=${join(folder, 'fuse')}`, '--load-radius', 1)).entity;
}

async function find(page, text) {
  await page.getByRole('searchbox', { name: 'Find' }).fill(text);
  await page.keyboard.press('Enter');
}

const rows = (page) => page.locator('#regions .id').allTextContents();

test('among 300 regions, one that overruns is named, first, marked and one click away, and the list holds still', async (t) => {
  const cluster = await Cluster.start(t, [], { binary: GROUND });
  await regions(cluster, 300);
  const page = await open(t, browser, cluster.endpoint);
  await shows(page, '#totals dd', /^3\n301\n/);
  const reds = () => page.locator('#map').evaluate((canvas) => {
    const pixels = new Uint32Array(canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.buffer);
    return pixels.filter((pixel) => pixel === 0xff7b7bff).length;
  });
  assert.equal(await reds(), 0);
  const { region_id: id, node } = await bomb(t, cluster, 'doze', 2 * 2560 + 8, 2 * 2560 + 8);

  await shows(page, '#alarms button', new RegExp(`^Region ${id} on ${node}: (5[1-9]|[6-9]\\d|\\d{3})[.\\d]* ms a tick`));
  await until('it to be first', () => rows(page), ([first]) => first === `#${id}`);
  await until('a ring on the map', reds, (count) => count > 200);
  const alarm = await page.locator('#alarms button').first().boundingBox();
  assert.ok(alarm.y + alarm.height < 600, 'it can be seen without scrolling');
  await page.mouse.click(alarm.x + 20, alarm.y + 10);
  await shows(page, '#detail-title', `Region ${id}`);
  await page.getByRole('button', { name: 'Profile' }).click();
  await shows(page, '#profile div:nth-of-type(1) dt', 'tick of bomb');

  await page.getByLabel('Sort regions').selectOption('tick');
  await page.locator('#sort-again').waitFor();
  const sorted = await rows(page);
  await sleep(3500);
  assert.deepEqual(await rows(page), sorted);
  assert.equal(sorted[0], `#${id}`);
  await page.getByLabel('Search regions').fill('b');
  await shows(page, '#regions .node', /^(b\n)+b$/);
  await page.getByLabel('Search regions').fill('#299');
  await shows(page, '#regions .id', '#299');
});

test('the header says what is down, the totals do not pretend, and an idle bar is empty', async (t) => {
  const cluster = await Cluster.start(t, ['--lease', '30s'], { coordinators: 3 });
  await Promise.all([cluster.pin(128, 128, 'a'), cluster.pin(9000, 128, 'b')]);
  const page = await open(t, browser, cluster.endpoint, { width: 1200, height: 760 });
  await shows(page, '#health', 'Live');
  await shows(page, '#totals dd', /^3\n3\n0\n2\n/);
  const shares = await page.locator('#nodes li').evaluateAll((all) => all.map((row) => parseFloat(row.style.getPropertyValue('--share'))));
  assert.ok(shares.length === 3 && shares.every((share) => share < 20), `${shares}`);

  cluster.freeze('a');
  await shows(page, '#health', 'Node a does not answer');
  await shows(page, '#totals dd', /^2 of 3\n3\n≥ 0\n≥ 1\n/);
  await Promise.all([cluster.kill('a'), cluster.kill('3')]);
  await shows(page, '#health', 'Coordinator 3 does not answer; node a is lost');
  await shows(page, '#totals dd', /^2 of 3\n3\n0\n2\n/);
  await shows(page, ':is(#nodes, #coordinators) .state:visible', 'lost\nno answer');
  await cluster.kill('2');
  await shows(page, '#health', /^There is no quorum/);
  await shows(page, '#totals dd', '?\n?\n?\n?\n?');
});

test('a wrong key is said to be refused, with how to give one, and a read key cannot ban', async (t) => {
  const cluster = await Cluster.start(t, [], { isSecured: true });
  const visit = async (password) => {
    const page = await browser.newPage({ ignoreHTTPSErrors: true, httpCredentials: { username: 'me', password } });
    t.after(() => page.close());
    await page.goto(`https://${cluster.endpoint}/`);
    return page;
  };
  await shows(await visit('not the key at all'), 'body', /^the key was refused.*give the key as the password/);

  await cluster.ask('players', 'ban', 'ada', '--forever');
  const page = await visit((await readFile(join(cluster.keys, 'read.key'), 'utf8')).trim());
  await shows(page, '#health', 'Live');
  await find(page, 'ada');
  await page.getByRole('button', { name: 'Lift the ban' }).click();
  await shows(page, '#outcome', 'This needs the role admin, and the key has read');
  await writeFile(join(cluster.keys, 'api-keys'), 'admin 0123456789abcdef0123\n');
  await shows(page, '#health', /^The key was refused.*reload and give the key/);
});

test('an old teleport is found by its entity or its trace, its ids can be copied, and a held list says so', async (t) => {
  const cluster = await Cluster.start(t);
  await Promise.all([cluster.pin(128, 128, 'a'), cluster.pin(9000, 128, 'a')]);
  const spawn = async () => (await cluster.ask('spawn', 'cart', 128, 64, 128)).entity.id;
  const [old, others] = [await spawn(), await Promise.all([1, 2, 3, 4].map(spawn))];
  const { trace_id: trace } = await cluster.ask('teleport', old, 9000, 64, 128);
  for (let hop = 0; hop < 34; hop++) await Promise.all(others.map((id) => cluster.ask('teleport', id, hop % 2 ? 128 : 9000, 64, 128)));

  const page = await open(t, browser, cluster.endpoint, { width: 1200, height: 760 });
  await page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  await shows(page, '#teleports .entity', new RegExp(others[0]));
  await page.locator('#teleports').hover();
  await shows(page, 'footer .held:visible', 'paused');
  await page.getByLabel('Search teleports').fill(old.slice(0, 8).toUpperCase());
  await shows(page, '#teleports .uuid', `${old}\n${trace}`);
  await page.getByLabel('Search teleports').fill('0'.repeat(32));
  await shows(page, '#teleports .uuid', '');
  await find(page, trace);
  await shows(page, '#teleports .uuid', `${old}\n${trace}`);
  await page.locator('#teleports .trace').click();
  await until('the copy', () => page.evaluate(() => navigator.clipboard.readText()), (text) => text === trace);
  await find(page, old);
  await shows(page, '#entity :is(dt, dd)', /^Class\ncart\nLocation\noverworld 9000, 128\n.*\ngold\n0\n/s);
});

test('what happens while the page is cut off is filled in or said to be missing, and a drain takes one line', async (t) => {
  const cluster = await Cluster.start(t);
  await Promise.all(['b', 'c'].map((node) => cluster.ask('cordon', node)));
  await regions(cluster, 102);
  await cluster.ask('uncordon', 'b');
  const page = await open(t, browser, cluster.endpoint, { width: 1200, height: 760 });
  await shows(page, '#health', 'Live');
  await cluster.ask('drain', 'a');
  await shows(page, '#changes .text', /^10[23] regions went from a to b$/);

  // Going offline leaves a stream that is open alone, so the page is given none from now on, and its own is ended.
  const cutOff = async (meanwhile) => {
    await page.route(/\/api\//, (route) => route.abort());
    await page.evaluate(() => window.stop());
    await shows(page, '#health', 'The coordinator does not answer');
    await page.unrouteAll(await meanwhile());
  };
  await cluster.ask('uncordon', 'c');
  await cutOff(async () => {
    await cluster.kill('b');
    await until('the failover', () => cluster.owner(8, 8), ({ node }) => node === 'c');
  });
  await shows(page, '#changes .text', /^10[23] regions went from b to c\nOut of touch from .* filled in above\.\n10[23] regions/);

  // A revision that the coordinator has forgotten gets the same answer as this one, which it never had.
  await cutOff(async () => {});
  await page.route(/\/api\/watch/, (route) => route.continue({ url: route.request().url().replace(/=\d+/, '=1') }));
  await page.evaluate(() => window.stop());
  await shows(page, '#changes .text', /^Some changes up to here are missing/);
});

test('nothing is cut short at 1024 x 768 or on a phone', async (t) => {
  const cluster = await Cluster.start(t);
  const id = await cluster.pin(-128_000, -128_000, 'a');
  await cluster.pin(128_000, 128_000, 'b');
  await cluster.ask('teleport', id, 128_001, 64, 128_001);
  for (const viewport of [{ width: 1024, height: 768 }, { width: 360, height: 700 }]) {
    const page = await open(t, browser, cluster.endpoint, viewport);
    await shows(page, '#teleports :is(.origin, .destination)', 'overworld -128000, -128000\noverworld 128001, 128001');
    await find(page, id);
    await shows(page, '#entity dd', /^marker/);
    const cut = await page.evaluate(() => [...document.querySelectorAll('body *:not(input, select, option, svg *)')]
      .filter((it) => it.checkVisibility() && (it.scrollWidth > it.clientWidth + 1 && it.clientWidth > 0 || it.getBoundingClientRect().right > innerWidth + 1))
      .map((it) => `${it.tagName} ${it.id} ${it.className}: ${it.textContent.slice(0, 40)}`));
    assert.deepEqual(cut, [], `at ${viewport.width}`);
  }
});

test('a selected region has its world and position, can be closed, and outlasts a reload with the view', async (t) => {
  const cluster = await Cluster.start(t);
  await Promise.all([cluster.pin(128, 128, 'a'), cluster.pin(9088, 128, 'a'), cluster.pin(384, 640, 'b', 'nether')]);
  const [{ id }, page] = [await cluster.owner(384, 640, 'nether'), await open(t, browser, cluster.endpoint, { width: 1200, height: 760 })];
  await page.locator(`#regions [data-key="${id}"] button`).click();
  await until('the address', () => page.url(), (url) => url.includes(`world=nether&at=384_640_`) && url.includes(`region=${id}`));
  const address = page.url();
  await page.reload();
  await shows(page, '#detail :is(dt, dd)', /^World\nnether\nPosition\n384, 640\nNode\nb\n/);
  await sleep(1000);
  assert.equal(page.url(), address);
  await page.getByRole('button', { name: 'Close the region' }).click();
  await page.locator('#detail').waitFor({ state: 'hidden' });

  await find(page, 'overworld 9088, 128');
  await until('the address', () => page.url(), (url) => url.includes('#world=overworld&at=9088_128_'));
  await page.locator('#map').click();
  await shows(page, '#detail-title', `Region ${(await cluster.owner(9088, 128)).id}`);
});

test('players are listed, found, kicked, banned, exported and erased', async (t) => {
  const cluster = await Cluster.start(t);
  const playing = cluster.ask('bots', '--count', 2, '--seconds', 300, '--prefix', '<b>').catch(() => {});
  t.after(() => playing);
  const online = async () => (await cluster.ask('players')).characters.map(({ account }) => account).sort();
  const [first, second] = await until('the bots', online, (accounts) => accounts.length === 2);
  const page = await open(t, browser, cluster.endpoint, { width: 1200, height: 760 });
  await page.getByText('Players', { exact: true }).last().click();
  await page.locator('#online button', { hasText: first }).click();
  await shows(page, '#account-name:visible', first);

  await page.getByLabel('Reason').fill('spam');
  await page.getByRole('button', { name: 'Ban', exact: true }).click();
  await shows(page, '#ban-note', /^Banned until .*: spam$/);
  assert.deepEqual(await online(), [second]);
  const [download] = await Promise.all([page.waitForEvent('download'), page.getByRole('button', { name: 'Export' }).click()]);
  assert.equal(JSON.parse(await readFile(await download.path(), 'utf8')).characters.length, 1);
  page.once('dialog', (dialog) => dialog.accept());
  await page.getByRole('button', { name: 'Erase' }).click();
  await shows(page, '#outcome', /^Erased/);
  assert.deepEqual(await cluster.ask('players', 'find', first), { ban: null, characters: [], more: false });

  await find(page, second);
  await shows(page, '#account-name:visible', second);
  await page.getByRole('button', { name: 'Kick' }).click();
  await shows(page, '#outcome', 'Kicked 1 character.');
});

test('what is set aside is listed with its reason, and versions are shown during an upgrade', async (t) => {
  const cluster = await Cluster.start(t, [], { binary: GROUND });
  const { id } = await bomb(t, cluster, 'panic', 8, 8);
  const page = await open(t, browser, cluster.endpoint, { width: 1200, height: 760 });
  await shows(page, '#alarms button', /: 1 set aside$/);
  await page.getByText('Set aside', { exact: true }).click();
  await shows(page, '#letters :is(.whom, .why)', new RegExp(`^${id}\\n.*the bomb went off`));
  assert.equal(await page.locator('#upgrade').isVisible(), false);

  await cluster.restart('c', { GROUND_VERSION: '2' });
  await shows(page, '#upgrade', 'Versions 1 and 2 of the game may run. The upgrade is not finalized.');
  await shows(page, '#nodes .holds', /game 1\n.*game 1\n.*game 2$/);
});
