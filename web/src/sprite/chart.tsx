import type { VNode } from 'preact';
import { useState } from 'preact/hooks';

interface Point { at: number; value: number }

interface ChartProps {
  title: string;
  /** The oldest first, and at least one. */
  points: Point[];
  stepMs: number;
  isRunning: boolean;
  /** The top of the scale, which doubles until all fits. */
  least: number;
  format(value: number): string;
}

const minuteMs = 60_000;
const spans = [1, 2, 5, 15, 30, 60];

/** A line that breaks where the sprite slept. */
export function Chart({ title, points, stepMs, isRunning, least, format }: ChartProps): VNode {
  const [pointed, setPointed] = useState<number>();
  const last = points.at(-1)!;
  const end = isRunning ? last.at : Math.max(last.at, Date.now());
  const minutes = spans.find((span) => span * minuteMs >= end - points[0].at) ?? 60;
  const peak = Math.max(...points.map(({ value }) => value));
  const top = least * 2 ** Math.max(0, Math.ceil(Math.log2(peak / least / 1.05)));
  const x = ({ at }: Point) => 100 - (100 * (end - at)) / (minutes * minuteMs);
  const y = ({ value }: Point) => Math.max(0, 100 - (100 * value) / top);

  const runs: Point[][] = [];
  points.forEach((point, i) => (i > 0 && point.at - points[i - 1].at < 2.5 * stepMs ? runs.at(-1)!.push(point) : runs.push([point])));
  const trace = (run: Point[]) => run.map((point) => `${x(point).toFixed(2)},${y(point).toFixed(2)}`).join('L');
  const near = pointed === undefined ? undefined : points.reduce((a, b) => (Math.abs(x(a) - pointed) < Math.abs(x(b) - pointed) ? a : b));

  return (
    <figure class="card chart">
      <figcaption>
        <span>{title}{near && ` at ${new Date(near.at).toLocaleTimeString()}`}</span>
        <b>{near ? format(near.value) : isRunning ? format(last.value) : 'asleep'}</b>
      </figcaption>
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img" aria-label={`${title}: last ${format(last.value)}, at most ${format(peak)}`}
        onPointerMove={(event) => setPointed((100 * event.offsetX) / event.currentTarget.clientWidth)} onPointerLeave={() => setPointed(undefined)}>
        <path class="grid" d="M0,0H100M0,50H100M0,100H100" />
        <path class="area" d={runs.map((run) => `M${x(run[0])},100L${trace(run)}V100Z`).join('')} />
        <path class="line" d={runs.map((run) => `M${trace(run)}h0`).join('')} />
        {near && <path class="grid" d={`M${x(near)},0V100`} />}
      </svg>
      <small><span>Last {minutes} min</span><span>0 to {format(top)}</span></small>
    </figure>
  );
}
