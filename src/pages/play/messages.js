// What the page says to the player: toasts, the banner and the chat.

import { element, write } from './dom.js';

/** @typedef {string | {name: string}} Words A name is isolated, so that a right-to-left one leaves the sentence alone. */

const MOST_TOASTS = 3;
const MOST_LINES = 100;
const TOAST_MS = 5000;

/**
 * @param {string} selector
 * @param {number} most
 * @param {Words[]} words
 */
function addLine(selector, most, words) {
  const [list, line] = [element(selector), document.createElement('li')];
  for (const part of words) {
    line.append(typeof part === 'string' ? part : Object.assign(document.createElement('bdi'), { textContent: part.name }));
  }
  list.append(line);
  if (list.children.length > most) list.firstElementChild?.remove();
  return line;
}

/** @param {Words[]} words */
export function toast(...words) {
  const line = addLine('#toasts', MOST_TOASTS, words);
  setTimeout(() => line.remove(), TOAST_MS);
}

/**
 * @param {string} from
 * @param {string} text
 */
export function chat(from, text) {
  const list = element('#lines');
  const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 8;
  addLine('#lines', MOST_LINES, [{ name: from }, ': ', { name: text }]);
  if (isAtEnd) list.scrollTop = list.scrollHeight;
}

/** @param {string} text Empty to take it down. */
export function banner(text) {
  write('#banner', text).hidden = !text;
}

export function clearMessages() {
  for (const list of ['#toasts', '#lines']) element(list).replaceChildren();
}
