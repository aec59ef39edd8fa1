// One file: its text, an editor and a download. Its bytes never become a page.
import type { VNode } from 'preact';
import { hasStatus, send, under } from '../api.ts';
import { bytes, printableLines } from '../format.ts';
import { useLoad } from '../load.ts';
import { isReadOnly } from '../session.ts';
import { Store } from '../store.ts';
import { Action, Await, Empty, Problem } from '../ui.tsx';

const maxText = 1 << 20;
const maxDownload = 256 << 20;

interface Place { sprite: string; path: string }

/** Stops just past the limit, whatever size the guest has claimed. */
async function read({ sprite, path }: Place, limit: number, signal?: AbortSignal): Promise<Blob> {
  const reader = (await send('GET', under(sprite, 'fs', 'read'), { query: { path }, signal })).body!.getReader();
  const chunks: Uint8Array<ArrayBuffer>[] = [];
  for (let size = 0; size <= limit; size += chunks.at(-1)!.length) {
    const { done, value } = await reader.read();
    if (done) break;
    chunks.push(value);
  }
  await reader.cancel();
  return new Blob(chunks, { type: 'application/octet-stream' });
}

/** Has no text if the file is not UTF-8. */
async function readText(place: Place, signal?: AbortSignal): Promise<{ text?: string; isCut: boolean }> {
  const blob = await read(place, maxText, signal);
  const isCut = blob.size > maxText;
  const start = await blob.slice(0, maxText).arrayBuffer();
  try {
    const text = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(start, { stream: isCut });
    return { text: text.includes('\0') ? undefined : text, isCut };
  } catch {
    return { isCut };
  }
}

async function download(place: Place): Promise<void> {
  const blob = await read(place, maxDownload);
  if (blob.size > maxDownload) throw new Error(`It is over ${bytes(maxDownload)}. Use hob file pull.`);
  const link = Object.assign(document.createElement('a'), { href: URL.createObjectURL(blob), download: place.path.split('/').at(-1) });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

interface Draft extends Place { spriteID: string; original: string; text: string }

/** Drafts outlast a look at another page, and their file. */
export const drafts = new Store<Draft[]>([]);
addEventListener('beforeunload', (event) => drafts.value.length && event.preventDefault());

export function FileView({ spriteID, size, edited, ...place }: Place & { spriteID: string; size: number; edited(): void }): VNode {
  const loaded = useLoad((signal) => readText(place, signal), []);
  const isOfThis = (one: Draft) => one.spriteID === spriteID && one.path === place.path;
  const draft = drafts.use().find(isOfThis);
  const mayEdit = !isReadOnly.use();
  function keep(next?: Pick<Draft, 'original' | 'text'>) {
    drafts.set([...drafts.value.filter((one) => !isOfThis(one)), ...(next ? [{ ...place, spriteID, ...next }] : [])]);
    if (!next) edited();
  }

  async function save({ original, text }: Draft) {
    const now = await readText(place).catch((error: Error) => Promise.reject(hasStatus(error, 404) ? new Error('The file has gone since you began. Copy your text, and cancel.') : error));
    if (now.text !== original) throw new Error('The file has changed since you began. Copy your text, cancel, and edit it again.');
    const hasOnlyCRLF = original.includes('\r\n') && !/(?<!\r)\n/.test(original); // which a text box turns into LF
    const body = hasOnlyCRLF ? text.replace(/\r?\n/g, '\r\n') : text;
    await send('PUT', under(place.sprite, 'fs', 'write'), { query: { path: place.path }, body });
    const latest = drafts.value.find(isOfThis)?.text ?? text; // which has anything that was typed meanwhile
    keep(latest === text ? undefined : { original: body, text: latest });
    loaded.reload();
    return 'Saved.';
  }

  if (draft) {
    return (
      <>
        <div class="bar">
          <span class="quiet grow">{bytes(new Blob([draft.text]).size)}</span>
          <button onClick={() => (keep(undefined), loaded.reload())}>Cancel</button>
          <Action class="primary" run={() => save(draft)}>Save</Action>
        </div>
        <textarea class="card text" aria-label="Contents" spellcheck={false} value={draft.text} ref={focusOnce}
          onInput={(event) => keep({ ...draft, text: event.currentTarget.value })} />
      </>
    );
  }
  return (
    <Await of={loaded} waiting="Reading…">
      {({ text, isCut }) => (
        <>
          <div class="bar">
            <span class="quiet grow">{bytes(text === undefined || isCut ? size : new Blob([text]).size)}</span>
            <Action run={() => download(place)}>Download</Action>
            {text !== undefined && !isCut && mayEdit && <button onClick={() => keep({ original: text, text })}>Edit</button>}
          </div>
          <Problem text={isCut && text ? `This is its first ${bytes(maxText)}. Download it for the rest` : ''} />
          {text === undefined ? <Empty title="This is not text"><p>Download it to open it.</p></Empty>
            : text ? <pre class="card text" tabIndex={0} aria-label="Contents">{printableLines(text)}</pre>
            : <Empty title="This file is empty">{mayEdit && <p>Choose <b>Edit</b> to write in it.</p>}</Empty>}
        </>
      )}
    </Await>
  );
}

function focusOnce(element: HTMLElement | null): void {
  if (element) queueMicrotask(() => element.focus());
}
