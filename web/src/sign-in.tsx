import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { call, get, send } from './api.ts';
import { Field } from './dialog.tsx';
import { sentence } from './format.ts';
import { hrefOf, replaceRoute } from './route.ts';
import { forgetSession, keepSession, refusedSession, session, whySignedOut } from './session.ts';
import { tell } from './toasts.tsx';
import { Problem } from './ui.tsx';
import type { Identity } from './wire.ts';

export const holderOf = (who: Identity): string => who.member?.email ?? (who.token_id === 'admin' ? 'the operator' : `token ${who.token_id}`);
const nameOf = (who: Identity): string => `${holderOf(who)} in ${who.organization}`;

async function sessionFor(code: string): Promise<string> {
  return (await call<{ session: string }>('POST', '/v1/dashboard/sessions', { json: { code }, token: '' })).session;
}

/** Signs in with the code in the address, if there is one, and takes that out of the history. */
export async function takeLink(): Promise<void> {
  const link = new URLSearchParams(location.hash.slice(1));
  if (!location.hash.startsWith('#code=')) return;
  replaceRoute(link.has('sprite') ? hrefOf(link.get('sprite')!) : '#/');
  try {
    const secret = await sessionFor(link.get('code')!);
    const before = session.value && (await get<Identity>('/v1/whoami').catch(() => undefined));
    const now = await call<Identity>('GET', '/v1/whoami', { token: secret });
    // Anyone with a token can make such a link, and might hope to be given a secret in their own organization.
    if (before && nameOf(before) !== nameOf(now) && !confirm(`This link signs you in as ${nameOf(now)}, in place of ${nameOf(before)}. Go on?`)) return;
    keepSession({ secret, bySSO: link.has('sso') });
    tell(`Signed in as ${nameOf(now)}.`);
  } catch (error) {
    if (session.value) tell(sentence((error as Error).message), true);
    else whySignedOut.set((error as Error).message);
  }
}

/** Nobody else has the token of a single sign-on that began here, so that ends too. */
export async function signOut(): Promise<void> {
  let trouble = '';
  try {
    if (session.value?.bySSO) await send('DELETE', `/v1/tokens/${(await get<Identity>('/v1/whoami')).token_id}`);
  } catch (error) {
    trouble = `This browser has signed out, but its sign-in may not be revoked; see hob token list. ${sentence((error as Error).message)}`;
  }
  forgetSession(trouble);
}

async function withToken(token: string): Promise<void> {
  if (!/^[!-~]+$/.test(token)) throw new Error('A token has no spaces or accents. Paste it again.');
  const { code } = await call<{ code: string }>('POST', '/v1/dashboard/codes', { token });
  keepSession({ secret: await sessionFor(code), bySSO: false });
}

async function withProvider(org: string): Promise<void> {
  location.assign((await call<{ url: string }>('POST', 'sso', { query: { org } })).url);
}

function OneField({ run, action, children }: { run(typed: string): Promise<void>; action: string; children: VNode }): VNode {
  const [busy, setBusy] = useState(false);
  async function submit(form: HTMLFormElement) {
    setBusy(true);
    await run(form.querySelector('input')!.value.trim()).catch((error: Error) => whySignedOut.set(error.message));
    setBusy(false);
  }
  return (
    <form onSubmit={(event) => (event.preventDefault(), busy || submit(event.currentTarget))}>
      {children}
      <button class="primary" aria-busy={busy}>{action}</button>
    </form>
  );
}

export const SignIn = (): VNode => (
  <main class="sign-in">
    <h1><img src="icon.svg" alt="" />Sign in to hob</h1>
    <p>Run <code>hob dashboard</code> to come here signed in, or paste a token.</p>
    <Problem text={whySignedOut.use()} />
    {refusedSession.use() && (
      <p>If the server or its store was only away, <button onClick={() => keepSession(refusedSession.value!)}>Try that session again</button></p>
    )}
    <OneField run={withToken} action="Sign in">
      <Field name="token" label="API token" type="password" required hint="This browser keeps a session for 7 days, and never the token." />
    </OneField>
    <details>
      <summary>Use single sign-on</summary>
      <OneField run={withProvider} action="Go to its identity provider"><Field name="org" label="Organization" initial="default" required /></OneField>
    </details>
  </main>
);
