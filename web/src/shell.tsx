// What surrounds every page, and the choice of page.
import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { get } from './api.ts';
import { Approvals } from './approvals.tsx';
import { Connectors } from './connectors.tsx';
import { useLoad } from './load.ts';
import { Nodes } from './nodes.tsx';
import { route } from './route.ts';
import { isReadOnly } from './session.ts';
import { holderOf, signOut } from './sign-in.tsx';
import { SpritePage } from './sprite/page.tsx';
import { Sprites } from './sprites.tsx';
import { ThemeChoice } from './theme.tsx';
import { Tokens } from './tokens.tsx';
import { Action, Empty, Text } from './ui.tsx';
import type { Approval, Identity } from './wire.ts';

export function Shell(): VNode {
  const { parts: [section = 'sprites', name, tab = ''], query } = route.use();
  const who = useLoad((signal) => get<Identity>('/v1/whoami', signal), [], 30_000).value;
  const waiting = useLoad(async (signal) => (await get<{ approvals: Approval[] | null }>('/v1/approvals', signal)).approvals ?? [], [], 2000, 15_000);
  const count = waiting.value?.length ?? 0;
  useEffect(() => isReadOnly.set(!!who?.read_only), [who?.read_only]);

  const main = useRef<HTMLElement>(null);
  useEffect(() => void (document.title = `${count ? `(${count}) ` : ''}${name ?? section} · hob`), [count, section, name]);
  useEffect(() => void (main.current!.contains(document.activeElement) || main.current!.focus()), [section, name]);

  const pages = new Map([
    ['sprites', name ? <SpritePage key={name} name={name} tab={tab} query={query} /> : <Sprites />],
    ['approvals', <Approvals waiting={waiting} />],
    ['connectors', <Connectors />],
    ['tokens', <Tokens own={who?.token_id} />],
    ['nodes', <Nodes />],
  ]);
  return (
    <div class="shell">
      <button class="skip" onClick={() => main.current!.focus()}>Skip to the page</button>
      <nav aria-label="Sections">
        <span class="brand"><img src="icon.svg" alt="" />hob</span>
        {[...pages.keys()].filter((id) => id !== 'nodes' || who?.operator).map((id) => (
          <a href={`#/${id}`} aria-current={id === section ? 'page' : undefined}>
            {id[0].toUpperCase() + id.slice(1)}
            {id === 'approvals' && count > 0 && <span class="count">{count}</span>}
          </a>
        ))}
        <footer>
          {who && <p><b><Text of={who.organization} /></b><Text of={holderOf(who) + (who.read_only ? ', read-only' : '')} /></p>}
          <ThemeChoice />
          <Action run={signOut}>Sign out</Action>
        </footer>
      </nav>
      <main ref={main} tabIndex={-1}>
        {pages.get(section) ?? <Empty title="There is no such page"><a href="#/">Go to your sprites</a></Empty>}
      </main>
    </div>
  );
}
