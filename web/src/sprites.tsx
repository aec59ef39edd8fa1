// Only the rows in view are in the document, so a list of any length costs the same.
import type { VNode } from 'preact';
import { useEffect, useMemo, useRef, useState } from 'preact/hooks';
import { askToCreate } from './create.tsx';
import { bytes, counted, mebibytes } from './format.ts';
import { useVisible, useWork } from './load.ts';
import { hrefOf } from './route.ts';
import { SpriteList, type Row } from './sprite-list.ts';
import { Badge, Empty, Heading, Problem, Switch, Text, Time, Waiting } from './ui.tsx';

const rowHeight = 44; // as in style.css
const spareRows = 12;

export function Sprites(): VNode {
  const [prefix, setPrefix] = useState('');
  const [awake, setAwake] = useState(false);
  const list = useMemo(() => new SpriteList({ prefix, awake }), [prefix, awake]);
  const { rows, counts, next, problem } = list.use();
  const visible = useVisible(10_000);
  useWork((signal) => visible && list.follow(signal), [list, visible]);

  const search = useRef<HTMLInputElement>(null);
  useWork((signal) => document.addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || (event.target as Element).closest('input, select, dialog')) return;
    const act = { '/': () => search.current!.focus(), n: askToCreate }[event.key];
    if (act) (event.preventDefault(), act());
  }, { signal }), []);

  const typing = useRef(0);
  function find(typed: string) {
    clearTimeout(typing.current);
    typing.current = setTimeout(() => setPrefix(typed.trim().toLowerCase()), 150);
  }

  return (
    <>
      <Heading title="Sprites">
        <span class="quiet grow">{counts && `${counts.running.toLocaleString()} running · ${counts.warm.toLocaleString()} warm · ${counts.cold.toLocaleString()} cold`}</span>
        <Switch on={awake} set={setAwake}>Hide cold</Switch>
        <input ref={search} type="search" aria-label="Start of a name" placeholder="Start of a name  /" aria-keyshortcuts="/" maxLength={63}
          onInput={(event) => find(event.currentTarget.value)} />
        <button class="primary" aria-keyshortcuts="n" onClick={askToCreate}>New sprite</button>
      </Heading>
      <Problem text={problem && `${problem.replace(/\.$/, '')}. This page keeps trying`} />
      {!rows ? !problem && <Waiting>Listing your sprites…</Waiting>
        : rows.length || next ? <Rows key={list} list={list} rows={rows} hasMore={!!next} />
        : prefix || awake ? <Empty title="No sprite matches"><p>{prefix ? 'Type less of the name' : 'All are cold'}{awake && ', or show the cold ones too'}.</p></Empty>
        : (
          <Empty title="No sprites yet">
            <p>A sprite is a Linux computer that keeps its files, sleeps when it is idle, and wakes when it is needed.</p>
            <p>Choose <b>New sprite</b>, or run <code>hob create demo</code>.</p>
          </Empty>
        )}
    </>
  );
}

function Rows({ list, rows, hasMore }: { list: SpriteList; rows: Row[]; hasMore: boolean }): VNode {
  const [scrolled, setScrolled] = useState(0);
  const inView = Math.ceil(Math.max(innerHeight, screen.height) / rowHeight);
  const first = Math.max(0, Math.min(Math.floor(scrolled / rowHeight), rows.length - inView) - spareRows);
  const end = Math.min(rows.length, first + inView + 2 * spareRows);
  useEffect(() => void (end + inView >= rows.length && list.fetchMore()));
  const gap = (count: number) => count > 0 && <tr aria-hidden="true" style={{ height: `${count * rowHeight}px` }} />;
  return (
    <div class="sheet list" onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}>
      <table aria-label="Sprites" aria-rowcount={hasMore ? -1 : rows.length + 1}>
        <thead><tr>{['Name', 'Status', 'Size', 'Disk', 'Last ran', 'Labels'].map((name) => <th scope="col">{name}</th>)}</tr></thead>
        <tbody>
          {gap(first)}
          {rows.slice(first, end).map((row, i) => <SpriteRow key={row.name} list={list} row={row} number={first + i + 2} />)}
          {gap(rows.length - end)}
        </tbody>
      </table>
      {hasMore && <Waiting>Listing more…</Waiting>}
    </div>
  );
}

function SpriteRow({ list, row, number }: { list: SpriteList; row: Row; number: number }): VNode {
  useWork((signal) => row.isOutdated && list.refresh(row.name, signal), [row]);
  const { sprite } = row;
  return (
    <tr aria-rowindex={number}>
      <th scope="row"><a href={hrefOf(row.name)}>{row.name}</a></th>
      <td><Badge of={row.status} /> {sprite?.problem && <Badge of="problem" />}</td>
      <td>{sprite && `${counted(sprite.config.cpus, 'CPU')} · ${mebibytes(sprite.config.ram_mb)}`}</td>
      <td>{sprite && bytes(sprite.disk.used_bytes)}</td>
      <td>{row.status === 'running' ? 'now' : <Time of={sprite?.last_running_at} />}</td>
      <td><Text of={sprite?.labels?.join(', ')} /></td>
    </tr>
  );
}
