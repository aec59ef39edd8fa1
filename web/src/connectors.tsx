import type { VNode } from 'preact';
import { get, send } from './api.ts';
import { ask, Check, Choice, Field, type Answers } from './dialog.tsx';
import { listOf } from './format.ts';
import { useLoad } from './load.ts';
import { Action, Await, Empty, Heading, Problem, Table, Text } from './ui.tsx';
import type { AccessPolicy, Connector, Provider } from './wire.ts';

const routes = '/v1/oauth/connections';

// An MCP server's rules are about tools, and any other's about endpoints.
const askField = (provider: string) => (provider === 'mcp' ? 'ask_tools' : 'ask_endpoints');

function whoMayUse({ allow_all, name_prefix, sprite_labels }: AccessPolicy): string {
  const conditions = [name_prefix && `named ${name_prefix}…`, sprite_labels?.length && `labelled ${sprite_labels.join(' and ')}`].filter(Boolean);
  return allow_all ? 'Every sprite' : conditions.length ? `Sprites ${conditions.join(', and ')}` : 'No sprite yet';
}

const AccessFields = ({ policy = {} }: { policy?: AccessPolicy }): VNode => (
  <>
    <div class="pair">
      <Field name="labels" label="For sprites labelled" initial={policy.sprite_labels?.join(', ')} />
      <Field name="prefix" label="Whose names start with" initial={policy.name_prefix} />
    </div>
    <Check name="all" label="Or for every sprite" initial={policy.allow_all} />
    <Field name="ask" label="Ask first" initial={(policy.ask_endpoints ?? policy.ask_tools)?.join(', ')} hint="Requests that wait for a person, such as: DELETE /*, POST /repos/*" />
  </>
);

function accessOf(answer: Answers, provider: string): AccessPolicy {
  if (answer('all') && (answer('prefix') || answer('labels'))) throw new Error('Every sprite would have it, whatever its name and labels. Untick that, or empty them.');
  return { allow_all: !!answer('all'), name_prefix: answer('prefix'), sprite_labels: listOf(answer('labels')), [askField(provider)]: listOf(answer('ask')) };
}

export function Connectors(): VNode {
  const loaded = useLoad((signal) => get<{ connections: Connector[] }>(routes, signal), [], 10_000);
  const change = (method: string, path: string, json?: unknown) => send(method, `${routes}/${path}`, { json }).then(loaded.reload);

  async function add() {
    const { providers } = await get<{ providers: Provider[] }>('/v1/oauth/providers');
    ask({
      title: 'New connector',
      body: (
        <>
          <Choice name="provider" label="Service">
            {providers.filter((p) => p.methods.includes('api_key') && p.hosts?.length).map((p) => <option value={p.provider}>{p.display_name}</option>)}
          </Choice>
          <Field name="key" label="Its key or token" type="password" required hint="It is stored sealed, and never shown again or given to a sprite." />
          <Field name="name" label="Name" hint="By default, the service’s." />
          <AccessFields />
          <p class="quiet">For OAuth, an MCP server, a bucket or an API of your own, use <code>hob connector add</code>.</p>
        </>
      ),
      action: 'Add',
      run: (answer) => change('POST', 'api_key', {
        provider: answer('provider'), api_key: answer('key'), name: answer('name'), access_policy: accessOf(answer, answer('provider')),
      }),
    });
  }
  const edit = (connector: Connector) => ask({
    title: <>Access to <Text of={connector.name} /></>,
    body: <AccessFields policy={connector.access_policy} />,
    action: 'Save',
    run: (answer) => change('PATCH', connector.id, { access_policy: accessOf(answer, connector.provider) }),
  });
  const remove = (connector: Connector) => ask({
    title: <>Remove <Text of={connector.name} />?</>,
    body: <p>Sprites lose it at once, and hob forgets its key.</p>,
    action: 'Remove',
    danger: true,
    run: () => change('DELETE', connector.id),
  });

  return (
    <>
      <Heading title="Connectors"><span class="grow" /><Action class="primary" run={add}>New connector</Action></Heading>
      <Await of={loaded} waiting="Listing connectors…">
        {({ connections }) => connections.length ? (
          <Table columns={['Name', 'Goes to', 'Used by', 'Asks first for', '']}>
            {connections.map((connector) => (
              <tr key={connector.id}>
                <th scope="row"><Text of={connector.name} /><Problem text={connector.problem} /></th>
                <td class="wrap"><Text of={connector.provider_info.hosts?.join(', ').replaceAll('https://', '')} /></td>
                <td><Text of={whoMayUse(connector.access_policy)} /></td>
                <td><code><Text of={connector.access_policy[askField(connector.provider)]?.join(', ')} /></code></td>
                <td class="buttons"><button onClick={() => edit(connector)}>Access</button><button onClick={() => remove(connector)}>Remove</button></td>
              </tr>
            ))}
          </Table>
        ) : <Empty title="No connectors yet"><p>With one, sprites use GitHub, Slack or a model without holding the key. Choose <b>New connector</b>.</p></Empty>}
      </Await>
    </>
  );
}
