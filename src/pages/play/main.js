// Joins the parts of the play page.

import { STEERING } from './bazaar.js';
import { Controls } from './controls.js';
import { element, find, write } from './dom.js';
import { Login } from './login.js';
import { Client } from './marchland.js';
import { banner, chat, clearMessages, toast } from './messages.js';
import { Panels } from './panels.js';
import { Scene } from './scene.js';
import { paintVignette } from './vignette.js';

/** @import { Client as BazaarClient } from './bazaar.js' */
/** @import { Ending, Status } from './marchland.js' */

const PANELS_MS = 200;
/** In chunks. */
const VIEW_DISTANCE = 5;
/** @type {Partial<Record<Status, string>>} */
const TROUBLE = {
  paused: 'The world is paused. It goes on by itself.',
  reconnecting: 'Finding another gateway…',
  unreachable: 'No gateway answers. Still trying…',
};

const login = new Login(play);

/** @param {Ending} ending */
function farewell({ reason, message, unconfirmed }) {
  if (reason === 'LOGGED_OUT') return '';
  if (!unconfirmed) return message;
  return `${message} Your last ${unconfirmed === 1 ? 'action' : `${unconfirmed} actions`} may be lost.`;
}

/**
 * @param {string} account
 * @param {string} [token] Of the stay before a reload.
 */
function play(account, token) {
  /** @type {BazaarClient} */
  const client = new Client({ account, token, viewDistance: VIEW_DISTANCE, steering: STEERING });
  const stay = new AbortController();
  // A subscription is a change to the world, which a crash can undo. Version 2 has no chat.
  const listen = () => client.version >= 3 && client.send('listen');
  client.on('joined', ({ gateway, resumed }) => {
    if (resumed) toast(`Resumed through node ${gateway}.`);
    else show(client, account, stay.signal);
    write('#gateway', gateway);
    listen();
  });
  client.on('reset', () => {
    toast('The world went back a moment, after a crash.');
    listen();
  });
  client.on('status', (status) => banner(TROUBLE[status] ?? ''));
  client.on('refusal', (message) => toast(message));
  client.on('notice', (notice) => {
    if ('text' in notice) chat(notice.from, notice.text);
    else toast({ name: notice.from }, ` gave you ${notice.gold} gold.`);
  });
  client.on('whereabouts', ({ region, node }) => {
    write('#region', region);
    write('#node', node);
  });
  client.on('ended', (ending) => {
    stay.abort();
    clearMessages();
    element('#game').hidden = true;
    login.show(farewell(ending));
  });
}

/**
 * Shows the game until `signal` ends the stay. Nothing of one stay is kept for the next.
 * @param {BazaarClient} client
 * @param {string} account
 * @param {AbortSignal} signal
 */
function show(client, account, signal) {
  login.hide(account, client.token);
  for (const figure of document.querySelectorAll('#game dd')) figure.textContent = '';
  write('#me', account);
  element('#game').hidden = false;
  const canvas = find('#scene', HTMLCanvasElement);
  const scene = new Scene(canvas, find('#minimap', HTMLCanvasElement), client);
  const controls = new Controls(canvas, scene, client, signal);
  const panels = new Panels(client, signal);
  const refresh = () => {
    panels.show();
    scene.drawMinimap();
  };
  /** @param {number} now */
  const draw = (now) => {
    if (signal.aborted) return;
    requestAnimationFrame(draw);
    scene.draw(now, controls.cursor());
  };
  const timer = setInterval(() => document.hidden || refresh(), PANELS_MS);
  signal.addEventListener('abort', () => clearInterval(timer));
  element('#logout').addEventListener('click', () => client.logOut(), { signal });
  refresh();
  draw(performance.now());
}

paintVignette(find('#vignette', HTMLCanvasElement));
login.resume();
