import type { VNode } from 'preact';
import { call, get } from './api.ts';
import { ask, Choice, Field } from './dialog.tsx';
import { listOf } from './format.ts';
import { useLoad } from './load.ts';
import { go, hrefOf } from './route.ts';
import type { NetworkPolicy, Sprite } from './wire.ts';

const policies: Record<string, NetworkPolicy | undefined> = {
  defaults: { rules: [{ include: 'defaults' }] },
  none: { rules: [{ domain: '*', action: 'deny' }] },
};

function Images(): VNode {
  const images = useLoad((signal) => get<{ images: { name: string }[] }>('/v1/images', signal), []).value?.images;
  return <datalist id="images">{images?.map(({ name }) => <option value={name} />)}</datalist>;
}

export function askToCreate(): void {
  ask({
    title: 'New sprite',
    body: (
      <>
        <Field name="name" label="Name" required hint="Lower-case letters, digits and hyphens. It is part of the sprite’s URL." />
        <Choice name="network" label="It can reach">
          <option value="open">The public internet</option>
          <option value="defaults">Package registries and other common developer hosts</option>
          <option value="none">Nothing</option>
        </Choice>
        <details>
          <summary>Image, size and labels</summary>
          <Field name="image" label="Image" list="images" hint="One of this server’s, or a container image such as node:24." />
          <Images />
          <div class="pair"><Field name="cpus" label="CPUs" type="number" /><Field name="memory" label="Memory in MiB" type="number" /></div>
          <Field name="labels" label="Labels" hint="With commas between. Connectors and tokens can go by them." />
        </details>
      </>
    ),
    action: 'Create',
    async run(answer) {
      const json = {
        name: answer('name'),
        image: answer('image'),
        labels: listOf(answer('labels')),
        config: { cpus: Number(answer('cpus')), ram_mb: Number(answer('memory')) },
        network_policy: policies[answer('network')],
      };
      go(hrefOf((await call<Sprite>('POST', '/v1/sprites', { json })).name, 'terminal'));
    },
  });
}
