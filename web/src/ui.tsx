// The parts that every page is made of. None takes markup as a string.
import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { printable, relative, sentence } from './format.ts';
import type { Loaded } from './load.ts';
import { tell } from './toasts.tsx';

interface Parent { children?: ComponentChildren }

/** Text that a guest or another person chose. */
export const Text = ({ of }: { of?: string }): VNode => <bdi>{printable(of ?? '')}</bdi>;

export const Time = ({ of }: { of?: string }): VNode => (of ? <time dateTime={of} title={new Date(of).toLocaleString()}>{relative(of)}</time> : <>–</>);

const tones = new Map([
  ...['running', 'ready', 'allowed', 'allow', 'added'].map((word) => [word, 'good'] as const),
  ...['warm', 'starting', 'stopping', 'draining', 'changed', 'would deny'].map((word) => [word, 'mild'] as const),
  ...['failed', 'denied', 'deny', 'removed', 'problem', 'unreachable', 'no_lease', 'refused'].map((word) => [word, 'bad'] as const),
]);

export const Badge = ({ of }: { of: string }): VNode => <span class={`badge ${tones.get(of) ?? ''}`}><Text of={of.replace('_', ' ')} /></span>;

export const Problem = ({ text, children }: Parent & { text?: string }): VNode | null =>
  text ? <div class="problem" role="alert"><bdi>{sentence(text)}</bdi>{children}</div> : null;

export const Empty = ({ title, children }: Parent & { title: string }): VNode => <div class="empty"><h3>{title}</h3>{children}</div>;

export const Waiting = ({ children }: Parent): VNode => <p class="waiting" role="status">{children}</p>;

/** Draws a value once it has come, and until then why it has not. */
export function Await<T>({ of, waiting, children }: { of: Loaded<T>; waiting: string; children: (value: T) => ComponentChildren }): VNode {
  return (
    <>
      <Problem text={of.error?.message}><button onClick={of.reload}>Try again</button></Problem>
      {of.value !== undefined ? children(of.value) : !of.error && <Waiting>{waiting}</Waiting>}
    </>
  );
}

interface ActionProps extends Parent {
  /** What it returns is said when it has ended. */
  run(): Promise<string | void>;
  class?: string;
  label?: string;
  disabled?: boolean;
}

/** A button for a request. It is never truly disabled, since that would drop the keyboard's focus. */
export function Action({ run, class: kind, label, disabled, children }: ActionProps): VNode {
  const [busy, setBusy] = useState(false);
  async function click() {
    if (busy || disabled) return;
    setBusy(true);
    await run().then((said) => said && tell(said), (error: Error) => tell(sentence(error.message), true));
    setBusy(false);
  }
  return <button type="button" class={kind} aria-label={label} aria-busy={busy} aria-disabled={busy || disabled} onClick={click}>{children}</button>;
}

export const Heading = ({ title, children }: Parent & { title: string }): VNode => <header class="bar"><h1>{title}</h1>{children}</header>;

/** A column with no name holds buttons. */
export const Table = ({ columns, children }: Parent & { columns: string[] }): VNode => (
  <div class="sheet">
    <table>
      <thead><tr>{columns.map((name) => <th scope="col">{name || <span class="unseen">Actions</span>}</th>)}</tr></thead>
      <tbody>{children}</tbody>
    </table>
  </div>
);

export const Switch = ({ on, set, children }: Parent & { on: boolean; set(on: boolean): void }): VNode => (
  <label class="switch"><input type="checkbox" checked={on} onChange={(event) => set(event.currentTarget.checked)} />{children}</label>
);
