// Joins the parts of the play page.

import { Controls } from './controls.js';
import { element, find, write } from './dom.js';
import { banner, setUpPanels, showPanels, toast } from './panels.js';
import { Scene } from './scene.js';
import { Session } from './session.js';
import { paintVignette } from './vignette.js';
import { World } from './world.js';

/** @import { Input, PlayResponse } from './messages.js' */

const PANELS_MS = 200;

const game = element('#game');
const canvas = find('#scene', HTMLCanvasElement);
const nameField = find('#name', HTMLInputElement);
const enter = find('#enter', HTMLButtonElement);

/** @type {Session | undefined} */
let session;
let gateway = '';
const world = new World();
const scene = new Scene(canvas, find('#minimap', HTMLCanvasElement), world);
const controls = new Controls(canvas, scene, world, act);

/** @param {Input} input */
function act(input) {
  return !game.hidden && session !== undefined && session.act(input);
}

/** @param {PlayResponse} message */
function heard({ welcome, joined, update, frame, reset, refusal, notice, whereabouts }) {
  if (welcome) gateway = welcome.gateway ?? '';
  if (joined) {
    if (game.hidden) world.chunks.clear();
    else toast(`Resumed through node ${gateway}.`);
    world.ownId = joined.entity_id;
    write('#gateway', gateway);
    banner('');
    showGame(true);
  }
  if (reset) world.chunks.clear();
  if (joined || reset) {
    world.forgetEntities();
    controls.restate();
  }
  if (reset) toast('The world went back a moment, after a crash.');
  const before = world.name;
  if (update) world.applyUpdate(update);
  if (frame) world.applyFrame(frame);
  if (world.name !== before) controls.showTools();
  if (refusal) toast(refusal.message ?? 'The game refused that.');
  if (notice) {
    /** @type {{from: string, gold: number}} */
    const { from, gold } = JSON.parse(notice.json);
    toast(`${from} gave you ${gold} gold.`);
  }
  if (whereabouts) {
    write('#region', whereabouts.region_id ?? '');
    write('#node', whereabouts.node ?? '');
  }
}

/** @param {string} why */
function ended(why) {
  session = undefined;
  write('#farewell', why);
  element('#toasts').replaceChildren();
  enter.disabled = false;
  showGame(false);
  nameField.focus();
}

/** @param {boolean} playing */
function showGame(playing) {
  game.hidden = !playing;
  element('#login').hidden = playing;
  if (playing) nameField.blur();
}

/** @param {number} now */
function draw(now) {
  requestAnimationFrame(draw);
  if (!game.hidden) scene.draw(now, controls.cursor());
}

element('#login').addEventListener('submit', (event) => {
  event.preventDefault();
  const name = nameField.value.trim();
  if (!name) return ended('Type a name.');
  enter.disabled = true;
  write('#me', name);
  write('#farewell', '');
  session = new Session(name, { heard, ended, kept: () => world.keep(), interrupted: () => banner('Finding another gateway…') });
});
element('#logout').addEventListener('click', () => session?.logOut());
setUpPanels(world, (input) => {
  if (!act(input)) toast('The server has not caught up with you yet.');
});
setInterval(() => {
  if (game.hidden || document.hidden) return;
  showPanels(world);
  scene.drawMinimap();
}, PANELS_MS);
paintVignette(find('#vignette', HTMLCanvasElement));
requestAnimationFrame(draw);
