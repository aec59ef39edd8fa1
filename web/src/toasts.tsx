import type { VNode } from 'preact';
import { printable } from './format.ts';
import { Store } from './store.ts';

interface Toast { text: string; stays: boolean }

const toasts = new Store<Toast[]>([]);
const dismiss = (toast: Toast): void => toasts.set(toasts.value.filter((other) => other !== toast));

/** Says how something ended. Bad news stays until it is dismissed. */
export function tell(text: string, stays = false): void {
  const toast = { text, stays };
  toasts.set([...toasts.value.slice(-3), toast]);
  if (!stays) setTimeout(() => dismiss(toast), 6000);
}

export const Toasts = (): VNode => (
  <div class="toasts" aria-live="polite">
    {toasts.use().map((toast) => (
      <p key={toast} class={toast.stays ? 'problem' : ''}>
        <bdi>{printable(toast.text)}</bdi>
        {toast.stays && <button onClick={() => dismiss(toast)}>Dismiss</button>}
      </p>
    ))}
  </div>
);
