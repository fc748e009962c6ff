// Takes docs/dashboard.png: `marchland dev` with bots, once it has some history to show.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

import { launch, shows } from './browser.js';
import { BINARY, run, until } from './cluster.js';

const ENDPOINT = '127.0.0.1:17400';
const PICTURE = join(import.meta.dirname, '../../docs/dashboard.png');

async function ask(...words) {
  return JSON.parse((await run(BINARY, [...words.map(String), '--json', '--endpoint', ENDPOINT])).stdout);
}

/** Bots seldom merge or split a region, so a marker joins two and then leaves for two others. */
async function reshape() {
  const marker = async (x, z) => (await ask('spawn', 'marker', x, 64, z, '--load-radius', 12)).entity.id;
  await marker(-11_900, 1400);
  await marker(-9850, 1900);
  await marker(11_400, 1100);
  await marker(13_450, 100);
  const bridge = await marker(-10_900, 1650);
  await sleep(3000);
  await ask('teleport', bridge, 12_400, 64, 600);
  await sleep(7000);
}

const dev = spawn(BINARY, ['dev', '--listen', ENDPOINT, '--jaeger-url', 'http://127.0.0.1:16686']);
const stopped = once(dev, 'exit');
const browser = await launch();
try {
  let log = '';
  for (const stream of [dev.stdout, dev.stderr]) stream.on('data', (text) => (log += text));
  await until('the cluster', () => log, (text) => text.includes('is ready'));
  const page = await browser.newPage({ viewport: { width: 1400, height: 840 } });
  await page.goto(`http://${ENDPOINT}/`);
  await shows(page, '#health', 'Live');
  await Promise.all([
    ask('bots', '--count', 24, '--seconds', 65),
    sleep(45_000).then(reshape).then(() => page.screenshot({ path: PICTURE })),
  ]);
  await run('pngquant', ['--force', '--speed', '1', '--output', PICTURE, PICTURE]);
} finally {
  await browser.close();
  dev.kill();
  await stopped;
}
