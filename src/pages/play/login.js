// The login form, and the stay that this tab takes up again after a reload.

import { element, find, write } from './dom.js';

const STAY = 'marchland-stay';

export class Login {
  #name = find('#name', HTMLInputElement);
  #enter = find('#enter', HTMLButtonElement);
  #play;
  /** Until a key is pressed anew, one that repeats was held for walking. */
  #isTyping = false;

  /** @param {(account: string, token?: string) => void} play */
  constructor(play) {
    this.#play = play;
    element('#login').addEventListener('submit', (event) => {
      event.preventDefault();
      this.#submit();
    });
    this.#name.addEventListener('keydown', (event) => {
      this.#isTyping ||= !event.repeat;
      if (!this.#isTyping) event.preventDefault();
    });
  }

  resume() {
    const stay = sessionStorage.getItem(STAY);
    if (!stay) return;
    /** @type {{account: string, token: string}} */
    const { account, token } = JSON.parse(stay);
    this.#name.value = account;
    this.#submit(token);
  }

  /** @param {string} why */
  show(why) {
    sessionStorage.removeItem(STAY);
    write('#farewell', why);
    element('#login').hidden = this.#enter.disabled = this.#isTyping = false;
    this.#name.focus();
  }

  /**
   * @param {string} account
   * @param {string} token
   */
  hide(account, token) {
    sessionStorage.setItem(STAY, JSON.stringify({ account, token }));
    element('#login').hidden = true;
    this.#name.blur();
  }

  /** @param {string} [token] */
  #submit(token) {
    const account = this.#name.value.trim();
    if (!account) return this.show('Type a name.');
    this.#enter.disabled = true;
    write('#farewell', '');
    this.#play(account, token);
  }
}
