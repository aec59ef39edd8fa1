import type { VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { complete, get, lines, send, under } from '../api.ts';
import { ask, Field } from '../dialog.tsx';
import { counted, printableLines } from '../format.ts';
import { pause, useLoad, useVisible, useWork } from '../load.ts';
import { hrefOf } from '../route.ts';
import { Action, Await, Badge, Empty, Problem, Table, Text, Time } from '../ui.tsx';
import type { Progress, Service } from '../wire.ts';
import type { TabProps } from './page.tsx';

const maxLines = 1000;
const maxCharacters = 128 << 10;
const colours = /\x1b\[[0-9;]*m/g;

export function Services({ sprite: { name: sprite }, query }: TabProps): VNode {
  const loaded = useLoad((signal) => get<Service[]>(under(sprite, 'services'), signal), [], 3000);
  const command = (name: string, verb: string) => () => complete('POST', under(sprite, 'services', name, verb), { query: { duration: '0s' } }).then(loaded.reload);
  const create = () => ask({
    title: 'New service',
    body: (
      <>
        <Field name="name" label="Name" required />
        <Field name="command" label="Command" required hint="A shell runs it, such as: python3 -m http.server 8000" />
        <Field name="port" label="HTTP port" type="number" hint="If the sprite’s URL is to lead to it." />
      </>
    ),
    action: 'Start',
    async run(answer) {
      if (loaded.value?.some(({ name }) => name === answer('name'))) throw new Error('A service has that name already.');
      const json = { cmd: 'bash', args: ['-lc', answer('command')], http_port: Number(answer('port')) || undefined };
      await complete('PUT', under(sprite, 'services', answer('name')), { json, query: { duration: '0s' } }).finally(loaded.reload);
    },
  });
  const remove = (name: string) => ask({
    title: <>Delete the service <Text of={name} />?</>,
    body: <p>It stops, and will not start at the next boot.</p>,
    action: 'Delete',
    danger: true,
    run: () => send('DELETE', under(sprite, 'services', name)).then(loaded.reload),
  });

  return (
    <Await of={loaded} waiting={`Waking ${sprite}…`}>
      {(services) => {
        const logged = (services.find(({ name }) => name === query.get('logs')) ?? services[0])?.name;
        return (
          <>
            <div class="bar"><span class="grow" /><button class="primary" onClick={create}>New service</button></div>
            {!services.length ? <Empty title="No services"><p>A service is a program that is started at each boot and after each crash. Choose <b>New service</b>.</p></Empty> : (
              <Table columns={['Name', 'Status', 'Command', 'Started', '']}>
                {services.map(({ name, cmd, args, http_port, state }) => (
                  <tr key={name}>
                    <th scope="row">
                      <a href={hrefOf(sprite, 'services', { logs: name })} aria-current={name === logged}><Text of={name} /></a> {!!http_port && <span class="quiet">:{http_port}</span>}
                    </th>
                    <td><Badge of={state.status} /> {state.restart_count > 0 && counted(state.restart_count, 'restart')} <span class="quiet wrap"><Text of={state.error} /></span></td>
                    <td><code class="wrap"><Text of={[cmd, ...(args ?? [])].join(' ').slice(0, 300)} /></code></td>
                    <td><Time of={state.started_at} /></td>
                    <td class="buttons">
                      {state.status !== 'stopped' && <Action run={command(name, 'stop')}>Stop</Action>}
                      <Action run={command(name, state.status === 'running' ? 'restart' : 'start')}>{state.status === 'running' ? 'Restart' : 'Start'}</Action>
                      <button onClick={() => remove(name)}>Delete</button>
                    </td>
                  </tr>
                ))}
              </Table>
            )}
            {logged && <Log key={logged} sprite={sprite} service={logged} />}
          </>
        );
      }}
    </Await>
  );
}

function Log({ sprite, service }: { sprite: string; service: string }): VNode {
  const [text, setText] = useState('');
  const [problem, setProblem] = useState('');
  const visible = useVisible(10_000);
  useWork(async (signal) => {
    while (visible && !signal.aborted) {
      let kept = '';
      let timer = 0;
      try {
        for await (const line of lines<Progress>('GET', under(sprite, 'services', service, 'logs'), { query: { lines: maxLines, follow: true }, signal })) {
          if ((kept += line.data ?? '').length > 2 * maxCharacters) kept = kept.slice(-maxCharacters);
          timer ||= setTimeout(() => {
            timer = 0;
            setProblem('');
            setText(printableLines(kept.slice(-maxCharacters).replace(colours, '')));
          }, 200);
        }
      } catch (error) {
        if (!signal.aborted) setProblem((error as Error).message);
      }
      await pause(3000);
    }
  }, [visible]);

  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => void (isAtEnd.current && box.current!.scrollTo(0, box.current!.scrollHeight)), [text]);
  return (
    <>
      <h2>Log of <Text of={service} /></h2>
      <Problem text={problem} />
      <pre ref={box} class="card text" tabIndex={0} aria-label="Log"
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => (isAtEnd.current = scrollHeight - scrollTop - clientHeight < 8)}>
        {text || <span class="quiet">It has written nothing yet. New lines appear here.</span>}
      </pre>
    </>
  );
}
