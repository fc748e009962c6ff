import js from '@eslint/js';
import globals from 'globals';

const markup = ['innerHTML', 'outerHTML', 'insertAdjacentHTML', 'setHTMLUnsafe'].map((property) => ({
  property,
  message: 'Names come from players. Use textContent.',
}));

export default [
  js.configs.recommended,
  { rules: { eqeqeq: 'error', 'prefer-const': 'error', 'no-restricted-properties': ['error', ...markup] } },
  { files: ['src/pages/**', 'examples/**'], languageOptions: { globals: globals.browser } },
  // Tests hand functions to the browser.
  { files: ['tests/browser/**'], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
