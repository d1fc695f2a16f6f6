import { once } from 'node:events';
import type { AddressInfo, Socket } from 'node:net';
import { createHttpHeaders, type PipelinePolicy } from '@azure/core-rest-pipeline';
import { ServiceBusAdministrationClient } from '@azure/service-bus';
import rhea, { type Connection, type EventContext, type Message, type Receiver, type Sender } from 'rhea';
import type { Broker } from '../../../local/service-bus/broker.ts';
import { MAX_MESSAGE_BYTES } from '../../../shared/ports/bus.ts';
import { Consumer, settleAlone } from './amqp-consumer.ts';
import { answer } from './amqp-management.ts';
import { fromAmqp, fromAmqpBatch, notFound, queueAt, toAmqpError } from './amqp-messages.ts';

export interface ServedBroker {
  connectionString: string;
  /** The real client, answered with each subscription's counts and rules, and nothing else. */
  administration: ServiceBusAdministrationClient;
  /** Cuts every connection, as a network fault does. Their locks are lost. */
  dropConnections(): void;
  close(): Promise<void>;
}

const BATCH_FORMAT = 0x80013700;
const MANAGEMENT_CREDITS = 10;

function isRequestNode(address: string): boolean {
  return address === '$cbs' || address.endsWith('/$management');
}

/** One client's connection. */
class Peer {
  readonly #broker: Broker;
  readonly #consumers = new Map<Sender, Consumer>();
  readonly #replyLinks = new Map<string | undefined, Sender>();

  constructor(broker: Broker, connection: Connection) {
    this.#broker = broker;
    connection.on('receiver_open', ({ receiver }: EventContext) => receiver && this.#openInbound(receiver));
    connection.on('sender_open', ({ sender }: EventContext) => sender && this.#openOutbound(sender));
    connection.on('sender_close', ({ sender }: EventContext) => this.#release((link) => link === sender));
    connection.on('session_close', ({ session }: EventContext) => this.#release((link) => link.session === session));
    for (const end of ['connection_close', 'disconnected']) connection.on(end, () => this.#release(() => true));
  }

  #release(isGone: (link: Sender) => boolean): void {
    for (const [link, consumer] of this.#consumers) {
      if (!isGone(link)) continue;
      this.#consumers.delete(link);
      consumer.close();
    }
  }

  #openInbound(link: Receiver): void {
    const { address } = link.target;
    if (address !== this.#broker.topic && !isRequestNode(address)) {
      link.close(toAmqpError(notFound(address)));
      return;
    }
    link.set_target({ address });
    link.on('message', ({ message, delivery }: EventContext) => {
      if (!message || !delivery) return;
      try {
        this.#take(address, message, delivery.format);
        settleAlone(delivery);
      } catch (error) {
        settleAlone(delivery, error);
      }
    });
  }

  /** rhea leaves a transfer in any format but the plain one undecoded. */
  #take(address: string, message: Message | Buffer, format: number): void {
    if (Buffer.isBuffer(message)) {
      if (format !== BATCH_FORMAT) throw new Error(`Unknown message format ${format}.`);
      this.#broker.accept(fromAmqpBatch(message), message.length);
    } else if (isRequestNode(address)) {
      this.#replyLinks.get(message.reply_to)?.send(answer(this.#broker, address, message, this.#consumers.values()));
    } else this.#broker.accept([fromAmqp(message)], rhea.message.encode(message).length);
  }

  #openOutbound(link: Sender): void {
    const { address } = link.source;
    try {
      if (isRequestNode(address)) {
        link.set_source({ address });
        this.#replyLinks.set(link.target?.address ?? link.name, link);
      } else this.#consumers.set(link, new Consumer(link, queueAt(this.#broker, address)));
    } catch (error) {
      link.close(toAmqpError(error));
    }
  }
}

function describeSubscription(broker: Broker, url: URL): string {
  broker.charge(MANAGEMENT_CREDITS);
  const path = url.pathname.slice(1);
  const [active, dead] = [queueAt(broker, path).depth, queueAt(broker, `${path}/$DeadLetterQueue`).depth];
  const now = new Date(broker.clock.now()).toISOString();
  return `<entry xmlns="http://www.w3.org/2005/Atom"><id>https://${url.host}/${path}</id>
    <content type="application/xml"><SubscriptionDescription><MessageCount>${active + dead}</MessageCount>
    <CreatedAt>${now}</CreatedAt><UpdatedAt>${now}</UpdatedAt><AccessedAt>${now}</AccessedAt>
    <CountDetails xmlns:d2p1="http://schemas.microsoft.com/netservices/2011/06/servicebus">
    <d2p1:ActiveMessageCount>${active}</d2p1:ActiveMessageCount>
    <d2p1:DeadLetterMessageCount>${dead}</d2p1:DeadLetterMessageCount>
    </CountDetails></SubscriptionDescription></content></entry>`;
}

function describeRules(broker: Broker, url: URL): string {
  broker.charge(MANAGEMENT_CREDITS);
  const entries = broker.subscription(url.pathname.split('/')[3]).rules.map(
    ({ name, sql }) => `<entry><id>https://${url.host}${url.pathname}${name}</id><content type="application/xml">
      <RuleDescription xmlns:i="http://www.w3.org/2001/XMLSchema-instance"><Name>${name}</Name>
      <Filter i:type="SqlFilter"><SqlExpression>${sql}</SqlExpression></Filter><Action i:type="EmptyRuleAction"/>
      </RuleDescription></content></entry>`,
  );
  return `<feed xmlns="http://www.w3.org/2005/Atom"><title type="text">Rules</title>${entries.join('')}</feed>`;
}

/** This client ignores its `httpClient` option, so the last policy in its pipeline answers instead. */
function administer(broker: Broker, connectionString: string): ServiceBusAdministrationClient {
  const client = new ServiceBusAdministrationClient(connectionString);
  const sendRequest: PipelinePolicy['sendRequest'] = async (request) => {
    const url = new URL(request.url);
    const bodyAsText = /\/Rules\/?$/.test(url.pathname)
      ? describeRules(broker, url)
      : describeSubscription(broker, url);
    return { request, status: 200, headers: createHttpHeaders(), bodyAsText };
  };
  client.pipeline.addPolicy({ name: 'broker', sendRequest }, { afterPhase: 'Sign' });
  return client;
}

/** Puts an AMQP front on loopback before a broker, whose clock must be the real one. */
export async function serveBroker(broker: Broker): Promise<ServedBroker> {
  const container = rhea.create_container();
  container.sasl_server_mechanisms.enable_anonymous();
  container.on('connection_open', ({ connection }: EventContext) => new Peer(broker, connection));
  // A client that goes away rudely is no failure of the broker's.
  for (const event of ['disconnected', 'protocol_error', 'error']) container.on(event, () => {});
  const server = container.listen({
    host: '127.0.0.1',
    port: 0,
    receiver_options: { autoaccept: false, max_message_size: MAX_MESSAGE_BYTES },
    sender_options: { treat_modified_as_released: false },
  } as Parameters<typeof container.listen>[0]);
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => {
    sockets.add(socket.setNoDelay());
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server, 'listening');

  const dropConnections = (): void => {
    for (const socket of sockets) socket.destroy(new Error('The connection was dropped'));
  };
  const { port } = server.address() as AddressInfo;
  const connectionString = `Endpoint=sb://127.0.0.1:${port};SharedAccessKeyName=local;SharedAccessKey=local;UseDevelopmentEmulator=true`;
  return {
    connectionString,
    administration: administer(broker, connectionString),
    dropConnections,
    close: async () => {
      const closed = new Promise((resolve) => server.close(resolve));
      dropConnections();
      await closed;
    },
  };
}
