import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { ApiError, call, lines, under } from '../api.ts';
import { ask } from '../dialog.tsx';
import { counted, printableLines, sentence } from '../format.ts';
import { useLoad } from '../load.ts';
import { go, hrefOf } from '../route.ts';
import { tell } from '../toasts.tsx';
import { Await, Badge, Empty, Problem, Text } from '../ui.tsx';
import type { Difference, Progress } from '../wire.ts';

const maxFiles = 1000;
const maxPatchBytes = 16 << 20;
const maxPatchLines = 2000;

interface Compared { sprite: string; from: string; to: string; path: string }
interface Outcome { files: Difference[]; warning?: string; isCut?: boolean }

async function compare({ sprite, from, to, path }: Compared, signal: AbortSignal): Promise<Outcome> {
  const outcome: Outcome = { files: [] };
  const query = { to: to || undefined, path: path || undefined, patch: true };
  let patchBytes = 0;
  for await (const line of lines<Progress & Difference>('GET', under(sprite, 'checkpoints', from, 'diff'), { query, signal })) {
    if (line.type === 'warning') outcome.warning = line.warning;
    if (line.type === 'complete') return outcome;
    if (line.type !== 'file') continue;
    if (outcome.files.length === maxFiles || (patchBytes += line.patch?.length ?? 0) > maxPatchBytes) return { ...outcome, isCut: true };
    outcome.files.push(line);
  }
  throw new ApiError(0, 'The comparison broke off.');
}

/** Putting back a folder that is still there would undo all that is in it, of which its line says nothing. */
const mayPutBack = (file: Difference): boolean => file.change !== 'added' && file.new?.type !== 'directory' && !file.path_bytes;

export function Diff(compared: Compared): VNode {
  const { sprite, from, to, path } = compared;
  const loaded = useLoad((signal) => compare(compared, signal), []);
  const narrow = (form: HTMLFormElement) => go(hrefOf(sprite, 'checkpoints', { from, to, path: form.querySelector('input')!.value.trim() }));
  const restore = (file: Difference) => ask({
    title: `Put back as in ${from}?`,
    body: <p><code class="wrap"><Text of={file.path} /></code> is replaced, after a checkpoint that undoes this. The sprite keeps running.</p>,
    action: 'Put back',
    danger: true,
    async run() {
      const { undo, warnings } = await call<{ undo: string; warnings?: string[] }>('POST', under(sprite, 'checkpoints', from, 'restore-path'), { query: { path: file.path } });
      for (const warning of warnings ?? []) tell(sentence(warning), true);
      loaded.reload();
      return `It is back. What was there is kept in ${undo}.`;
    },
  });
  return (
    <>
      <form class="bar" onSubmit={(event) => (event.preventDefault(), narrow(event.currentTarget))}>
        <h2 class="grow">From <Text of={from} /> to <Text of={to || 'now'} /></h2>
        <input aria-label="Only this folder" placeholder="Only this folder" defaultValue={path} />
        <button>Compare</button>
        <a href={hrefOf(sprite, 'checkpoints')}>All checkpoints</a>
      </form>
      <Await of={loaded} waiting="Comparing the two disks, which takes a few seconds…">
        {({ files, warning, isCut }) => (
          <>
            <Problem text={warning} />
            <Problem text={isCut ? `These are only the first ${counted(files.length, 'change')}. Name a folder, or use hob diff` : ''} />
            {!files.length ? <Empty title="No file differs"><p>Times are not compared.{path && ' Empty the folder’s name to compare the whole disk.'}</p></Empty> : (
              <div class="sheet">
                {files.map((file) => (
                  <FileChange key={file.path} file={file} startsOpen={files.length <= 10} restore={!to && mayPutBack(file) ? restore : undefined} />
                ))}
              </div>
            )}
          </>
        )}
      </Await>
    </>
  );
}

const lineKinds = new Map([['+', 'plus'], ['-', 'minus'], ['@', 'quiet']]);
const noPatch = new Map([['binary', 'It is not text.'], ['too_large', 'It is too large to show.']]);

function FileChange({ file, startsOpen, restore }: { file: Difference; startsOpen: boolean; restore?(file: Difference): void }): VNode {
  const [isOpen, setOpen] = useState(startsOpen);
  const patch = isOpen && file.patch ? printableLines(file.patch).trimEnd().split('\n') : [];
  return (
    <details class="change" open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary><Badge of={file.change} /> <code class="wrap"><Text of={file.path} /></code></summary>
      {patch.length > 0 && <pre tabIndex={0}>{patch.slice(0, maxPatchLines).map((line) => <span class={lineKinds.get(line[0])}>{line}</span>)}</pre>}
      <div class="bar">
        <span class="quiet grow">
          {file.what && `Its ${file.what.join(' and ')} changed.`} {noPatch.get(file.no_patch ?? '')} {patch.length > maxPatchLines && 'hob diff --patch shows the rest.'}
        </span>
        {restore && <button onClick={() => restore(file)}>Put back</button>}
      </div>
    </details>
  );
}
