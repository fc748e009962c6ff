import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { test } from 'node:test';

import { Cluster, run } from './cluster.js';

test('the client in docs/protocol.md teleports and logs out', async (t) => {
  const cluster = await Cluster.start(t);
  const page = await readFile(new URL('../../docs/protocol.md', import.meta.url), 'utf8');
  const client = page.match(/```js\n(.*?)```/s)[1].replace('127.0.0.1:7406', cluster.gateway('a'));
  const { stdout } = await run(process.execPath, ['--eval', client], { timeout: 60_000 });
  assert.match(stdout, /world: 'nether', x: 400, y: 64, z: 400 }\nCLOSE_REASON_LOGGED_OUT\n$/);
});
