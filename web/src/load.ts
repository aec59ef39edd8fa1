// Keeps what is on the page current while someone can see it. A browser has six connections to a host for all its tabs.
import { useEffect, useRef, useState } from 'preact/hooks';
import { hasStatus } from './api.ts';

export interface Loaded<T> { value?: T; error?: Error; reload(): void }

/** Turns false once the tab has been hidden for a while. */
export function useVisible(graceMs: number): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    let timer = 0;
    const look = () => {
      clearTimeout(timer);
      if (document.hidden) timer = setTimeout(() => setVisible(false), graceMs);
      else setVisible(true);
    };
    look();
    document.addEventListener('visibilitychange', look);
    return () => {
      clearTimeout(timer);
      document.removeEventListener('visibilitychange', look);
    };
  }, []);
  return visible;
}

export const pause = (ms: number): Promise<void> => new Promise((resolve) => setTimeout(resolve, ms));

/** An effect whose work is aborted when it is outdated. */
export function useWork(work: (signal: AbortSignal) => unknown, inputs: unknown[]): void {
  useEffect(() => {
    const controller = new AbortController();
    work(controller.signal);
    return () => controller.abort();
  }, inputs);
}

/** Loads once for its inputs, or again and again. After a failure it still has the last value. */
export function useLoad<T>(load: (signal: AbortSignal, before?: T) => Promise<T>, inputs: unknown[], everyMs = 0, everyHiddenMs = 0): Loaded<T> {
  const key = JSON.stringify(inputs);
  const [state, setState] = useState<{ key?: string; value?: T; error?: Error }>({});
  const [round, setRound] = useState(0);
  const current = useRef(state);
  current.current = state.key === key ? state : {};
  const every = useVisible(0) ? everyMs : everyHiddenMs;
  useWork(async (signal) => {
    if (everyMs && !every && current.current.key) return;
    while (!signal.aborted) {
      const before = current.current.value;
      const next: { value?: T; error?: Error } = await load(signal, before).then((value) => ({ value }), (error: Error) => ({ value: before, error }));
      if (!signal.aborted) setState({ key, ...next });
      if (!every || hasStatus(next.error, 403)) return; // each refusal goes into the audit log
      await pause(every);
    }
  }, [key, round, every]);
  return { ...current.current, reload: () => setRound((n) => n + 1) };
}
