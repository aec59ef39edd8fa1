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
export const isReadOnly = new Store(false);
/** One that the server refused, which it also does while it cannot check. Only this tab remembers it. */
export const refusedSession = new Store<Session | undefined>(undefined);
addEventListener('storage', (event) => (event.key ?? key) === key && (refusedSession.set(undefined), session.set(saved())));

export function keepSession(begun: Session): void {
  localStorage.setItem(key, JSON.stringify(begun));
  whySignedOut.set('');
  refusedSession.set(undefined);
  session.set(begun);
}

export function forgetSession(why: string, refused?: Session): void {
  refusedSession.set(refused);
  localStorage.removeItem(key);
  whySignedOut.set(why);
  session.set(undefined);
}
