import type { VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { get, hasStatus, send } from './api.ts';
import { printableLines } from './format.ts';
import { useLoad, type Loaded } from './load.ts';
import { hrefOf } from './route.ts';
import { Action, Await, Badge, Empty, Heading, Problem, Table, Text, Time } from './ui.tsx';
import type { Approval } from './wire.ts';

const steadyMs = 1000;
const maxSettled = 50;

const Request = ({ of }: { of: Approval }): VNode => <code class="wrap"><Text of={`${of.method} ${of.host}${of.path}${of.query ? '?' + of.query : ''}`} /></code>;

export function Approvals({ waiting }: { waiting: Loaded<Approval[]> }): VNode {
  if (hasStatus(waiting.error, 403)) return <><Heading title="Approvals" /><Problem text="This token cannot see approvals. Sign in with one that has no prefix, sprite or label" /></>;
  const ids = waiting.value?.map(({ id }) => id).join() ?? '';
  const layout = `${ids} ${waiting.error}`;
  return (
    <>
      <Heading title="Approvals" />
      <Await of={waiting} waiting="Looking for requests…">
        {(approvals) => approvals.length
          ? approvals.map((approval) => <Pending key={approval.id} approval={approval} layout={layout} answered={waiting.reload} />)
          : <Empty title="Nothing is waiting"><p>A request waits here for your answer when it matches the “ask first” rule of a <a href="#/connectors">connector</a>.</p></Empty>}
      </Await>
      <Settled after={ids} />
    </>
  );
}

function Pending({ approval, layout, answered }: { approval: Approval; layout: string; answered(): void }): VNode {
  // A guest can withdraw a harmless request so that another slides under the pointer.
  const [steadyLayout, setSteadyLayout] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setSteadyLayout(layout), steadyMs);
    return () => clearTimeout(timer);
  }, [layout]);
  const answer = (verb: string, said: string) => () => send('POST', `/v1/approvals/${approval.id}/${verb}`).then(() => said).finally(answered);
  return (
    <article class="card approval">
      <p><a href={hrefOf(approval.sprite)}>{approval.sprite}</a> asks to send this through <b><Text of={approval.connector} /></b>:</p>
      <Request of={approval} />
      {approval.body && <pre tabIndex={0} aria-label="Body">{printableLines(approval.body)}</pre>}
      <Problem text={approval.body_is_cut ? 'The body is longer than this. If you allow it, the rest is sent unseen' : ''} />
      <footer class="bar">
        <span class="quiet grow">Rule: <Text of={approval.rule} />. With no answer it is denied <Time of={approval.expires_at} />.</span>
        <Action run={answer('deny', 'Denied.')}>Deny</Action>
        <Action class="primary" disabled={steadyLayout !== layout} run={answer('allow', 'Allowed, this once.')}>Allow once</Action>
      </footer>
    </article>
  );
}

function Settled({ after }: { after: string }): VNode | null {
  const all = useLoad((signal) => get<{ approvals: Approval[] | null }>('/v1/approvals', signal, { all: true }), [after]).value?.approvals;
  const settled = all?.filter(({ state }) => state !== 'pending').reverse().slice(0, maxSettled);
  return !settled?.length ? null : (
    <>
      <h2>Answered lately</h2>
      <Table columns={['Outcome', 'Sprite', 'Request', 'When']}>
        {settled.map((approval) => (
          <tr key={approval.id}><td><Badge of={approval.state} /></td><td>{approval.sprite}</td><td><Request of={approval} /></td><td><Time of={approval.settled_at} /></td></tr>
        ))}
      </Table>
    </>
  );
}
