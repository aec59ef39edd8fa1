// Joins xterm.js to one of a sprite's commands. It is loaded only when a terminal is first shown.
import { FitAddon } from '@xterm/addon-fit';
import { Terminal } from '@xterm/xterm';
import { lines, openSocket, under } from '../api.ts';
import type { Progress, Session } from '../wire.ts';

/** A page cannot slow a socket down, so it leaves one whose output it cannot draw in time. */
const maxUndrawn = 16 << 20;

export interface Show {
  sprite: string;
  /** By default, a new shell. */
  session?: Session;
  /** Whether the command's terminal is to take this one's size, and not the other way round. */
  isOwn: boolean;
  signal: AbortSignal;
  attached(session: Pick<Session, 'id' | 'created'>): void;
  ended(why: string): void;
  /** Takes the keyboard out of the terminal, which has a use for Tab. */
  leave(): void;
}

export function show(parent: HTMLElement, what: Show): void {
  const isLive = !what.session?.ended && !what.session?.lost;
  const hasTTY = isLive && (what.session?.tty ?? true);
  const style = getComputedStyle(parent);
  const terminal = new Terminal({
    fontFamily: style.fontFamily, fontSize: 13, lineHeight: 1.2, scrollback: 10_000, minimumContrastRatio: 4.5, convertEol: !hasTTY, disableStdin: !hasTTY,
    theme: { background: style.backgroundColor, foreground: style.color },
  });
  // xterm.js loops for the count of each of these, so one sequence could freeze the page.
  for (const final of 'ILMSTZb') terminal.parser.registerCsiHandler({ final }, ([count]) => Number(count) > Math.max(terminal.rows, terminal.cols));
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(parent);
  fit.fit();
  const resizes = new ResizeObserver(() => (what.isOwn || !hasTTY) && fit.fit());
  resizes.observe(parent);
  what.signal.addEventListener('abort', () => (resizes.disconnect(), terminal.dispose()));
  terminal.attachCustomKeyEventHandler((event) => {
    const leaves = event.ctrlKey && event.key === '\\';
    if (leaves && event.type === 'keydown') what.leave();
    return !leaves && !(event.ctrlKey && event.key === 'c' && terminal.hasSelection()); // which the browser then copies
  });
  if (isLive) attach(terminal, what, hasTTY);
  else replay(terminal, what).then(what.ended, (error: Error) => what.signal.aborted || what.ended(error.message));
}

function attach(terminal: Terminal, what: Show, hasTTY: boolean): void {
  const shell = { cmd: ['bash', '-l'], tty: true, rows: terminal.rows, cols: terminal.cols, env: ['TERM=xterm-256color', 'COLORTERM=truecolor'] };
  const socket = what.session ? openSocket(under(what.sprite, 'exec', what.session.id)) : openSocket(under(what.sprite, 'exec'), shell);
  const send = (data: string | Uint8Array<ArrayBuffer>) => hasTTY && socket.readyState === WebSocket.OPEN && socket.send(data);
  const sendSize = () => what.isOwn && send(JSON.stringify({ type: 'resize', cols: terminal.cols, rows: terminal.rows }));
  let why = 'The terminal did not open. A read-only token cannot use one, and the sprite needs bash.';
  let undrawn = 0;
  let oldLeft = 0; // of what it printed before this page came

  function hear(message: { type: string; session_id: string; created: number; replayed_bytes?: number; cols: number; rows: number; exit_code: number }) {
    if (message.type === 'session_info') {
      why = 'The connection was lost, or the sprite was restarted or restored.';
      if (hasTTY && !what.isOwn) terminal.resize(Math.min(message.cols, 500), Math.min(message.rows, 200));
      if (hasTTY && what.isOwn && !document.querySelector('dialog[open], select:focus')) terminal.focus();
      sendSize();
      oldLeft = message.replayed_bytes ?? 0;
      what.attached({ id: message.session_id, created: new Date(message.created * 1000).toISOString() });
    } else if (message.type === 'exit') {
      why = `It ended with code ${message.exit_code}.`;
    }
  }
  function draw(frame: Uint8Array) {
    if (!hasTTY && frame[0] !== 1 && frame[0] !== 2) return; // neither stdout nor stderr
    const drawn = () => ((undrawn -= frame.length), (oldLeft -= frame.length));
    if ((undrawn += frame.length) <= maxUndrawn) return terminal.write(frame.subarray(hasTTY ? 0 : 1), drawn);
    why = 'It writes faster than this page can draw. It goes on running.';
    socket.close();
  }

  const { signal } = what;
  socket.addEventListener('message', ({ data }) => (typeof data === 'string' ? hear(JSON.parse(data)) : draw(new Uint8Array(data))), { signal });
  socket.addEventListener('close', () => what.ended(why), { signal });
  signal.addEventListener('abort', () => socket.close());
  // xterm.js would answer the queries in old output again, and so type into whatever reads now.
  terminal.onData((typed) => (oldLeft > 0 && typed.startsWith('\x1b')) || send(new TextEncoder().encode(typed)));
  terminal.onBinary((typed) => send(bytesOf(typed)));
  terminal.onResize(sendSize);
}

const bytesOf = (binary: string): Uint8Array<ArrayBuffer> => Uint8Array.from(binary, (c) => c.charCodeAt(0));

async function replay(terminal: Terminal, { sprite, session, signal }: Show): Promise<string> {
  for await (const line of lines<Progress>('GET', under(sprite, 'exec', session!.id, 'logs'), { signal })) {
    if (line.type === 'exit') return `It ended with code ${line.exit_code}.`;
    if (line.data && !signal.aborted) await new Promise<void>((drawn) => terminal.write(bytesOf(atob(line.data!)), drawn));
  }
  return 'The sprite stopped before it ended.';
}
