// What is set aside for an operator. It is read when its section is opened, since that needs an admin's key.

import { explain, listSetAside } from './api.js';
import { element, find, showRows, write } from './dom.js';
import { place, whole, words } from './format.js';

/** @import { Letter } from './api.js' */

const MOST_ROWS = 100;

export function watchLetters() {
  const section = find('#letters-section', HTMLDetailsElement);
  section.addEventListener('toggle', () => section.open && show());
  element('#read-letters').addEventListener('click', show);
}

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
  } catch (error) {
    write('#letters-note', explain(error));
  }
}

/** @param {Letter} letter */
function recipientOf({ recipient: { entity_id: entity, location, thing } }) {
  return entity ?? (location ? place(location) : thing ? `${thing.class_name} ${thing.name}` : 'the global region');
}
