// What can be done to a sprite as a whole.
import type { VNode } from 'preact';
import { call, send, under } from '../api.ts';
import { ask, Field } from '../dialog.tsx';
import { listOf } from '../format.ts';
import { go, hrefOf } from '../route.ts';
import { tell } from '../toasts.tsx';
import { Action } from '../ui.tsx';
import type { Sprite } from '../wire.ts';

/** A sprite's host knows nothing of the session, so a private one is opened by a link that lasts an hour. */
async function openURL(sprite: Sprite): Promise<void> {
  const tab = open(); // now, while the click still permits it
  if (!tab) throw new Error('The browser blocked the new tab. Allow pop-ups for this page.');
  tab.opener = null;
  try {
    const isPublic = sprite.url_settings.auth === 'public';
    tab.location.replace((isPublic ? sprite : await call<{ url: string }>('POST', under(sprite.name, 'url', 'links'), { json: { expires: '1h' } })).url);
  } catch (error) {
    tab.close();
    throw error;
  }
}

export function askToFork(name: string, checkpoint?: string): void {
  ask({
    title: checkpoint ? `Fork ${name} from ${checkpoint}` : `Fork ${name}`,
    body: (
      <>
        <p>{checkpoint ? 'Each copy starts as that checkpoint was.' : 'Each copy has its files, and its processes where they are now.'}</p>
        <Field name="names" label="Names of the copies" initial={`${name}-2`} required hint="With commas between." />
      </>
    ),
    action: 'Fork',
    async run(answer) {
      const names = listOf(answer('names'));
      await send('POST', under(name, 'fork'), { json: { names, checkpoint } });
      go(names.length === 1 ? hrefOf(names[0]) : '#/');
      return `Made ${names.join(', ')}.`;
    },
  });
}

export function Actions({ sprite, changed }: { sprite: Sprite; changed(): void }): VNode {
  const { name } = sprite;
  async function sleep() {
    go(hrefOf(name)); // the other tabs would keep it awake
    await send('POST', under(name, 'sleep')).finally(changed);
  }
  const wake = () => send('GET', under(name, 'exec')).then(changed);
  const restart = () => ask({
    title: `Restart ${name}?`,
    body: <p>Its files stay, its processes end, and its services start again.</p>,
    action: 'Restart',
    danger: true,
    async run() {
      const { problem } = await call<{ problem?: string }>('POST', under(name, 'restart')).finally(changed);
      tell(problem ?? `Restarted ${name}.`, !!problem);
    },
  });
  const destroy = () => ask({
    title: `Destroy ${name}?`,
    body: <p>Its processes end and its files go. While the server keeps deleted sprites, <code>hob undelete {name}</code> brings it back.</p>,
    action: 'Destroy',
    danger: true,
    run: () => send('DELETE', under(name)).then(() => (go('#/'), `Destroyed ${name}.`)),
  });
  return (
    <>
      <Action run={() => openURL(sprite)}>Open URL</Action>
      <Action run={sprite.status === 'running' ? sleep : wake}>{sprite.status === 'running' ? 'Sleep' : 'Wake'}</Action>
      <button onClick={() => askToFork(name)}>Fork</button>
      <button onClick={restart}>Restart</button>
      <button onClick={destroy}>Destroy</button>
    </>
  );
}
