import { describe, expect, it } from 'vitest';
import { prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { readCustomData } from '../../local/nodes/read-custom-data.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { MINUTE, toTimestamp } from '../../shared/base/time.ts';
import {
  ensureBootstrapToken,
  listBootstrapTokens,
  removeBootstrapToken,
} from '../../shared/cluster/bootstrap-tokens.ts';
import { listAll } from '../../shared/ports/kubernetes.ts';
import { kubeadmClass, launchOf } from '../support/launches.ts';
import { createNodeRig, SELF_MANAGED } from '../support/node-rig.ts';

const request = { vmName: 'vm-1', claim: 'claim-1', groups: [] };

function clusterToken(id: string, fields: Record<string, string> = {}) {
  const data = { 'token-id': id, 'token-secret': 's'.repeat(16), 'usage-bootstrap-authentication': 'true', ...fields };
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `bootstrap-token-${id}`, namespace: 'kube-system' },
    type: 'bootstrap.kubernetes.io/token',
    data: Object.fromEntries(Object.entries(data).map(([key, value]) => [key, btoa(value)])),
  };
}

describe('a token for each launch', () => {
  it('lasts half an hour from the latest delivery, and is listed until it is removed', async () => {
    const { services, skip } = createNodeRig();
    const createdAt = services.clock.now();
    const token = await ensureBootstrapToken(services, request);
    skip(20 * MINUTE);
    expect(await ensureBootstrapToken(services, request)).toBe(token);
    const [secret] = await listAll(services.kubernetes, Kinds.secret);
    expect(atob(secret.data.expiration)).toBe(toTimestamp(createdAt + 50 * MINUTE));
    expect(await listBootstrapTokens(services.kubernetes)).toEqual([{ vmName: 'vm-1', claim: 'claim-1', createdAt }]);
    await removeBootstrapToken(services.kubernetes, 'vm-1');
    await removeBootstrapToken(services.kubernetes, 'vm-1');
    expect(await listAll(services.kubernetes, Kinds.secret)).toEqual([]);
  });

  it('is one token for two deliveries at once, and another for another VM', async () => {
    const { services } = createNodeRig();
    const requests = [request, request, { ...request, vmName: 'vm-2' }];
    const [first, second, other] = await Promise.all(requests.map((each) => ensureBootstrapToken(services, each)));
    expect(second).toBe(first);
    expect(other.slice(7)).not.toBe(first.slice(7));
  });

  it("neither takes nor removes someone else's token of the same ID", async () => {
    const id = (await ensureBootstrapToken(createNodeRig().services, request)).slice(0, 6);
    const { services, cluster } = createNodeRig();
    cluster.apply([clusterToken(id)]);
    expect((await ensureBootstrapToken(services, request)).slice(0, 6)).not.toBe(id);
    await removeBootstrapToken(services.kubernetes, 'vm-1');
    expect(await listAll(services.kubernetes, Kinds.secret)).toMatchObject([{ data: clusterToken(id).data }]);
    expect(await listBootstrapTokens(services.kubernetes)).toEqual([]);
  });
});

describe("the cluster's existing token", () => {
  const launch = launchOf(kubeadmClass());

  function setUp() {
    const rig = createNodeRig({ ...SELF_MANAGED, BOOTSTRAP_TOKEN_MODE: 'existing' });
    const tokenId = async () => readCustomData(await prepareCustomData(rig.services, launch)).token.slice(0, 6);
    const expiring = (minutes: number) => ({ expiration: toTimestamp(rig.services.clock.now() + minutes * MINUTE) });
    return { ...rig, tokenId, expiring };
  }

  it('is read at each launch, so that a rotation takes effect', async () => {
    const { cluster, tokenId, expiring } = setUp();
    cluster.apply([clusterToken('before', expiring(60))]);
    expect(await tokenId()).toBe('before');
    cluster.apply([clusterToken('later1', expiring(600))]);
    expect(await tokenId()).toBe('later1');
  });

  it('is the one in the group that the cluster binds', async () => {
    const { cluster, tokenId, expiring } = setUp();
    const groups = { 'auth-extra-groups': 'system:bootstrappers:kubeadm:default-node-token' };
    cluster.apply([clusterToken('other1'), clusterToken('joins1', { ...expiring(60), ...groups })]);
    expect(await tokenId()).toBe('joins1');
  });

  it("is never one about to expire, one only for signing, or another launch's", async () => {
    const { services, cluster, tokenId, expiring } = setUp();
    await ensureBootstrapToken(services, request);
    cluster.apply([
      clusterToken('dying1', expiring(5)),
      clusterToken('signs1', { 'usage-bootstrap-authentication': '' }),
    ]);
    await expect(tokenId()).rejects.toMatchObject({ code: 'BootstrapTokenMissing' });
  });
});
