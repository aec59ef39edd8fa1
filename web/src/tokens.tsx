import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { call, get, send } from './api.ts';
import { ask, Check, Choice, Field } from './dialog.tsx';
import { counted } from './format.ts';
import { useLoad } from './load.ts';
import { Action, Await, Badge, Empty, Heading, Table, Text, Time } from './ui.tsx';
import type { Member, Token } from './wire.ts';

function limitsOf({ prefix, sprite, label, max_sprites, read_only }: Token): string {
  const limits = [prefix && `prefix ${prefix}`, sprite && `sprite ${sprite}`, label && `label ${label}`, max_sprites && counted(max_sprites, 'sprite'), read_only && 'read-only'];
  return limits.filter(Boolean).join(', ') || 'none';
}

const fields = (
  <>
    <Field name="name" label="What it is for" required />
    <Choice name="expires" label="Expires">
      <option value="720h">In 30 days</option>
      <option value="24h">In a day</option>
      <option value="8760h">In a year</option>
      <option value="">Never</option>
    </Choice>
    <div class="pair"><Field name="prefix" label="Only the prefix" /><Field name="label" label="Only the label" /></div>
    <div class="pair"><Field name="sprite" label="Only the sprite" /><Field name="max" label="At most so many sprites" type="number" /></div>
    <Check name="readOnly" label="Read-only" />
  </>
);

async function copy(secret: string): Promise<string> {
  if (!navigator.clipboard) throw new Error('Over plain HTTP a page cannot copy. Select the token, and copy it yourself.');
  await navigator.clipboard.writeText(secret);
  return 'Copied.';
}

export function Tokens({ own }: { own?: string }): VNode {
  const loaded = useLoad((signal) => get<{ tokens: Token[] }>('/v1/tokens', signal), []);
  const members = useLoad((signal) => get<{ members: Member[] | null }>('/v1/members', signal), []).value?.members ?? [];
  const ownerOf = ({ member }: Token) => members.find(({ id }) => id === member)?.email ?? member ?? '–';
  const [made, setMade] = useState<Token>();
  const create = () => ask({
    title: 'New token',
    body: fields,
    action: 'Create',
    async run(answer) {
      const given = Object.fromEntries(['name', 'expires', 'prefix', 'label', 'sprite'].map((field) => [field, answer(field) || undefined]));
      const json = { ...given, max_sprites: answer('max') ? Number(answer('max')) : undefined, read_only: !!answer('readOnly') };
      setMade(await call<Token>('POST', '/v1/tokens', { json }));
      loaded.reload();
    },
  });
  const revoke = (token: Token) => ask({
    title: <>Revoke <Text of={token.name} />?</>,
    body: <p>It stops working at once, with its SSH keys, links and sign-ins.{token.id === own && ' That includes this browser’s.'}</p>,
    action: 'Revoke',
    danger: true,
    run: () => send('DELETE', `/v1/tokens/${token.id}`).then(() => (token.id === made?.id && setMade(undefined), loaded.reload())),
  });
  return (
    <>
      <Heading title="Tokens"><span class="grow" /><button class="primary" onClick={create}>New token</button></Heading>
      {made && (
        <div class="card" role="status">
          <p>Copy the token for <b><Text of={made.name} /></b> now. It is shown only this once.</p>
          <div class="bar"><code class="wrap grow secret">{made.token}</code><Action run={() => copy(made.token!)}>Copy</Action></div>
        </div>
      )}
      <Await of={loaded} waiting="Listing tokens…">
        {({ tokens }) => tokens.length ? (
          <Table columns={['Name', 'Owner', 'Limits', 'Made', 'Expires', '']}>
            {tokens.map((token) => (
              <tr key={token.id}>
                <th scope="row"><Text of={token.name} /> {token.id === own && <Badge of="this browser" />}</th>
                <td><Text of={ownerOf(token)} /></td>
                <td><Text of={limitsOf(token)} /></td>
                <td><Time of={token.created_at} /></td>
                <td>{token.expires_at ? <Time of={token.expires_at} /> : 'never'}</td>
                <td class="buttons"><button onClick={() => revoke(token)}>Revoke</button></td>
              </tr>
            ))}
          </Table>
        ) : <Empty title="No tokens yet"><p>Give each agent and each job a token of its own, limited to what it needs. Choose <b>New token</b>.</p></Empty>}
      </Await>
    </>
  );
}
