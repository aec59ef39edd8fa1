import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { complete, get, send, under } from '../api.ts';
import { ask, Check, Field } from '../dialog.tsx';
import { sentence } from '../format.ts';
import { useLoad } from '../load.ts';
import { hrefOf } from '../route.ts';
import { tell } from '../toasts.tsx';
import { Await, Badge, Empty, Switch, Text, Time } from '../ui.tsx';
import type { Checkpoint } from '../wire.ts';
import { askToFork } from './actions.tsx';
import { Diff } from './diff.tsx';
import type { TabProps } from './page.tsx';

const step = 100;
const kinds = new Map([['auto', 'automatic'], ['undo', 'undoes a restore'], ['recovery', 'recovered']]);

export function Checkpoints({ sprite: { name }, query }: TabProps): VNode {
  const from = query.get('from');
  return from ? <Diff key={query.toString()} sprite={name} from={from} to={query.get('to') ?? ''} path={query.get('path') ?? ''} /> : <Timeline sprite={name} />;
}

function Timeline({ sprite }: { sprite: string }): VNode {
  const loaded = useLoad((signal) => get<Checkpoint[]>(under(sprite, 'checkpoints'), signal, { includeAuto: true }), [], 5000);
  const [withAutomatic, setWithAutomatic] = useState(true);
  const [most, setMost] = useState(step);

  async function finish(path: string[], json?: unknown): Promise<string> {
    const { checkpoint, warnings } = await complete('POST', under(sprite, ...path), { json }).finally(loaded.reload);
    for (const warning of warnings) tell(sentence(warning), true);
    return checkpoint!.id;
  }
  const create = () => ask({
    title: 'New checkpoint',
    body: <><Field name="comment" label="Comment" /><Check name="memory" label="Keep its processes too" /></>,
    action: 'Save checkpoint',
    run: async (answer) => `Saved ${await finish(['checkpoint'], { comment: answer('comment'), memory: !!answer('memory') })}.`,
  });
  const restore = ({ id, memory }: Checkpoint) => ask({
    title: `Restore ${sprite} to ${id}?`,
    body: <p>Its processes end{memory && ', and the checkpoint’s come back'}. Its present files are kept as a new checkpoint, so you can return to them.</p>,
    action: 'Restore',
    danger: true,
    run: async () => `Restored to ${id}. What was there is kept as ${await finish(['checkpoints', id, 'restore'])}.`,
  });
  const remove = ({ id }: Checkpoint) => ask({
    title: `Delete ${id}?`,
    body: <p>While the server keeps what is deleted, <code>hob undelete</code> brings it back.</p>,
    action: 'Delete',
    danger: true,
    run: () => send('DELETE', under(sprite, 'checkpoints', id)).then(loaded.reload),
  });

  return (
    <>
      <div class="bar">
        <Switch on={withAutomatic} set={setWithAutomatic}>Show automatic ones</Switch>
        <span class="grow" />
        <button class="primary" onClick={create}>New checkpoint</button>
      </div>
      <Await of={loaded} waiting="Listing checkpoints…">
        {(all) => {
          const shown = all.filter(({ kind }) => withAutomatic || kind !== 'auto');
          if (!shown.length) return <Empty title="No checkpoints"><p>One keeps the disk as it is, and copies nothing. Choose <b>New checkpoint</b> before a risky step.</p></Empty>;
          return (
            <ol class="timeline" aria-label="Checkpoints, the latest first">
              {shown.slice(0, most).map((checkpoint) => {
                const { id, source_id: parent } = checkpoint;
                return (
                  <li key={id} class={checkpoint.active ? 'active' : ''} aria-label={id}>
                    <div class="grow">
                      <b>{id}</b> <span class="wrap"><Text of={checkpoint.comment} /></span>
                      <p class="quiet">
                        <Time of={checkpoint.create_time} />
                        {[parent && `after ${parent}`, kinds.get(checkpoint.kind), checkpoint.memory && 'with processes', checkpoint.inside && 'asked for by the sprite']
                          .map((fact) => fact && ` · ${fact}`)} {checkpoint.active && <Badge of="current base" />}
                      </p>
                    </div>
                    {all.some((other) => other.id === parent) && <a href={hrefOf(sprite, 'checkpoints', { from: parent!, to: id })}>What it changed</a>}
                    <a href={hrefOf(sprite, 'checkpoints', { from: id })}>Changes since</a>
                    <button onClick={() => restore(checkpoint)}>Restore</button>
                    <button onClick={() => askToFork(sprite, id)}>Fork</button>
                    <button onClick={() => remove(checkpoint)} disabled={checkpoint.active} title={checkpoint.active ? 'The sprite is based on it' : undefined}>Delete</button>
                  </li>
                );
              })}
              {shown.length > most && <li><button onClick={() => setMost(most + step)}>Show older ones</button></li>}
            </ol>
          );
        }}
      </Await>
    </>
  );
}
