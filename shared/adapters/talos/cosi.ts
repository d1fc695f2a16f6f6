import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { Client, credentials, Metadata, status } from '@grpc/grpc-js';
import ipaddr from 'ipaddr.js';
import protobuf from 'protobufjs';
import { z } from 'zod';
import { LastingError, messageOf, TransientError } from '../../base/errors.ts';
import { SECOND } from '../../base/time.ts';
import type { LinkAddress, PlatformMetadata, SystemInformation } from '../../ports/talos.ts';
import type { Endpoint, Talosconfig } from './talosconfig.ts';

/** Only the fields that are read. Protobuf goes by number, so the names are ours. */
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Request { string namespace = 1; string type = 2; string id = 3; }
  message Response { Resource resource = 1; }
  message Resource { Spec spec = 2; }
  message Spec { bytes encoded = 1; }
  message Platform {
    string platform = 1; string hostname = 2; string region = 3; string zone = 4; string instanceType = 5;
    string instanceId = 6; string providerId = 7; bool spot = 8; string internalDns = 9; string externalDns = 10;
  }
  message System {
    string manufacturer = 1; string productName = 2; string version = 3; string serialNumber = 4; string uuid = 5;
    string wakeUpType = 6; string skuNumber = 7;
  }
  message Address { Prefix prefix = 1; string link = 7; uint32 flags = 10; }
  message Prefix { bytes ip = 1; }
`);

const CALL_TIMEOUT = 10 * SECOND;
const PERMANENT = 128;

const bytes = z.instanceof(Uint8Array);
const text = z.string();
const responseSchema = z.object({ resource: z.object({ spec: z.object({ encoded: bytes }) }) });

export interface Query<T> {
  /** Without an `id`, all the resources of the type are listed. */
  request: { namespace: string; type: string; id?: string };
  message: string;
  schema: z.ZodType<T>;
}

export const PLATFORM: Query<PlatformMetadata> = {
  request: { namespace: 'runtime', type: 'PlatformMetadatas.talos.dev', id: 'platformmetadata' },
  message: 'Platform',
  schema: z.object({
    platform: text.min(1),
    hostname: text,
    region: text,
    zone: text,
    instanceType: text,
    instanceId: text,
    providerId: text,
    spot: z.boolean(),
    internalDns: text,
    externalDns: text,
  }),
};

export const SYSTEM: Query<SystemInformation> = {
  request: { namespace: 'hardware', type: 'SystemInformations.hardware.talos.dev', id: 'systeminformation' },
  message: 'System',
  schema: z.object({
    manufacturer: text,
    productName: text,
    version: text,
    serialNumber: text,
    uuid: text,
    wakeUpType: text,
    skuNumber: text,
  }),
};

export const ADDRESSES: Query<LinkAddress> = {
  request: { namespace: 'network', type: 'AddressStatuses.net.talos.dev' },
  message: 'Address',
  schema: z.object({ prefix: z.object({ ip: bytes }), link: text, flags: z.number() }).transform((found) => {
    // Go's binary form of a prefix puts its length after the address.
    const octets = found.prefix.ip.subarray(0, found.prefix.ip.length >= 16 ? 16 : 4);
    const address = ipaddr.fromByteArray([...octets]).toString();
    return { address, link: found.link, permanent: (found.flags & PERMANENT) !== 0 };
  }),
};

function decode<T>(message: string, schema: z.ZodType<T>, encoded: Uint8Array): T {
  const type = root.lookupType(message);
  return schema.parse(type.toObject(type.decode(encoded), { defaults: true }));
}

function dial({ host, port }: Endpoint, config: Talosconfig): Client {
  const verify = {
    checkServerIdentity: (_: string, peer: Parameters<typeof checkServerIdentity>[1]) =>
      checkServerIdentity(host, peer),
  };
  return new Client(
    `dns:${isIP(host) === 6 ? `[${host}]` : host}:${port}`,
    credentials.createFromSecureContext(config.tls, verify),
    {
      // TLS may not name a server by its IP address. The certificate is still checked against `host`, above.
      ...(isIP(host) !== 0 && { 'grpc.ssl_target_name_override': 'talos' }),
      'grpc.enable_http_proxy': 0,
      'grpc.service_config_disable_resolution': 1,
      'grpc.use_local_subchannel_pool': 1,
    },
  );
}

function translate(error: unknown, endpoint: Endpoint, node: string): Error {
  const message = `Talos at ${endpoint.host}, asked about ${node}: ${messageOf(error)}`;
  const code = z.object({ code: z.number() }).safeParse(error).data?.code;
  if (code !== status.PERMISSION_DENIED && code !== status.UNAUTHENTICATED) return new TransientError(message);
  return new LastingError('TalosForbidden', `${message}. The talosconfig needs the role os:reader.`);
}

/** One call on a connection of its own: a node is asked about when it joins, and seldom after. */
export async function ask<T>(config: Talosconfig, endpoint: Endpoint, node: string, query: Query<T>): Promise<T[]> {
  const client = dial(endpoint, config);
  const headers = new Metadata();
  // Only a control plane machine passes calls on. Without the header a machine answers about itself.
  if (endpoint.host !== node) headers.set('node', node);
  try {
    // On the wire, a unary answer is a stream of one.
    const stream = client.makeServerStreamRequest(
      `/cosi.resource.State/${query.request.id === undefined ? 'List' : 'Get'}`,
      (request) => Buffer.from(root.lookupType('Request').encode(request).finish()),
      (response) => decode('Response', responseSchema, response).resource.spec.encoded,
      query.request,
      headers,
      { deadline: Date.now() + CALL_TIMEOUT },
    );
    const found: T[] = [];
    for await (const encoded of stream) found.push(decode(query.message, query.schema, encoded));
    return found;
  } catch (error) {
    throw translate(error, endpoint, node);
  } finally {
    client.close();
  }
}
