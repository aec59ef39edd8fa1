import type { VNode } from 'preact';
import { useRef, useState } from 'preact/hooks';
import { complete, get, under } from '../api.ts';
import { ask } from '../dialog.tsx';
import { printable } from '../format.ts';
import { useLoad, useVisible, useWork } from '../load.ts';
import { Await, Text } from '../ui.tsx';
import type { Session, Sprite } from '../wire.ts';
import type { TabProps } from './page.tsx';

const sessionsOf = async (sprite: Sprite, signal: AbortSignal): Promise<Session[]> =>
  (await get<{ sessions: Session[] | null }>(under(sprite.name, 'exec'), signal, { all: true })).sessions ?? [];

const hasEnded = (session: Session): boolean => !!session.ended || !!session.lost;

/** An id alone can be given out again after a crash or a restore. */
const keyOf = ({ id, created }: Pick<Session, 'id' | 'created'>): string => `${id}@${Date.parse(created)}`;

const loadScreen = () => import('./screen.ts').catch(() => Promise.reject(new Error('The terminal did not load, as after an upgrade of hob. Reload this page.')));

export function Terminal({ sprite }: TabProps): VNode {
  const sessions = useLoad((signal) => sessionsOf(sprite, signal), [], 5000);
  return <Await of={sessions} waiting={`Waking ${sprite.name}…`}>{(list) => <Screen sprite={sprite} sessions={list} changed={sessions.reload} />}</Await>;
}

/** Comes back to the shell that this browser last opened in the sprite, if that still runs. */
function Screen({ sprite, sessions, changed }: { sprite: Sprite; sessions: Session[]; changed(): void }): VNode {
  const ownKey = `hob-shell-${sprite.id}`;
  const chosen = useRef(localStorage.getItem(ownKey) ?? '');
  const [round, setRound] = useState(0);
  const [shown, setShown] = useState('');
  const [ended, setEnded] = useState('');
  const box = useRef<HTMLDivElement>(null);
  const menu = useRef<HTMLSelectElement>(null);
  const isWatched = useVisible(60_000); // a client that is attached keeps the sprite awake

  function choose(key: string) {
    chosen.current = key;
    setRound(round + 1);
  }

  useWork(async (signal) => {
    if (!isWatched) return;
    setEnded('');
    try {
      const [{ show }, current] = await Promise.all([loadScreen(), sessionsOf(sprite, signal)]);
      if (signal.aborted) return;
      const isOwn = chosen.current === localStorage.getItem(ownKey);
      const session = current.find((one) => keyOf(one) === chosen.current && (one.tty || !isOwn || round > 0));
      setShown(session ? keyOf(session) : '');
      show(box.current!, {
        sprite: sprite.name, session, isOwn: isOwn || !session, signal, leave: () => menu.current!.focus(),
        attached(to) {
          if (!session) localStorage.setItem(ownKey, keyOf(to));
          setShown((chosen.current = keyOf(to)));
          changed();
        },
        ended: (why) => (setEnded(why), changed()),
      });
    } catch (error) {
      if (!signal.aborted) setEnded((error as Error).message);
    }
  }, [round, isWatched]);

  const session = sessions.find((one) => keyOf(one) === shown);
  const isRunning = session && !hasEnded(session);
  const kill = () => ask({
    title: 'End this command?',
    body: <p><code><Text of={session!.command} /></code> ends, with all that it started.</p>,
    action: 'End it',
    danger: true,
    run: () => complete('POST', under(sprite.name, 'exec', session!.id, 'kill'), { query: { signal: session!.tty ? 'HUP' : 'TERM' } }).then(changed),
  });
  return (
    <>
      <div class="bar">
        <select ref={menu} aria-label="Command" value={session ? shown : ''} onChange={(event) => choose(event.currentTarget.value)}>
          {!session && <option value="">{ended ? 'Choose a command' : 'Connecting…'}</option>}
          {sessions.map((one) => <option key={one.id} value={keyOf(one)}>{printable(`${one.id}: ${one.command}`).slice(0, 80)}{hasEnded(one) && ' (ended)'}</option>)}
        </select>
        <button onClick={() => choose('')}>New shell</button>
        {isRunning && (ended ? <button onClick={() => choose(shown)}>Reconnect</button> : <button onClick={kill}>End</button>)}
        <span class="quiet grow" role="status"><Text of={ended} /></span>
        <small class="quiet"><kbd>Ctrl</kbd> <kbd>\</kbd> leaves the terminal. It keeps running when you go.</small>
      </div>
      <div class="screen"><div ref={box} /></div>
    </>
  );
}
