// Saves what this release stores, for test/contract/stored-formats.test.ts: npx tsx test/support/save-stored-formats.ts FILE
import { writeFileSync } from 'node:fs';
import { VirtualWorld } from '../../local/virtual-world.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { changeControls } from '../../shared/state/controls.ts';
import { readMoves } from '../../shared/state/moves.ts';
import { aClass, aDeployment, aPool } from '../simulation/support/workloads.ts';

const world = new VirtualWorld();
const messages = new Map();
const items = new Map();
world.broker.onSend(({ body, properties }) => messages.set(properties.type, JSON.parse(body.toString())));
// Some kinds of item live only for a moment.
world.store.onWrite((container, item, json) => items.set(item.kind, { container, ...JSON.parse(json) }));

const manifests = [aClass(), aPool(), aDeployment('web', 6, '3')];
world.cluster.apply(manifests);
world.azure.refuse({ zone: '1', code: 'ZonalAllocationFailed' });
world.azure.setSubnetCapacity(0);
world.start();
await changeControls(world.services, { launchesPaused: false });
await world.clock.advance(MINUTE / 2);
world.azure.setSubnetCapacity(1000);
await world.settle();
world.cluster.apply([aPool('default', { labels: { release: 'next' } })]);
await world.services.publish(
  { type: 'agentpool.changed', data: { namespace: 'default', name: 'pool' } },
  { type: 'plan.requested', data: {} },
  { type: 'catalogue.wanted', data: {} },
);
await world.broker.sendRaw([{ messageId: 'bad', body: Buffer.from('{}'), properties: { type: 'bad', target: 'all' } }]);
await world.broker.sendRaw([
  { messageId: 'worse', body: Buffer.from('{}'), properties: { type: 'config.changed', target: 'all' } },
]);
messages.delete('bad');
await world.services.publish({ type: 'config.changed', data: {} });
await world.clock.advance(2 * MINUTE);
world.cluster.apply([aPool('default', { labels: { release: 'last' } })]);
const isReplacing = ({ phase, replacements }) => phase === 'waiting' && replacements.length > 0;
while (!(await readMoves(world.services)).moves.some(isReplacing)) await world.clock.advance(MINUTE / 6);

const current = world.store.items().map(({ etag: _etag, writtenAt: _writtenAt, ...item }) => item);
const passing = [...items.values()].filter(({ kind }) => !current.some((item) => item.kind === kind));
const sample = {
  savedAt: world.clock.now(),
  manifests,
  tags: world.azure.inventory().vms[0].tags,
  messages: [...messages.values()],
  items: [...current, ...passing],
};
writeFileSync(process.argv[2], `${JSON.stringify(sample)}\n`);
