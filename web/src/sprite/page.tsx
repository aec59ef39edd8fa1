import type { VNode } from 'preact';
import { get, hasStatus, under } from '../api.ts';
import { useLoad } from '../load.ts';
import { hrefOf } from '../route.ts';
import { Await, Badge, Empty, Heading, Problem } from '../ui.tsx';
import type { Sprite } from '../wire.ts';
import { Actions } from './actions.tsx';
import { Checkpoints } from './checkpoints.tsx';
import { Files } from './files.tsx';
import { Network } from './network.tsx';
import { Overview } from './overview.tsx';
import { Services } from './services.tsx';
import { Terminal } from './terminal.tsx';

export interface TabProps { sprite: Sprite; query: URLSearchParams }

const tabs = new Map<string, [title: string, Tab: (props: TabProps) => VNode]>([
  ['', ['Overview', Overview]],
  ['terminal', ['Terminal', Terminal]],
  ['files', ['Files', Files]],
  ['services', ['Services', Services]],
  ['checkpoints', ['Checkpoints', Checkpoints]],
  ['network', ['Network', Network]],
]);

export function SpritePage({ name, tab, query }: { name: string; tab: string; query: URLSearchParams }): VNode {
  const loaded = useLoad((signal) => get<Sprite>(under(name), signal), [name], 2000);
  if (hasStatus(loaded.error, 404)) {
    return (
      <Empty title={`There is no sprite named ${name}`}>
        <p>If it was destroyed lately, <code>hob undelete {name}</code> brings it back.</p>
        <a href="#/">Go to your sprites</a>
      </Empty>
    );
  }
  const [, Tab] = tabs.get(tab) ?? tabs.get('')!;
  return (
    <Await of={loaded} waiting={`Looking for ${name}…`}>
      {(sprite) => (
        <>
          <Heading title={name}><span class="grow"><Badge of={sprite.status} /></span><Actions sprite={sprite} changed={loaded.reload} /></Heading>
          <Problem text={sprite.problem} />
          <nav class="tabs" aria-label={name}>
            {[...tabs].map(([id, [title]]) => <a href={hrefOf(name, id)} aria-current={id === tab ? 'page' : undefined}>{title}</a>)}
          </nav>
          <Tab key={sprite.id} sprite={sprite} query={query} />
        </>
      )}
    </Await>
  );
}
