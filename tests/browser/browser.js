// Headless Chromium, and ways to read what a page shows.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';

import { chromium } from 'playwright-core';

import { until } from './cluster.js';

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  return chromium.launch({ executablePath, args: ['--disable-gpu'] });
}

/** A page that lasts as long as the test, and fails it if it throws, lacks a file or asks another host. */
export async function open(test, browser, address, viewport = { width: 800, height: 600 }) {
  const page = await browser.newPage({ viewport, hasTouch: viewport.width < 700 });
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.stack));
  page.on('console', (message) => /Content Security Policy/.test(message.text()) && faults.push(message.text()));
  page.on('response', (response) => response.status() === 404 && faults.push(`${response.url()} is missing`));
  page.on('request', (request) => new URL(request.url()).host !== address && faults.push(`asked ${request.url()}`));
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`http://${address}/`);
  return page;
}

/** Waits until the elements' texts, a line each, equal a string or match a pattern. */
export function shows(page, selector, wanted) {
  const read = async () => (await page.locator(selector).allTextContents()).join('\n');
  const fits = (text) => (wanted instanceof RegExp ? wanted.test(text) : text === wanted);
  return until(`${selector} to show ${wanted}`, read, fits);
}

/** The colour of a canvas at each of some places, as `#rrggbb`. */
export function coloursAt(page, selector, places) {
  return page.locator(selector).evaluate((canvas, places) => {
    const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    const view = new DataView(data.buffer);
    const at = ({ x, y }) => view.getUint32(4 * (Math.round(y) * canvas.width + Math.round(x))) >>> 8;
    return places.map((place) => `#${at(place).toString(16).padStart(6, '0')}`);
  }, places);
}

/** The middle and width of each solid patch of a colour on a canvas, from left to right. Lines and letters are too thin to count. */
export function patchesOf(page, selector, colour) {
  return page.locator(selector).evaluate((canvas, colour) => {
    const { width, height } = canvas;
    const view = new DataView(canvas.getContext('2d').getImageData(0, 0, width, height).data.buffer);
    const wanted = parseInt(`${colour.slice(1)}ff`, 16);
    const is = (x, y) => view.getUint32(4 * (y * width + x)) === wanted;
    const solid = (x, y) => is(x, y) && [-2, 0, 2].every((dx) => [-2, 0, 2].every((dy) => is(x + dx, y + dy)));
    const boxes = [];
    for (let x = 2; x < width - 2; x++) {
      for (let y = 2; y < height - 2; y++) {
        if (!solid(x, y)) continue;
        const box = boxes.find(({ right, top, bottom }) => x <= right + 1 && y >= top - 8 && y <= bottom + 1);
        if (box) Object.assign(box, { right: x, top: Math.min(box.top, y), bottom: Math.max(box.bottom, y) });
        else boxes.push({ left: x, right: x, top: y, bottom: y });
      }
    }
    return boxes.map(({ left, right, top, bottom }) => ({ x: (left + right) / 2, y: (top + bottom) / 2, width: right - left + 5 }));
  }, colour);
}
