// What several of the dashboard's panels are made of.

import { element, showRows, write } from './dom.js';

/**
 * @param {string} selector A `dl` with a template.
 * @param {[term: string, value: string][]} terms
 */
export function showTerms(selector, terms) {
  showRows(selector, terms, ([term]) => term, (row, [term, value]) => {
    write('dt', term, row);
    write('dd', value, row);
  });
}

/**
 * Whether a list must keep its rows where they are, since someone is about to click or copy one. Its section says so.
 * @param {string} selector
 */
export function isHeld(selector) {
  const [list, selection] = [element(selector), getSelection()];
  // On a touch screen, what was tapped last counts as hovered for good.
  const isHovered = matchMedia('(hover: hover)').matches && list.matches(':hover');
  const isSelected = selection?.isCollapsed === false && list.contains(selection.anchorNode);
  const held = isHovered || isSelected || list.matches(':has(:focus-visible)');
  element('.held', list.closest('section') ?? list).hidden = !held;
  return held;
}

/** Has a click on any whole id copy it. Where the browser allows no copying, the click still selects it. */
export function copyIdsOnClick() {
  document.addEventListener('click', async ({ target }) => {
    if (!(target instanceof HTMLElement) || !target.matches('.uuid') || !isSecureContext) return;
    await navigator.clipboard.writeText(target.textContent).then(() => {
      getSelection()?.removeAllRanges();
      target.dataset.copied = '';
      setTimeout(() => delete target.dataset.copied, 1200);
    }, () => {});
  });
}
