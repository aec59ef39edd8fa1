import type { ComponentChildren, VNode } from 'preact';
import { get, under } from '../api.ts';
import { bytes, counted, mebibytes } from '../format.ts';
import { useLoad } from '../load.ts';
import { Await, Empty, Text, Time } from '../ui.tsx';
import type { Sample, Stats } from '../wire.ts';
import { Chart } from './chart.tsx';
import type { TabProps } from './page.tsx';

const hourMs = 3_600_000;

async function statsOf(name: string, signal: AbortSignal, before?: Stats): Promise<Stats> {
  const known = before?.samples ?? [];
  const stats = await get<Stats>(under(name, 'stats'), signal, { since: known.at(-1)?.time });
  const samples = [...known, ...stats.samples];
  return { ...stats, samples: samples.filter(({ time }) => Date.parse(samples.at(-1)!.time) - Date.parse(time) < hourMs) };
}

export function Overview({ sprite }: TabProps): VNode {
  const stats = useLoad((signal, before?: Stats) => statsOf(sprite.name, signal, before), [], 5000);
  const { cpus, ram_mb, storage_gb } = sprite.config;
  const facts: [string, ComponentChildren][] = [
    ['URL', `${sprite.url} (${sprite.url_settings.auth === 'public' ? 'public' : 'private'})`],
    ['Size', `${counted(cpus, 'CPU')}, ${mebibytes(ram_mb)} of memory`],
    ['Disk', `${bytes(sprite.disk.used_bytes)} of ${storage_gb} GiB`],
    ['Image', <Text of={sprite.image} />],
    ['Host', <Text of={sprite.host} />],
    ['Kept awake by', sprite.awake_because?.join(', ').replaceAll('_', ' ')],
    ['Labels', sprite.labels?.length && <Text of={sprite.labels.join(', ')} />],
    ['Owner', sprite.owner?.email && <Text of={sprite.owner.email} />],
    ['Created', <Time of={sprite.created_at} />],
    ['Last ran', sprite.status !== 'running' && <Time of={sprite.last_running_at} />],
    ['Is destroyed', sprite.deletes_at && <Time of={sprite.deletes_at} />],
    ['Protected', sprite.protected && 'from being destroyed'],
  ];
  return (
    <>
      <Await of={stats} waiting="Loading the charts…">
        {({ samples, interval_seconds }) => {
          if (!samples.length) {
            return <Empty title="Nothing to chart yet"><p>{sprite.status === 'running' ? 'The first samples come within ten seconds.' : 'It has been asleep. Wake it, and the charts begin.'}</p></Empty>;
          }
          const series = (value: (sample: Sample) => number) => ({
            points: samples.map((sample) => ({ at: Date.parse(sample.time), value: value(sample) })), stepMs: interval_seconds * 1000, isRunning: sprite.status === 'running',
          });
          return (
            <div class="charts">
              <Chart title="CPU" {...series((s) => s.cores)} least={cpus} format={(cores) => `${cores.toFixed(2)} cores`} />
              <Chart title="Host memory" {...series((s) => s.memory_bytes)} least={2 ** 29} format={bytes} />
              <Chart title="Sync lag" {...series((s) => s.unsynced_seconds)} least={5} format={(seconds) => `${seconds.toFixed(1)} s`} />
            </div>
          );
        }}
      </Await>
      <dl class="card facts">{facts.map(([name, value]) => !!value && <div key={name}><dt>{name}</dt><dd>{value}</dd></div>)}</dl>
    </>
  );
}
