// What both pages need of the DOM. Text goes in through text nodes alone, so it is never markup.

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function find(selector, type, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page has no ${type.name} at ${selector}`);
  return found;
}

/**
 * @param {string} selector
 * @param {ParentNode} [within]
 */
export function element(selector, within = document) {
  return find(selector, HTMLElement, within);
}

/**
 * Leaves text that has not changed alone, so that a selection in it survives.
 * @param {string} selector
 * @param {string} text
 * @param {ParentNode} [within]
 */
export function write(selector, text, within = document) {
  const target = element(selector, within);
  if (target.textContent !== text) target.textContent = text;
  return target;
}

/**
 * Gives a list one copy of its `template` for each item. Rows are kept by key, so that a refresh
 * takes neither the focus nor a click that is under way.
 * @template T
 * @param {string} selector
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(row: HTMLElement, item: T) => void} fill
 */
export function showRows(selector, items, keyOf, fill) {
  const list = element(selector);
  const template = find('template', HTMLTemplateElement, list);
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  /** @type {Map<string, HTMLElement>} */
  const rows = new Map();
  for (const row of [...list.children]) {
    if (!(row instanceof HTMLElement) || row.dataset.key === undefined) continue;
    if (wanted.has(row.dataset.key)) rows.set(row.dataset.key, row);
    else row.remove();
  }
  /** @type {Element} */
  let previous = template;
  for (const [key, item] of wanted) {
    const row = rows.get(key) ?? element('*', document.importNode(template.content, true));
    row.dataset.key = key;
    fill(row, item);
    if (previous.nextElementSibling !== row) previous.after(row);
    previous = row;
  }
}

/**
 * Calls back with the key of the row whose button was pressed.
 * @param {string} selector
 * @param {(key: string) => void} pressed
 * @param {AbortSignal} [signal] Ends the listening.
 */
export function onRowButton(selector, pressed, signal) {
  element(selector).addEventListener('click', ({ target }) => {
    const row = target instanceof Element && target.closest('button')?.closest('[data-key]');
    if (row instanceof HTMLElement) pressed(row.dataset.key ?? '');
  }, { signal });
}
