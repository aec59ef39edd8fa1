import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { call, get, send, under } from '../api.ts';
import { ask, Choice, Field } from '../dialog.tsx';
import { listOf, printable, sentence } from '../format.ts';
import { useLoad } from '../load.ts';
import { tell } from '../toasts.tsx';
import { Action, Await, Badge, Empty, Problem, Switch, Table, Text, Time } from '../ui.tsx';
import type { EgressEvent, NetworkPolicy, Rule } from '../wire.ts';
import type { TabProps } from './page.tsx';

const maxEvents = 200;
const maxRules = 200;

interface Change { add?: Rule[]; remove?: Rule[]; block_all?: boolean; report_only?: boolean }

const destinationOf = (rule: Rule): string => rule.include ?? rule.domain ?? rule.cidr ?? '';

function ruleFor(destination: string, action: Rule['action'], ports: number[]): Rule {
  const rest = { action, ports: ports.length ? ports : undefined };
  if (destination === 'defaults') return { include: destination, ...(action === 'deny' || rest.ports ? rest : {}) }; // which the server refuses
  return { [/^[\d.]+(\/\d+)?$/.test(destination) ? 'cidr' : 'domain']: destination, ...rest };
}

function summaryOf({ rules, block_all, report_only }: NetworkPolicy): string {
  if (report_only) return 'It can reach the whole public internet. What the policy denies is only logged.';
  if (block_all) return 'It can reach nothing.';
  return rules?.length ? 'It can reach only what these rules allow.' : 'It can reach the whole public internet. The first rule that allows something closes all else.';
}

export function Network({ sprite: { name } }: TabProps): VNode {
  const route = under(name, 'policy', 'network');
  const policy = useLoad((signal) => get<NetworkPolicy>(route, signal), [], 5000);
  async function change(json: Change): Promise<void> {
    const { notes } = await call<{ notes?: string[] }>('PATCH', route, { json }).finally(policy.reload);
    for (const note of notes ?? []) tell(sentence(note));
  }
  const toggle = (json: Change) => change(json).catch((error: Error) => tell(sentence(error.message), true));
  const addRule = (destination = '') => ask({
    title: 'New rule',
    body: (
      <>
        <Field name="destination" label="Destination" initial={destination} required hint="A name, *.example.com, an address, a range, or defaults." />
        <div class="pair">
          <Choice name="action" label="Action"><option value="allow">Allow</option><option value="deny">Deny</option></Choice>
          <Field name="ports" label="Ports" hint="By default, all." />
        </div>
      </>
    ),
    action: 'Add rule',
    async run(answer) {
      const ports = listOf(answer('ports')).map(Number);
      if (!ports.every(Number.isInteger)) throw new Error('Ports are numbers, with commas between.');
      await change({ add: [ruleFor(answer('destination'), answer('action') as Rule['action'], ports)] });
    },
  });
  const reset = () => ask({
    title: 'Remove the policy?',
    body: <p>{name} can then reach the whole public internet.</p>,
    action: 'Remove it',
    danger: true,
    run: () => send('DELETE', route).then(policy.reload),
  });

  return (
    <>
      <Await of={policy} waiting="Loading the policy…">
        {(current) => {
          const rules = current.rules ?? [];
          const isBlocked = !!current.block_all && !current.report_only;
          return (
            <>
              <div class="bar">
                <span class="grow">{summaryOf(current)}</span>
                <Switch on={isBlocked} set={(on) => toggle({ block_all: on, report_only: false })}>Block everything</Switch>
                {!isBlocked && (rules.length > 0 || current.report_only) && <Switch on={!!current.report_only} set={(on) => toggle({ report_only: on })}>Only report</Switch>}
                {rules.length > 0 && <button onClick={reset}>Remove policy</button>}
                <button class="primary" onClick={() => addRule()}>New rule</button>
              </div>
              {rules.length > 0 && (
                <Table columns={['Rule', 'Destination', 'Ports', '']}>
                  {rules.slice(0, maxRules).map((rule) => (
                    <tr key={JSON.stringify(rule)}>
                      <td><Badge of={rule.action ?? 'allow'} /></td>
                      <td><code><Text of={destinationOf(rule)} /></code></td>
                      <td>{rule.ports?.join(', ') ?? 'all'}</td>
                      <td class="buttons"><Action label={`Remove ${printable(destinationOf(rule))}`} run={() => change({ remove: [rule] })}>Remove</Action></td>
                    </tr>
                  ))}
                </Table>
              )}
              {rules.length > maxRules && <p class="quiet">These are the first {maxRules} of {rules.length.toLocaleString()}. <code>hob net show</code> prints them all.</p>}
            </>
          );
        }}
      </Await>
      <EgressLog sprite={name} allow={addRule} />
    </>
  );
}

const verdictOf = (event: EgressEvent): string => (event.would_deny ? 'would deny' : event.allowed ? 'allowed' : 'denied');

/** A guest chooses the host, so one that would be a pattern in a rule gets no button. */
const mayAllow = (event: EgressEvent): boolean => verdictOf(event) !== 'allowed' && !event.closed && !event.connector && /^[\w-]+(\.[\w-]+)+$/.test(event.host);

function EgressLog({ sprite, allow }: { sprite: string; allow(host: string): void }): VNode {
  const [denied, setDenied] = useState(false);
  const log = useLoad((signal) => get<{ events: EgressEvent[] | null; problem?: string }>(under(sprite, 'egress'), signal, { denied, limit: maxEvents }), [denied], 3000);
  return (
    <>
      <div class="bar"><h2 class="grow">What it tried to reach</h2><Switch on={denied} set={setDenied}>Only what was denied</Switch></div>
      <Await of={log} waiting="Loading the log…">
        {({ events, problem }) => (
          <>
            <Problem text={problem} />
            {!events?.length ? <Empty title={denied ? 'Nothing has been denied' : 'No traffic yet'}><p>Each lookup and connection appears here, with the rule that decided it.</p></Empty> : (
              <Table columns={['Verdict', 'Destination', 'Why', 'Times', 'Last', '']}>
                {[...events].reverse().map((event) => (
                  <tr>
                    <td><Badge of={verdictOf(event)} /></td>
                    <td class="wide">
                      <code class="wrap"><Text of={`${event.method ?? event.protocol} ${event.host}${event.port ? ':' + event.port : ''}${event.path ?? ''}`} /></code>
                      {event.connector && <span class="quiet"> through <Text of={event.connector} /></span>}
                    </td>
                    <td class="wrap"><Text of={event.rule} /></td>
                    <td>{event.count.toLocaleString()}</td>
                    <td><Time of={event.time} /></td>
                    <td class="buttons">{mayAllow(event) && <button aria-label={`Allow ${event.host}`} onClick={() => allow(event.host)}>Allow…</button>}</td>
                  </tr>
                ))}
              </Table>
            )}
          </>
        )}
      </Await>
    </>
  );
}
