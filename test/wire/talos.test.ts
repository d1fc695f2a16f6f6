import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { MetadataSync } from '../../functions/sync-node/metadata/sync-metadata.ts';
import { connectTalos } from '../../shared/adapters/talos/connect.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { createMetadataRig, NCP } from '../support/metadata-rig.ts';

const folder = mkdtempSync(join(tmpdir(), 'joiner-talos-'));
const pem = (name: string) => readFileSync(join(folder, name));

/** Ed25519, as Talos's own are. */
function certify(name: string, subject: string, ca?: string, address?: string): void {
  const signing = ca ? ['-CA', `${ca}.crt`, '-CAkey', `${ca}.key`, '-addext', 'basicConstraints=CA:FALSE'] : [];
  const names = address ? ['-addext', `subjectAltName=IP:${address}`] : [];
  const files = ['-keyout', `${name}.key`, '-out', `${name}.crt`];
  const args = ['req', '-x509', '-newkey', 'ed25519', '-nodes', '-subj', subject, ...files, ...signing, ...names];
  execFileSync('openssl', args, { cwd: folder, stdio: 'pipe' });
}

/** Protobuf by field number, so that the test shares no definition with the client. */
function message(fields: Record<number, string | number | Uint8Array>): Buffer {
  const writer = protobuf.Writer.create();
  for (const [field, value] of Object.entries(fields)) {
    if (typeof value === 'number') writer.uint32(Number(field) << 3).uint32(value);
    else writer.uint32((Number(field) << 3) | 2).bytes(Buffer.from(value));
  }
  return Buffer.from(writer.finish());
}

const ID = '/subscriptions/s/resourceGroups/Prod-RG/providers/Microsoft.Compute/virtualMachines/Web1';
const IPV6 = [0x20, 0x01, 0x0d, 0xb8, ...Array(11).fill(0)];
const link = (name: string, flags: number, prefix: Parameters<typeof message>[0]) =>
  message({ 1: message(prefix), 6: 2, 7: name, 8: 2, 10: flags });

const RESOURCES = [
  {
    request: message({ 1: 'runtime', 2: 'PlatformMetadatas.talos.dev', 3: 'platformmetadata' }),
    specs: [
      message({
        1: 'azure',
        2: 'web1.lan',
        3: 'eu',
        4: 'eu-1',
        5: 'D2',
        6: ID,
        7: `azure://${ID}`,
        8: 1,
        10: 'w.example',
      }),
    ],
  },
  {
    request: message({ 1: 'hardware', 2: 'SystemInformations.hardware.talos.dev', 3: 'systeminformation' }),
    specs: [message({ 1: 'maker', 2: 'product', 3: '7', 4: 'serial', 5: 'uuid', 6: 'wake', 7: 'sku', 8: 'bios' })],
  },
  {
    request: message({ 1: 'network', 2: 'AddressStatuses.net.talos.dev' }),
    specs: [
      link('external', 128, { 1: Uint8Array.of(203, 0, 113, 9), 2: 32 }),
      link('eth0', 1, { 1: Uint8Array.of(...IPV6, 0xa), 2: 64 }),
      link('eth0', 128, { 1: Uint8Array.of(...IPV6, 0xb, 64) }),
      link('eth0', 128, { 1: Uint8Array.of(10, 8, 0, 5, 24) }),
    ],
  },
];

const server = new Server();
const askedAbout: unknown[] = [];
let port: number;
let misnamedPort: number;

function answer(call): { error?: object; responses?: Buffer[] } {
  const [node] = call.metadata.get('node');
  askedAbout.push(node);
  if (call.getAuthContext().sslPeerCertificate.subject.O !== 'os:reader')
    return { error: { code: status.PERMISSION_DENIED } };
  if (node !== undefined && node !== '10.8.0.5') return { error: { code: status.UNAVAILABLE, details: 'no route' } };
  const found = RESOURCES.find(({ request }) => request.equals(call.request));
  if (!found) return { error: { code: status.NOT_FOUND } };
  return {
    responses: found.specs.map((spec) => message({ 1: message({ 1: message({ 3: 'id' }), 2: message({ 1: spec }) }) })),
  };
}

function listen(name: string): Promise<number> {
  const keys = [{ cert_chain: pem(`${name}.crt`), private_key: pem(`${name}.key`) }];
  return new Promise((resolve, reject) =>
    server.bindAsync('127.0.0.1:0', ServerCredentials.createSsl(pem('ca.crt'), keys, true), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
}

beforeAll(async () => {
  certify('ca', '/O=talos');
  certify('other-ca', '/O=other');
  certify('server', '/CN=control-1', 'ca', '127.0.0.1');
  certify('misnamed', '/CN=talos', 'ca', '127.0.0.2');
  certify('reader', '/O=os:reader', 'ca');
  certify('nobody', '/O=os:none', 'ca');
  certify('stranger', '/O=os:reader', 'other-ca');
  const same = (bytes: Buffer) => bytes;
  const get = (call, done) => {
    const { error, responses } = answer(call);
    done(error, responses?.[0]);
  };
  const list = (call) => {
    const { error, responses = [] } = answer(call);
    for (const response of responses) call.write(response);
    return error ? call.emit('error', error) : call.end();
  };
  server.register('/cosi.resource.State/Get', get, same, same, 'unary');
  server.register('/cosi.resource.State/List', list, same, same, 'serverStream');
  [port, misnamedPort] = [await listen('server'), await listen('misnamed')];
});
beforeEach(() => void askedAbout.splice(0));
afterAll(() => {
  server.forceShutdown();
  rmSync(folder, { recursive: true, force: true });
});

function talosconfig({ client = 'reader', ca = 'ca', endpoints = ['127.0.0.1'] } = {}): string {
  const key = pem(`${client}.key`).toString().replaceAll(' PRIVATE KEY', ' ED25519 PRIVATE KEY');
  return `context: oak
contexts:
  other: {}
  oak:
    cluster: oak
    endpoints: ${JSON.stringify(endpoints)}
    ca: ${pem(`${ca}.crt`).toString('base64')}
    crt: ${pem(`${client}.crt`).toString('base64')}
    key: ${btoa(key)}
`;
}

function setUp(config: string | undefined) {
  const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
  if (config !== undefined) rig.azure.setSecret('talosconfig', config);
  return { ...rig, talos: connectTalos({ ...rig.services, port }) };
}

describe('the Talos client', () => {
  it('initialises a Node over mutual TLS, trying each of its addresses in turn', async () => {
    const { services, talos, addNode, read, setRules } = setUp(`\ufeff${talosconfig().replaceAll('\n', '\r\n')}`);
    const system =
      '{{.Manufacturer}} {{.ProductName}} {{.Version}} {{.SerialNumber}} {{.UUID}} {{.WakeUpType}} {{.SKUNumber}}';
    const rule = { annotations: { system }, features: { publicIPDiscovery: true } };
    setRules({ global: { preferIPv6: true }, transformations: [rule] });
    addNode({ providedIp: '10.8.0.5,fd7a::5' });
    const { node } = await new MetadataSync({ ...services, talos }).sync(await read());
    expect(askedAbout).toEqual(['fd7a::5', '10.8.0.5', '10.8.0.5', '10.8.0.5']);
    expect(node?.spec).toEqual({ providerID: `azure://${ID.replace('Prod-RG', 'prod-rg')}`, taints: [] });
    expect(node?.metadata.annotations?.system).toBe('maker product 7 serial uuid wake sku');
    expect(node?.metadata.labels).toMatchObject({
      [`${NCP}clustername`]: 'oak',
      [`${NCP}lifecycle`]: 'spot',
      'topology.kubernetes.io/region': 'eu',
      'topology.kubernetes.io/zone': 'eu-1',
      'node.kubernetes.io/instance-type': 'D2',
    });
    const addresses = ['fd7a::5', '10.8.0.5', '2001:db8::b', '203.0.113.9', 'web-1', 'web1.lan', 'w.example'];
    expect(node?.status.addresses.map(({ address }) => address)).toEqual(addresses);
  });

  it('asks the node itself, with no header, when the talosconfig has no endpoint', async () => {
    expect(await setUp(talosconfig({ endpoints: [] })).talos.addresses('127.0.0.1')).toHaveLength(4);
    expect(askedAbout).toEqual([undefined]);
  });

  it("passes over an endpoint whose certificate is another machine's", async () => {
    const [misnamed, good] = [`127.0.0.1:${misnamedPort}`, `https://127.0.0.1:${port}`];
    const ask = (...endpoints: string[]) => setUp(talosconfig({ endpoints })).talos.platformMetadata('10.8.0.5');
    await expect(ask(misnamed)).rejects.toThrow("does not match certificate's altnames");
    expect((await ask(misnamed, good)).platform).toBe('azure');
    expect(askedAbout).toHaveLength(1);
  });

  it.each([{ ca: 'other-ca' }, { client: 'stranger' }])('gets no answer with %j', async (wrong) => {
    await expect(setUp(talosconfig(wrong)).talos.addresses('10.8.0.5')).rejects.toMatchObject({
      name: 'TransientError',
    });
    expect(askedAbout).toEqual([]);
  });

  it('names the role that it lacks, and takes up a rotated talosconfig', async () => {
    const { talos, azure, skip } = setUp(talosconfig());
    await talos.systemInformation('10.8.0.5');
    azure.setSecret('talosconfig', talosconfig({ client: 'nobody' }));
    skip(5 * MINUTE);
    const expected = { code: 'TalosForbidden', message: expect.stringContaining('os:reader') };
    await expect(talos.systemInformation('10.8.0.5')).rejects.toMatchObject(expected);
    azure.setSecret('talosconfig', talosconfig());
    expect((await talos.systemInformation('10.8.0.5')).uuid).toBe('uuid');
  });

  it.each([
    ['is missing', () => undefined, 'no secret "talosconfig"'],
    ['is not YAML', (text) => text.replace('key: ', 'key: ['), 'not valid YAML'],
    ['names no context', (text) => text.replace('context: oak', 'context: constructor'), 'names none of its contexts'],
    ['has no CA', (text) => text.replace(/ {4}ca: .*\n/, ''), 'ca is missing'],
    ['has a bad endpoint', (text) => text.replace('127.0.0.1', '127.0.0.1/a b'), 'endpoint is not a host'],
    ["has another's key", (text) => text.replace(/key: .*/, `key: ${pem('nobody.key').toString('base64')}`), 'its key'],
  ])('says so, quoting no key, when the talosconfig %s', async (_, spoil, cause) => {
    const error = await setUp(spoil(talosconfig()))
      .talos.addresses('10.8.0.5')
      .catch((thrown) => thrown);
    expect(error).toMatchObject({ name: 'LastingError', message: expect.stringContaining(cause) });
    expect(error.message).not.toMatch(/LS0t|BEGIN/);
  });
});
