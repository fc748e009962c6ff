// Turns what a player types into inputs, and notices into lines.

/** @import { Input, Notice } from './game.js' */

export const HELP = `WASD walks, Space attacks, E takes, and Enter types. Items: meat, pelt, gem.
/eat /open /store ITEM /offer ITEM PRICE /accept /camp
/sell ITEM PRICE /browse ITEM /buy NUMBER PRICE /top
/guild NAME /party NAME /delve /befriend NAME /friends
/g TEXT is for your guild, and /w TEXT for the world.`;

/**
 * Undefined if there is no such command. The game refuses arguments that make no sense.
 * @param {string} line
 * @param {Extract<Notice, {kind: 'offer'}>} [offer] The last that the player heard.
 * @returns {Input | undefined}
 */
export function inputOf(line, offer) {
  if (!line.startsWith('/')) return { say: ['local', line] };
  const [verb = '', ...words] = line.slice(1).split(/\s+/);
  const [rest, item, price] = [words.join(' '), /** @type {Input.Item} */ (words[0] ?? ''), Number(words[1])];
  switch (verb) {
    case 'eat': case 'open': case 'camp': case 'top': case 'delve': case 'friends': return verb;
    case 'guild': case 'party': return { join: [verb, rest] };
    case 'g': return { say: ['guild', rest] };
    case 'w': return { say: ['world', rest] };
    case 'store': return { store: item };
    case 'offer': return { offer: { item, price } };
    case 'accept': return offer && { accept: offer };
    case 'sell': return { sell: { item, price } };
    case 'browse': return { browse: item };
    case 'buy': return { buy: { listing: Number(words[0]), price } };
    case 'befriend': return { befriend: rest };
    default: return undefined;
  }
}

/**
 * Keeps a player's text, which may run from right to left, apart from ours.
 * @param {string} text
 */
export function isolated(text) {
  return `\u2068${text.replaceAll('\n', ' ')}\u2069`;
}

/**
 * @param {Notice} notice
 * @returns {string}
 */
export function lineOf(notice) {
  switch (notice.kind) {
    case 'chat': return `[${notice.channel}] ${isolated(notice.from)}: ${isolated(notice.text)}`;
    case 'offer': return `${isolated(notice.name)} offers a ${notice.item} for ${notice.price} gold.`;
    case 'friend': return `${isolated(notice.name)} is ${notice.is_online ? `in ${notice.at.world}` : 'offline'}.`;
    case 'listings': return notice.listings.map(({ id, item, price }) => `${item}: /buy ${id} ${price}`).join('\n') || 'None is for sale.';
    case 'top': return notice.scores.map(({ name, kills }) => `${isolated(name)}: ${kills}`).join('\n') || 'Nobody has a kill.';
    case 'news': return notice.text;
  }
}
