import { nodeSchema } from '../../shared/api/core/node.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { inParallel } from '../../shared/base/parallel.ts';
import { readNode } from '../../shared/cluster/remove-node.ts';
import { parseVmName, vmNameOf } from '../../shared/domain/claims/names.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import type { Handler, Services } from '../../shared/services/services.ts';
import { oneAtATime } from './one-at-a-time.ts';
import { NodeSync } from './sync-node.ts';

const PARALLEL_NODES = 8;
/** For the whole process. More would only lengthen the API server's queues, and with them each node's opening. */
const PARALLEL_SYNCS = 24;

export function createHandler(services: Services): Handler {
  const { kubernetes, options } = services;
  const { claims } = services;
  const nodeSync = new NodeSync(services);

  async function syncByName(name: string): Promise<void> {
    const claimName = parseVmName(name)?.claim;
    if (claimName === undefined && !options.metadata.syncForeignNodes) return;
    // The claim is read first: a Node that is missing after its claim was seen registered has really gone.
    const claim = claimName === undefined ? undefined : await claims.get(claimName);
    await nodeSync.sync(await readNode(kubernetes, name), claim && vmNameOf(claim) === name ? claim : undefined);
  }

  const syncInTurn = oneAtATime(syncByName, PARALLEL_SYNCS);

  /** Brings changed rules to every node, and makes up for any event that was lost. */
  async function syncAll(): Promise<void> {
    const byNode = new Map((await claims.listLive()).map((claim) => [vmNameOf(claim), claim]));
    const nodes = new Map(
      (await listAll(kubernetes, Kinds.node)).map((item) => [item.metadata.name, nodeSchema.parse(item)]),
    );
    const names = [...new Set([...nodes.keys(), ...byNode.keys()])].filter((name) => name !== undefined);
    await inParallel(names, PARALLEL_NODES, (name) => nodeSync.sync(nodes.get(name), byNode.get(name)));
  }

  return {
    async onEvent(event) {
      if (event.type === 'nodes.changed') await inParallel(event.data.nodes, Infinity, syncInTurn);
    },
    timer: { everyMinutes: 5, run: syncAll },
  };
}
