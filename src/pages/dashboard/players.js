// Who is online or banned, and what an operator can do with an account.

import { explain, exportAccount, getAccount, listBans, listOnline, post } from './api.js';
import { element, find, showRows, write } from './dom.js';
import { counted, dateAndTime, place } from './format.js';

/** @import { Ban, Character } from './api.js' */

/**
 * @param {string} selector
 * @param {Character[]} characters
 */
export function showCharacters(selector, characters) {
  showRows(selector, characters, ({ id }) => id, (row, { name, account, online, location }) => {
    write('.name', name, row);
    write('.account', account, row);
    write('.where', `${online ? 'online' : 'offline'} · ${place(location)}`, row);
  });
}

/** @param {Ban} ban */
function describe({ until_unix_millis: until, reason }) {
  return `Banned until ${until ? dateAndTime(until) : 'it is lifted'}${reason ? `: ${reason}` : ''}`;
}

/** The lists are read when their section is opened and on request, so that they hold still. */
export function watchPlayers() {
  const section = find('#players-section', HTMLDetailsElement);
  /** @type {Character[]} */
  let online = [];
  let next = '';
  /** @param {string} token */
  async function show(token) {
    try {
      const [page, bans] = await Promise.all([listOnline(token), listBans()]);
      [online, next] = [[...(token ? online : []), ...(page.characters ?? [])], page.next_page_token ?? ''];
      write('#players-note', `${next ? 'The first ' : ''}${counted(online.length, 'player')} online, and ${counted(bans.length, 'ban')}.`);
      element('#more-players').hidden = !next;
      showCharacters('#online', online);
      showRows('#bans', bans, ({ account }) => account, (row, ban) => {
        write('.account', ban.account, row);
        write('.where', describe(ban), row);
      });
    } catch (error) {
      write('#players-note', explain(error));
    }
  }
  section.addEventListener('toggle', () => section.open && show(''));
  element('#read-players').addEventListener('click', () => show(''));
  element('#more-players').addEventListener('click', () => show(next));
}

export class AccountPanel {
  #account = '';
  #reason = find('#reason', HTMLInputElement);

  constructor() {
    this.#on('#kick', async (account) => {
      /** @type {{characters?: Character[]}} */
      const { characters = [] } = await post('kick', { account, reason: this.#reason.value });
      return characters.length ? `Kicked ${counted(characters.length, 'character')}.` : 'Nobody of this account is online.';
    });
    this.#on('#ban', async (account) => {
      const hours = Number(find('#ban-length', HTMLSelectElement).value);
      const until = hours ? String(Date.now() + hours * 3_600_000) : undefined;
      return post('ban', { ban: { account, reason: this.#reason.value, until_unix_millis: until } }).then(() => 'Banned.');
    });
    this.#on('#unban', (account) => post('unban', { account }).then(() => 'The ban is lifted.'));
    this.#on('#export', async (account) => {
      const file = new Blob([JSON.stringify(await exportAccount(account), null, 2)], { type: 'application/json' });
      const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(file), download: 'account.json' });
      link.click();
      URL.revokeObjectURL(link.href);
      return 'Exported.';
    });
    this.#on('#erase', async (account) => {
      if (!confirm(`Delete the account ${JSON.stringify(account)} and all of its characters, for good?`)) return '';
      return post('erase', { account }).then(() => 'Erased. Backups still have it.');
    });
  }

  hide() {
    this.#account = '';
    element('#account').hidden = true;
  }

  /** @param {string} account */
  async show(account) {
    if (account !== this.#account) {
      this.hide();
      write('#outcome', (this.#reason.value = ''));
    }
    this.#account = account;
    const { characters = [], ban } = await getAccount(account);
    // The buttons must never act on another account than the one that is named above them.
    if (account !== this.#account) return;
    write('#account-name', account);
    showCharacters('#characters', characters);
    write('#ban-note', ban ? describe(ban) : '');
    element('#unban').hidden = !ban;
    element('#account').hidden = false;
  }

  /**
   * @param {string} button
   * @param {(account: string) => Promise<string>} act Returns what has come of it.
   */
  #on(button, act) {
    element(button).addEventListener('click', async () => {
      const [account, actions] = [this.#account, find('#actions', HTMLFieldSetElement)];
      actions.disabled = true;
      const outcome = await act(account).catch(explain);
      if (account === this.#account) await this.show(account).catch(() => {});
      if (account === this.#account) write('#outcome', outcome);
      actions.disabled = false;
    });
  }
}
