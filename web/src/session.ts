// The session is in the storage of this origin. A cookie would also go to sprites' pages on other ports of the host.
import { Store } from './store.ts';

export interface Session { secret: string; bySSO: boolean }

const key = 'hob-session-1';

function saved(): Session | undefined {
  try {
    return JSON.parse(localStorage.getItem(key) ?? 'null') ?? undefined;
  } catch {
    return undefined;
  }
}

export const session = new Store(saved());
export const whySignedOut = new Store('');
addEventListener('storage', (event) => (event.key ?? key) === key && session.set(saved()));

export function keepSession(begun: Session): void {
  localStorage.setItem(key, JSON.stringify(begun));
  whySignedOut.set('');
  session.set(begun);
}

export function forgetSession(why: string): void {
  localStorage.removeItem(key);
  whySignedOut.set(why);
  session.set(undefined);
}
