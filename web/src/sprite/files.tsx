import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { get, hasStatus, send, under } from '../api.ts';
import { ask, Field } from '../dialog.tsx';
import { bytes, counted, printable, sentence } from '../format.ts';
import { useLoad } from '../load.ts';
import { go, hrefOf } from '../route.ts';
import { tell } from '../toasts.tsx';
import { Await, Empty, Table, Text, Time } from '../ui.tsx';
import type { FileEntry } from '../wire.ts';
import { drafts, FileView } from './file.tsx';
import type { TabProps } from './page.tsx';

const maxShown = 500;

const join = (folder: string, name: string): string => `${folder.replace(/\/$/, '')}/${name}`;
const hrefOfPath = (sprite: string, path: string): string => hrefOf(sprite, 'files', { path });

export function Files({ sprite: { id, name }, query }: TabProps): VNode {
  const asked = query.get('path') || '.';
  const entry = useLoad((signal) => get<FileEntry>(under(name, 'fs', 'stat'), signal, { path: asked, follow: true }), [asked]);
  // Every action goes by the path that is shown. The guest has a say in that only for its home folder.
  const path = asked === '.' ? entry.value?.path ?? '' : asked;
  const parts = path.split('/').filter(Boolean);
  const unsaved = drafts.use().filter(({ spriteID }) => spriteID === id).map((draft) => draft.path);
  const found = entry.value;
  return (
    <>
      <nav class="crumbs" aria-label="Path">
        <a href={hrefOfPath(name, '/')} aria-label="Root folder">/</a>
        {parts.map((part, i) => <>{i > 0 && '/'}<a href={hrefOfPath(name, '/' + parts.slice(0, i + 1).join('/'))}><Text of={part} /></a></>)}
      </nav>
      {unsaved.filter((other) => other !== path).map((other) => <p class="quiet">Not saved yet: <a href={hrefOfPath(name, other)}><Text of={other} /></a></p>)}
      {unsaved.includes(path) || (found?.type === 'file' && !found.isDir) ? <FileView key={path} sprite={name} spriteID={id} path={path} size={found?.size ?? 0} edited={entry.reload} /> : (
        <Await of={entry} waiting="Reading…">
          {({ isDir }) => isDir ? <Folder key={path} sprite={name} path={path} />
            : <Empty title="This is a device, a pipe or a socket"><p>Use the terminal to work with it.</p></Empty>}
        </Await>
      )}
    </>
  );
}

function Folder({ sprite, path }: { sprite: string; path: string }): VNode {
  const listing = useLoad(async (signal) => {
    const { entries } = await get<{ entries: FileEntry[] | null }>(under(sprite, 'fs', 'list'), signal, { path });
    return (entries ?? []).sort((a, b) => Number(b.isDir) - Number(a.isDir));
  }, []);
  const [filter, setFilter] = useState('');
  const picker = useRef<HTMLInputElement>(null);
  const write = (name: string, body: BodyInit) => send('PUT', under(sprite, 'fs', 'write'), { query: { path: join(path, name) }, body });
  const exists = (name: string) => get(under(sprite, 'fs', 'stat'), undefined, { path: join(path, name) })
    .then(() => true, (error: Error) => (hasStatus(error, 404) ? false : Promise.reject(error)));

  const make = () => ask({
    title: 'New file or folder',
    body: <Field name="name" label="Name" required hint="End it with / for a folder." />,
    action: 'Create',
    async run(answer) {
      const name = answer('name');
      if (await exists(name)) throw new Error('Something has that name already.');
      await (name.endsWith('/') ? send('POST', under(sprite, 'fs', 'mkdir'), { json: { path: join(path, name) } }) : write(name, ''));
      go(hrefOfPath(sprite, join(path, name.replace(/\/$/, ''))));
    },
  });
  async function upload(files: File[]) {
    const run = async () => {
      for (const file of files) await write(file.name, file).finally(listing.reload);
      return `Uploaded ${counted(files.length, 'file')}.`;
    };
    const taken: string[] = [];
    for (const { name } of files) if (await exists(name)) taken.push(name);
    if (taken.length) return ask({ title: 'Replace what is there?', body: <p><Text of={taken.join(', ')} /></p>, action: 'Replace', danger: true, run });
    tell(`Uploading ${counted(files.length, 'file')}…`);
    tell(await run());
  }
  function picked(input: HTMLInputElement) {
    upload([...input.files!]).catch((error: Error) => tell(sentence(error.message), true));
    input.value = '';
  }
  const remove = (entry: FileEntry) => ask({
    title: <>Delete <Text of={entry.name} />?</>,
    body: <p>{entry.isDir && 'All that is in it goes too. '}Only a checkpoint can bring it back.</p>,
    action: 'Delete',
    danger: true,
    run: () => send('DELETE', under(sprite, 'fs', 'delete'), { query: { path: join(path, entry.name), recursive: entry.isDir } }).then(listing.reload),
  });

  return (
    <>
      <div class="bar">
        <input type="search" aria-label="Part of a name" placeholder="Part of a name" onInput={(event) => setFilter(event.currentTarget.value.toLowerCase())} />
        <span class="grow" />
        <button onClick={listing.reload}>Refresh</button>
        <button onClick={make}>New</button>
        <button onClick={() => picker.current!.click()}>Upload</button>
        <input ref={picker} type="file" multiple hidden onChange={(event) => picked(event.currentTarget)} />
      </div>
      <Await of={listing} waiting="Reading…">
        {(entries) => {
          const matching = entries.filter(({ name }) => name.toLowerCase().includes(filter));
          if (!matching.length) return <Empty title={filter ? 'No name matches' : 'This folder is empty'}><p>{filter ? 'Type less of it.' : 'Upload files, or make one.'}</p></Empty>;
          return (
            <>
              <Table columns={['Name', 'Size', 'Mode', 'Changed', '']}>
                {matching.slice(0, maxShown).map((entry) => (
                  <tr key={entry.name}>
                    <th scope="row" class="wrap">
                      <a href={hrefOfPath(sprite, join(path, entry.name))}><Text of={entry.name} />{entry.isDir && '/'}</a>
                      {entry.target && <span class="quiet"> → <Text of={entry.target} /></span>}
                    </th>
                    <td>{entry.type === 'file' && bytes(entry.size)}</td>
                    <td><code>{entry.mode}</code></td>
                    <td><Time of={entry.modTime} /></td>
                    <td class="buttons"><button aria-label={`Delete ${printable(entry.name)}`} onClick={() => remove(entry)}>Delete</button></td>
                  </tr>
                ))}
              </Table>
              {matching.length > maxShown && <p class="quiet">These are the first {maxShown} of {matching.length.toLocaleString()}. Type part of a name to find another.</p>}
            </>
          );
        }}
      </Await>
    </>
  );
}
