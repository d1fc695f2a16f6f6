import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished } from 'vitest';
import { clusterAccess } from '../../shared/adapters/cluster-access.ts';
import { connectKubernetes } from '../../shared/adapters/kubernetes/connect.ts';
import { connectKubeconfig } from '../../shared/adapters/kubernetes/kubeconfig.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { InputError, TransientError } from '../../shared/base/errors.ts';
import type { Kubernetes } from '../../shared/ports/kubernetes.ts';

// Failures that a healthy API server cannot be made to show.

const pod = { name: 'web', namespace: 'default', uid: '1' };

async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => {
    server.close().closeAllConnections();
  });
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

async function connect(listener: RequestListener, timeouts = {}) {
  const server = await serve(listener);
  return connectKubernetes(async () => ({ server }), timeouts);
}

async function watchAll(api: Kubernetes) {
  const events = [];
  for await (const event of api.watch(Kinds.pod, '1', new AbortController().signal)) events.push(event);
  return events;
}

function save(text: string) {
  const folder = mkdtempSync(join(tmpdir(), 'joiner-kubeconfig-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'config'), text);
  return join(folder, 'config');
}

describe('the Kubernetes adapter', () => {
  it('waits out brief flow control, and does not take it for a budget', async () => {
    let calls = 0;
    const api = await connect((_, response) => {
      if (calls++ === 0) response.writeHead(429, { 'retry-after': '1' }).end('Too many requests');
      else response.writeHead(201).end('{}');
    });
    expect(await api.evict(pod)).toBe('evicted');
  });

  it('hands a long Retry-After to the caller', async () => {
    const api = await connect((_, response) => response.writeHead(429, { 'retry-after': '30' }).end('Slow down'));
    await expect(api.evict(pod)).rejects.toMatchObject({ name: 'TransientError', retryAfterMs: 30_000 });
  });

  it.each([
    [403, 'unable to create new content in namespace shop because it is being terminated', 'NamespaceTerminating'],
    [400, 'admission webhook "validate.kyverno.svc-fail" denied the request: not now'],
    [429, 'admission webhook "virt-launcher-eviction-interceptor.kubevirt.io" denied the request: migrating'],
    [500, 'Internal error occurred: failed calling webhook "drain-cleaner.example.com": no endpoints available'],
    [422, "pods \"web\" is forbidden: ValidatingAdmissionPolicy 'keep' with binding 'keep' denied request: no"],
  ])('takes admission refusing an eviction with %i for a wait', async (code, message, reason?: string) => {
    const status = JSON.stringify({ code, message, details: { causes: [{ reason }] } });
    const api = await connect((_, response) => response.writeHead(code).end(status));
    expect(await api.evict(pod)).toBe('blocked');
  });

  it('does not take a missing right to evict for a wait', async () => {
    const status = JSON.stringify({ code: 403, message: 'User "joiner" cannot create resource "pods/eviction"' });
    const api = await connect((_, response) => response.writeHead(403).end(status));
    await expect(api.evict(pod)).rejects.toMatchObject({ code: 'KubernetesForbidden' });
  });

  it('takes a 401 for passing, and brings a fresh token to the next call', async () => {
    const server = await serve(({ headers }, response) => {
      const isKnown = headers.authorization === 'Bearer rotated';
      response.writeHead(isKnown ? 200 : 401).end(isKnown ? '{"gitVersion": "v1.34.3"}' : 'Unauthorized');
    });
    const vault = ['revoked', 'rotated'];
    const access = clusterAccess({
      options: { cluster: { auth: 'key-vault-token' } },
      clock: systemClock,
      secrets: { getSecret: async () => vault.shift() },
      discovery: { settings: async () => ({ endpoint: server }) },
    });
    const api = connectKubernetes(access);
    await expect(api.serverVersion()).rejects.toThrow(TransientError);
    expect([await api.serverVersion(), await api.serverVersion()]).toEqual(['1.34.3', '1.34.3']);
  });

  it("does not take a proxy's 404 for a deleted object", async () => {
    const api = await connect((_, response) => response.writeHead(404).end('<html>Not here</html>'));
    await expect(api.get(Kinds.pod, pod)).rejects.toThrow('Not here');
  });

  it('gives up on a call, and on a watch, that goes silent', async () => {
    const api = await connect((_, response) => response.flushHeaders(), { requestMs: 200, watchMs: 200 });
    await expect(api.get(Kinds.pod, pod)).rejects.toThrow(TransientError);
    await expect(watchAll(api)).rejects.toThrow(TransientError);
  });

  it('joins a watch event that is split inside a character', async () => {
    const event = { type: 'ADDED', object: { metadata: { name: 'web' }, note: 'é' } };
    const bytes = Buffer.from(`${JSON.stringify(event)}\n`);
    const api = await connect((_, response) => {
      response.write(bytes.subarray(0, -5));
      setTimeout(() => response.end(bytes.subarray(-5)), 20);
    });
    expect(await watchAll(api)).toEqual([event]);
  });

  it('keeps a name inside its path segment, and never addresses a collection with one', async () => {
    const paths: unknown[] = [];
    const api = await connect((request, response) => response.end(String(paths.push(request.url))));
    await api.delete(Kinds.node, { name: 'a/b?c' });
    for (const name of ['', '.', '..']) await expect(api.delete(Kinds.node, { name })).rejects.toThrow('not a name');
    expect(paths).toEqual(['/api/v1/nodes/a%2Fb%3Fc']);
  });
});

describe('a kubeconfig', () => {
  it('is read with a byte order mark, CRLF and comments', async () => {
    const server = await serve((request, response) => {
      response.end(JSON.stringify({ gitVersion: request.headers.authorization === 'Bearer abc' && 'v1.33.4+k3s1' }));
    });
    const lines = [
      '\uFEFF# mine',
      'current-context: a',
      'contexts: [{name: a, context: {cluster: a, user: a}}]',
      `clusters: [{name: a, cluster: {server: "${server}/", insecure-skip-tls-verify: true}}]`,
      'users: [{name: a, user: {token: abc}}]',
    ];
    expect(await connectKubeconfig(save(lines.join('\r\n'))).serverVersion()).toBe('1.33.4');
  });

  it.each(['', 'clusters: []', 'users: [{token: hunter2\n  - x'])(
    'is refused by name, unquoted, when it holds %j',
    async (text) => {
      const path = save(text);
      const error = await connectKubeconfig(path)
        .serverVersion()
        .catch((cause) => cause);
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).toContain(path);
      expect(error.message).not.toContain('hunter2');
    },
  );
});
