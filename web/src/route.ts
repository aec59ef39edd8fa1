// The place is in the fragment, as #/sprites/NAME/files?path=…, so the server has one page.
import { Store } from './store.ts';

export interface Route { parts: string[]; query: URLSearchParams }

function current(): Route {
  const [path, ...query] = location.hash.slice(1).split('?');
  return { parts: path.split('/').slice(1).filter((part) => /^[\w-]+$/.test(part)), query: new URLSearchParams(query.join('?')) };
}

export const route = new Store(current());
addEventListener('hashchange', () => route.set(current()));

export const hrefOf = (sprite: string, tab = '', query?: Record<string, string>): string =>
  `#/sprites/${sprite}${tab && '/' + tab}${query ? '?' + new URLSearchParams(query) : ''}`;

export function go(href: string): void {
  location.hash = href;
}

export function replaceRoute(href: string): void {
  history.replaceState(null, '', href);
  route.set(current());
}
