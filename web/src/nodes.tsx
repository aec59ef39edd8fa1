import type { VNode } from 'preact';
import { get } from './api.ts';
import { mebibytes } from './format.ts';
import { useLoad } from './load.ts';
import { Await, Badge, Heading, Problem, Table, Text, Time } from './ui.tsx';
import type { FleetNode } from './wire.ts';

export function Nodes(): VNode {
  const loaded = useLoad((signal) => get<{ nodes: FleetNode[]; fleet: boolean; problem?: string }>('/v1/admin/nodes', signal), [], 5000);
  return (
    <>
      <Heading title="Nodes" />
      <Await of={loaded} waiting="Listing nodes…">
        {({ nodes, fleet, problem }) => (
          <>
            <Problem text={problem} />
            <Table columns={['Name', 'State', 'Region', 'Running', 'Warm', 'Free memory', 'Version', 'Started']}>
              {nodes.map((node) => (
                <tr key={node.id}>
                  <th scope="row"><Text of={node.name} /><Problem text={node.problem} /></th>
                  <td><Badge of={node.state} /></td>
                  <td><Text of={node.region ?? '–'} /></td>
                  <td>{node.running}</td>
                  <td>{node.warm}</td>
                  <td>{mebibytes(node.free_memory_mb)}</td>
                  <td><Text of={node.version} /></td>
                  <td><Time of={node.started_at} /></td>
                </tr>
              ))}
            </Table>
            <p class="quiet">
              {fleet ? <><code>hob admin drain</code> moves a node’s sprites to the others.</> : <>This host is on its own. With <code>--etcd</code> and an S3 store, others can join it.</>}
            </p>
          </>
        )}
      </Await>
    </>
  );
}
