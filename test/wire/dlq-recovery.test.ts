import { pino } from 'pino';
import { expect, it, onTestFinished } from 'vitest';
import { registerPipeline } from '../../functions/host/pipeline.ts';
import { SimulatedAzure } from '../../local/azure/simulated-azure.ts';
import { MemoryCluster } from '../../local/cluster/memory-cluster.ts';
import { MemoryStore } from '../../local/cosmos/memory-store.ts';
import { LocalHost } from '../../local/host/local-host.ts';
import { samplePrices, sampleSkus } from '../../local/sample-catalogue.ts';
import { seededRandom } from '../../local/seeded-random.ts';
import { Broker } from '../../local/service-bus/broker.ts';
import { localSettings } from '../../local/settings.ts';
import { connectPublisher } from '../../shared/adapters/service-bus/connect.ts';
import { systemClock as clock } from '../../shared/base/clock.ts';
import { toMessage } from '../../shared/events/envelope.ts';
import { parseOptions } from '../../shared/options/parse.ts';
import { Claims } from '../../shared/state/claims.ts';
import { Supply } from '../../shared/state/supply.ts';
import { connectBus, dlq } from '../support/bus.ts';
import { aChoice, aClaim } from '../support/claims.ts';
import { serveBroker } from './servers/service-bus.ts';

const WRITE = 'Microsoft.Compute/virtualMachines/write';
const location = 'westeurope';
const until = (read) => expect.poll(read, { timeout: 15_000 });

/** The pipeline on simulated Azure, publishing through the real Service Bus SDK. */
async function startPipeline() {
  const random = seededRandom(1);
  const options = parseOptions(localSettings({ BOOTSTRAP_TOKEN_MODE: 'per-launch' }));
  const [skus, prices] = [sampleSkus(location), samplePrices(location)];
  const azure = new SimulatedAzure({ clock, random, location, skus, prices, vmStartMs: 100 });
  const cluster = new MemoryCluster({ clock, random });
  const store = new MemoryStore({ clock });
  const broker = new Broker({ clock });
  const served = await serveBroker(broker);
  const { client, deadLetters } = connectBus(served);
  const publisher = connectPublisher(client);
  const host = new LocalHost({ broker, clock });
  const transports = { ...azure.connect(options, store), kubernetes: cluster.api, store, publisher };
  registerPipeline({ options, clock, random, transports, log: pino({ enabled: false }) }, host);
  host.start();
  onTestFinished(async () => {
    host.stop();
    await until(() => host.busy).toBe(false);
    azure.stop();
    broker.close();
    await client.close().then(served.close);
  });
  const publish = (...events) =>
    publisher.send(
      events.map((event) => toMessage(event, { cluster: options.cluster.name, now: clock.now(), random })),
    );
  return { azure, cluster, broker, publish, access: { ...transports, options, clock, deadLetters } };
}

it('completes launches that lacked a permission once it is granted, with no doubled VM', async () => {
  const { azure, cluster, broker, publish, access } = await startPipeline();
  const classRef = { kind: 'AKSNodeClass', name: 'default' };
  cluster.apply([
    { apiVersion: 'karpenter.azure.com/v1beta1', kind: classRef.kind, metadata: { name: 'default' }, spec: {} },
  ]);
  await publish({ type: 'config.changed', data: {} }, { type: 'catalogue.wanted', data: {} });
  const offered = async () => (await new Supply(access).loadClass(classRef))?.supply.instanceTypes.length ?? 0;
  await until(offered).toBeGreaterThan(0);

  azure.deny(WRITE);
  const names = ['default-aaa0', 'default-bbb0', 'default-ccc0'];
  const choice = aChoice(4, { instanceType: 'Standard_D4as_v5' });
  for (const name of names) await new Claims(access).create(aClaim({ name, choice, createdAt: clock.now() }));
  const launches = names.map((claim) => ({ type: 'claim.planned', data: { claim } }));
  await publish(...launches);
  await until(() => broker.deadLetters().length).toBe(3);
  const { groups } = JSON.parse((await dlq(access, ['list', '-o', 'json'])).stdout);
  expect(groups).toMatchObject([{ function: 'create-vm', count: 3, message: expect.stringContaining(WRITE) }]);
  expect(azure.inventory().vms).toEqual([]);

  azure.grant(WRITE);
  expect(await dlq(access, ['replay', '--cause', WRITE])).toMatchObject({ code: 0 });
  await until(() => azure.inventory().vms.length).toBe(3);
  await publish(...launches);
  await until(() => broker.isIdle).toBe(true);
  expect(azure.vmPuts.filter(({ status }) => status < 300)).toHaveLength(3);
  expect(broker.deadLetters()).toEqual([]);
});
