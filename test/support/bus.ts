import { PassThrough } from 'node:stream';
import { ServiceBusAdministrationClient } from '@azure/service-bus';
import { register } from '../../cli/dlq/command.ts';
import type { DlqAccess } from '../../cli/dlq/find.ts';
import { run } from '../../cli/run.ts';
import type { Broker } from '../../local/service-bus/broker.ts';
import { createServiceBusClient } from '../../shared/adapters/service-bus/client.ts';
import { connectDeadLetters } from '../../shared/adapters/service-bus/dead-letters.ts';
import type { OutgoingMessage } from '../../shared/events/envelope.ts';
import type { ServedBroker } from '../wire/servers/service-bus.ts';

export function message(
  messageId: string,
  type = 'claim.planned',
  more: Partial<OutgoingMessage> = {},
): OutgoingMessage {
  return { messageId, sessionId: 'prod', body: { id: messageId }, properties: { type, target: 'all' }, ...more };
}

export function messages(count: number, type = 'claim.planned', prefix = 'm') {
  return Array.from({ length: count }, (_, index) => message(`${prefix}-${index}`, type));
}

/** Abandons whatever a subscription holds until the broker has dead-lettered it all. */
export function failEverything(broker: Broker, subscription: string) {
  const { active } = broker.subscription(subscription);
  for (;;) {
    const received = active.receive(active.requiresSession ? active.acceptSession() : undefined);
    if (!received) return;
    active.release(received.lock);
  }
}

export function waitingIn(broker: Broker, subscription: string) {
  return broker.subscription(subscription).active.peek();
}

export function connectBus({
  connectionString,
  administration,
}: Pick<ServedBroker, 'connectionString'> & Partial<ServedBroker>) {
  const client = createServiceBusClient({ connectionString });
  const admin = administration ?? new ServiceBusAdministrationClient(connectionString);
  return { client, deadLetters: connectDeadLetters(client, admin) };
}

/** Runs `joiner dlq` on a connection. With `typed`, stdin is a terminal on which that is typed. */
export async function dlq(access: DlqAccess, args: string[], typed?: string) {
  const stdin = Object.assign(new PassThrough().end(typed), { isTTY: typed !== undefined });
  const [stdout, stderr] = [0, 1].map(() => new PassThrough({ encoding: 'utf8', highWaterMark: 2 ** 24 }));
  const connect = async () => ({ ...access, close: async () => {} });
  const context = { env: {}, stdin, stdout, stderr };
  const code = await run([(program, given) => register(program, given, connect)], ['dlq', ...args], context);
  return { code, stdout: stdout.read() ?? '', stderr: stderr.read() ?? '' };
}
