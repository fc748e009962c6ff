// What is set aside for an operator. It is read only while its section is open, since that needs an admin's key.

import { explain, listSetAside } from './api.js';
import { element, find, showRows, write } from './dom.js';
import { place, whole, words } from './format.js';

/** @import { Letter } from './api.js' */

const MOST_ROWS = 100;
/** An alarm comes from a node, and so may be ahead of this list, which comes from the store. */
const READ_EVERY_MS = 3000;

export function watchLetters() {
  const section = find('#letters-section', HTMLDetailsElement);
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  const follow = async () => {
    const isRead = section.open && (await show());
    clearTimeout(timer);
    if (isRead) timer = setTimeout(follow, READ_EVERY_MS);
  };
  section.addEventListener('toggle', follow);
  element('#read-letters').addEventListener('click', follow);
}

/** Returns whether the list could be read. */
async function show() {
  try {
    const letters = await listSetAside();
    const advice = `${whole(letters.length)} in all. To mend one, give its id to \`marchland letters retry\` or \`drop\`.`;
    write('#letters-note', letters.length ? advice : 'Nothing is set aside.');
    showRows('#letters', letters.slice(0, MOST_ROWS), ({ id }) => id, (row, letter) => {
      write('.what', `${words(letter.type)} ${letter.kind ?? ''}`, row);
      write('.whom', recipientOf(letter), row);
      write('.why', letter.reason ?? '', row);
      write('.uuid', letter.id, row);
    });
    return true;
  } catch (error) {
    write('#letters-note', explain(error));
    return false;
  }
}

/** @param {Letter} letter */
function recipientOf({ recipient: { entity_id: entity, location, thing } }) {
  return entity ?? (location ? place(location) : thing ? `${thing.class_name} ${thing.name}` : 'the global region');
}
