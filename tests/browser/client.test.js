// The TypeScript client as a studio gets it, and the games that come with a page of their own.

import assert from 'node:assert/strict';
import { mkdtemp, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { after, test } from 'node:test';

import { launch, open, patchesOf, shows } from './browser.js';
import { BINARY, Cluster, EXAMPLES, run, runExample, until } from './cluster.js';

const ROOT = join(import.meta.dirname, '../..');
const browser = await launch();
after(() => browser.close());

test('the packed client installs, runs its README in Node, and is typed by the game', async (t) => {
  const cluster = await Cluster.start(t);
  const cwd = await mkdtemp(join(tmpdir(), 'marchland-client-'));
  t.after(() => rm(cwd, { recursive: true }));
  const source = join(ROOT, 'clients/typescript');
  const packed = await run('npm', ['pack', '--silent', '--pack-destination', cwd], { cwd: source });
  await writeFile(join(cwd, 'package.json'), '{"type": "module"}');
  await run('npm', ['install', '--no-audit', '--no-fund', packed.stdout.trim()], { cwd });
  const example = (await readFile(join(source, 'README.md'), 'utf8')).match(/```js\n(.*?)```/s)[1];
  await writeFile(join(cwd, 'main.js'), example.replace('127.0.0.1:7406', cluster.gateway('a')));
  assert.equal((await run(process.execPath, ['main.js'], { cwd, timeout: 60_000 })).stdout, 'LOGGED_OUT ada\n');

  await writeFile(join(cwd, 'game.d.ts'), (await run(BINARY, ['generate', 'typescript'])).stdout);
  await writeFile(join(cwd, 'typed.ts'), `
    import { Client } from 'marchland-client';
    import type { Game } from './game.js';
    const client = new Client<Game>({ account: 'ada' });
    client.send({ walk: { x: client.world.own?.attributes.gold ?? 0, z: 0 } });
    // @ts-expect-error
    client.send({ wlak: { x: 0, z: 0 } });
    // @ts-expect-error
    client.world.own?.attributes.glod;`);
  await run(join(source, 'node_modules/.bin/tsc'), ['--noEmit', '--strict', '--module', 'nodenext', 'typed.ts'], { cwd });
});

test('the types that each page is checked with are what its game generates', async () => {
  const examples = ['starter', 'wilds'].map((name) => [join(EXAMPLES, name), `examples/${name}/web`]);
  for (const [game, page] of [[BINARY, 'src/pages/play'], ...examples]) {
    const { stdout } = await run(game, ['generate', 'typescript']);
    assert.equal(await readFile(join(ROOT, page, 'game.d.ts'), 'utf8'), stdout, page);
  }
});

async function type(page, line) {
  await page.locator('input').fill(line);
  await page.keyboard.press('Enter');
  return page;
}

test('two browsers play the game that `marchland new` writes', async (t) => {
  const { page } = await runExample(t, 'starter');
  const [ann, bob] = [await type(await open(t, browser, page), 'Ann'), await type(await open(t, browser, page), 'Bob')];
  for (const player of [ann, bob]) await shows(player, 'p', 'You are in the meadow.');
  await ann.keyboard.down('KeyD');
  await until('Bob to see Ann walk east', () => patchesOf(bob, 'canvas', '#ffffff'), ([seen]) => seen?.x > 460);
});

test('two browsers chat in Wilds, and a backend may only grant', async (t) => {
  const { endpoint, page } = await runExample(t, 'wilds');
  const [ann, bob] = [await type(await open(t, browser, page), 'Ann'), await type(await open(t, browser, page), 'Bob')];
  for (const player of [ann, bob]) await shows(player, 'output', '20 health · 0 gold');
  await type(ann, '/w hello');
  await shows(bob, 'li', /\[world\] .Ann.: .hello./);
  await type(bob, '/sell gem 5');
  await shows(bob, 'li', /you have no gem/);

  const call = (method, request) =>
    run('grpcurl', ['-plaintext', '-d', JSON.stringify(request), endpoint, `marchland.v1.WorldService/${method}`]);
  const [{ id }] = JSON.parse((await call('ListCharacters', { name: 'ann' })).stdout).characters;
  await assert.rejects(call('SendMessage', { entity_id: id, json: '{"pay": 9}' }), /does not let the API send/);
  await call('SendMessage', { entity_id: id, json: '{"grant": 9}' });
  await shows(ann, 'output', '20 health · 9 gold');
});
