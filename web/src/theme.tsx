import type { VNode } from 'preact';

const key = 'hob-theme';

function apply(theme: string): void {
  document.documentElement.style.colorScheme = theme;
}

apply(localStorage.getItem(key) ?? '');

function choose(theme: string): void {
  localStorage.setItem(key, theme);
  apply(theme);
}

export const ThemeChoice = (): VNode => (
  <select aria-label="Theme" value={localStorage.getItem(key) ?? ''} onChange={(event) => choose(event.currentTarget.value)}>
    <option value="">System theme</option>
    <option value="light">Light</option>
    <option value="dark">Dark</option>
  </select>
);
