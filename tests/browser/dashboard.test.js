import assert from 'node:assert/strict';
import { after, test } from 'node:test';

import { coloursAt, launch, open, patchesOf, shows } from './browser.js';
import { Cluster, until } from './cluster.js';

const browser = await launch();
after(() => browser.close());

/** The middles of sections, from west to east, so that each region has one solid patch. */
const PLACES = [[-8064, -4992, 'b'], [128, 128, 'a'], [4992, -2944, 'b'], [9088, 7040, 'c']];

async function dashboard(t, flags) {
  const cluster = await Cluster.start(t, flags);
  const markers = [];
  for (const place of PLACES) markers.push(await cluster.pin(...place));
  const page = await open(t, browser, cluster.endpoint, { width: 1200, height: 760 });
  await shows(page, '#health', 'Live');
  await shows(page, '#nodes .name', 'a\nb\nc');
  const legend = await page.locator('#nodes li').evaluateAll((rows) =>
    Object.fromEntries(rows.map((row) => [row.dataset.key, row.style.getPropertyValue('--colour')])),
  );
  const patches = (node, wanted) => until(`patches of ${node}`, () => patchesOf(page, '#map', legend[node]), wanted);
  return { cluster, markers, page, legend, patches };
}

const count = (wanted) => (patches) => patches.length === wanted;

test("the map shows regions by node, and a drained node's change colour", async (t) => {
  const { cluster, page, legend, patches } = await dashboard(t);
  assert.equal(new Set(Object.values(legend)).size, 3);
  const [west, east] = await patches('b', count(2));
  const [middle] = await patches('a', count(1));
  await patches('c', count(1));
  assert.ok(west.x < middle.x && middle.x < east.x && west.y < east.y && east.y < middle.y);
  await shows(page, '#coordinators .tag:visible', 'directory\nstore');
  await shows(page, '#regions .tick', /^([\d.]+ ms\n?){4,}$/);

  await cluster.ask('drain', 'b');
  const heirs = [(await cluster.owner(-8064, -4992)).node, (await cluster.owner(4992, -2944)).node];
  const wanted = heirs.map((node) => legend[node]).join();
  await until(`the colours of ${heirs}`, () => coloursAt(page, '#map', [west, east]), (seen) => seen.join() === wanted);
  await patches('b', count(0));
  await shows(page, '#nodes .name', 'a\nc');
  await shows(page, '#changes .text', /2 regions went from b to [ac]|[3-9] regions went from b/);

  await cluster.kill('coordinator');
  await shows(page, '#health', 'The coordinator does not answer');
});

test('the map pans, zooms, tells of a region and shows each world apart', async (t) => {
  const { cluster, page, patches } = await dashboard(t);
  const { x: left, y: top } = await page.locator('#map').boundingBox();
  const [start] = await patches('a', count(1));
  const at = (x, y) => ([patch]) => patch && Math.hypot(patch.x - x, patch.y - y) < 3;

  await page.mouse.move(left + start.x, top + start.y);
  await page.mouse.down();
  await page.mouse.move(left + start.x + 80, top + start.y + 40, { steps: 4 });
  await page.mouse.up();
  await patches('a', at(start.x + 80, start.y + 40));
  await page.mouse.wheel(0, -1000);
  await patches('a', ([patch]) => patch?.width > 3 * start.width);
  await page.mouse.click(left + start.x + 80, top + start.y + 40);
  await shows(page, '#detail-title', `Region ${(await cluster.owner(128, 128)).id}`);

  await page.getByRole('button', { name: 'Fit' }).click();
  await patches('a', at(start.x, start.y));
  for (let times = 0; times < 2; times++) await page.getByRole('button', { name: 'Zoom out' }).click();
  const [small] = await patches('b', ([west, east]) => east && east.x - west.x < 120);
  assert.ok(small.width >= 9, `a section is ${small.width} pixels wide from afar`);

  await cluster.pin(384, 384, 'c', 'nether');
  await page.locator('#worlds').getByRole('button', { name: 'nether' }).click();
  await patches('b', count(0));
  await patches('c', count(1));
});

test("a region's cores are shown, and count for its node", async (t) => {
  const { cluster, page, patches } = await dashboard(t);
  const { id } = await cluster.owner(128, 128);
  // The built-in game is too light to fill a core.
  await page.route(/\/api\/loads/, async (route) => {
    const json = await (await route.fetch()).json();
    for (const load of json.loads) {
      load.last_15_seconds = { ...load.last_15_seconds, cores: String(load.region.id) === String(id) ? 3.25 : 0 };
    }
    await route.fulfill({ json });
  });
  await shows(page, '#nodes .load', /^3\.25 of \d+ cores\n0\.00 of \d+ cores\n0\.00 of \d+ cores$/);
  const [{ x: left, y: top }, [patch]] = [await page.locator('#map').boundingBox(), await patches('a', count(1))];
  await page.mouse.click(left + patch.x, top + patch.y);
  await shows(page, '#detail :is(dt, dd)', /\nCores\n3\.25/);
  await page.unrouteAll({ behavior: 'wait' });
});

test('merges and splits are told as they happen, and a teleport has an arc and a link to its trace', async (t) => {
  const { cluster, markers, page, patches } = await dashboard(t, ['--jaeger-url', 'http://127.0.0.1:16686/']);
  const [[from], [, to]] = [await patches('a', count(1)), await patches('b', count(2))];
  // Across the way between the two, whichever way an arc bows.
  const across = Array.from({ length: 120 }, (_, step) => ({ x: (from.x + to.x) / 2, y: (from.y + to.y) / 2 - 60 + step }));
  const inked = () => page.locator('#map').evaluate(
    (canvas, places) => places.some(({ x, y }) => canvas.getContext('2d').getImageData(x, y, 1, 1).data[3] > 90),
    across,
  );
  assert.equal(await inked(), false);

  const { entity } = await cluster.ask('spawn', 'cart', 128, 64, 128);
  const { trace_id: trace } = await cluster.ask('teleport', entity.id, 4992, 64, -2944);
  await until('an arc', inked);
  await shows(page, '#teleports :is(.origin, .destination)', 'overworld 128, 128\noverworld 4992, -2944');
  assert.equal(await page.getAttribute('#teleports a', 'href'), `http://127.0.0.1:16686/trace/${trace}`);

  // Six sections from the middle region: apart from it, until a marker stands between them.
  await cluster.pin(1664, 128, 'a');
  await cluster.ask('teleport', markers[3], 896, 64, 128);
  await shows(page, '#changes .text', /#\d+ took in #\d+/);
  await cluster.ask('teleport', markers[3], 9088, 64, 7040);
  await shows(page, '#changes .text', /#\d+ split from #\d+/);
});
