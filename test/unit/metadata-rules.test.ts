import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { MetadataSync } from '../../functions/sync-node/metadata/sync-metadata.ts';
import { Kinds } from '../../shared/api/kinds.ts';
import { MINUTE } from '../../shared/base/time.ts';
import { createMetadataRig, initialisedOnTalos, NCP, taintsOf, UNINITIALIZED } from '../support/metadata-rig.ts';

const MACHINE = {
  platform: { hostname: 'web-7', region: 'r1', instanceType: 'Standard_E8s_v5', instanceId: '42' },
  system: { serialNumber: `h=a;bare;i=<7&"8'>` },
};
const file = (...transformations: object[]) => ({ transformations });
const where = (key: string, operator: string, ...values: string[]) => ({
  matchExpressions: [{ key, operator, values }],
});
const under = (...rules: object[]) => initialisedOnTalos(MACHINE, file(...rules));

describe('a rule', () => {
  it.each([
    [[], true],
    [[{}], false],
    [[where('PLATFORM', 'In', 'aws', 'metal')], true],
    [[where('platform', 'In', 'Metal')], false],
    [[where('platform', 'NotIn', 'aws')], true],
    [[where('zone', 'NotIn', 'a')], false],
    [[where('zone', 'Exists')], false],
    [[where('zone', 'DoesNotExist')], true],
    [[where('constructor', 'Exists')], false],
    [[where('spot', 'In', 'false')], true],
    [[where('instanceID', 'Gt', '41')], true],
    [[where('instanceID', 'Lt', '42')], false],
    [[where('hostname', 'Regexp', 'b-\\d')], true],
    [[where('region', 'In', 'r2'), where('region', 'In', 'r1')], true],
    [
      [{ matchExpressions: [where('region', 'Exists'), where('zone', 'Exists')].flatMap((t) => t.matchExpressions) }],
      false,
    ],
  ])('with the selector %j matches: %s', async (nodeSelector, matches) => {
    const { node, events } = await under({ nodeSelector, labels: { hit: 'yes' } });
    expect(node.metadata.labels?.hit).toBe(matches ? 'yes' : undefined);
    expect(events.map(({ reason }) => reason)).not.toContain('TransformationsInvalid');
  });

  it('renders labels, annotations and taints, and escapes nothing', async () => {
    const { node } = await under({
      labels: { zone: 'z-{{ .Zone }}-x', constructor: '{{ .Hostname }}', [`${NCP}platform`]: 'rack' },
      annotations: { serial: '{{ getValue .SerialNumber "i" }}', bare: '[{{ getValue .SerialNumber "bare" }}]' },
      taints: { role: 'db:NoExecute', region: '{{ .Region }}:NoSchedule', plain: 'PreferNoSchedule' },
    });
    expect(node.metadata.labels).toMatchObject({ zone: 'z--x', constructor: 'web-7', [`${NCP}platform`]: 'rack' });
    expect(node.metadata.annotations).toMatchObject({ serial: `<7&"8'>`, bare: '[]' });
    expect(taintsOf(node)).toEqual(['plain=:PreferNoSchedule', 'region=r1:NoSchedule', 'role=db:NoExecute']);
  });

  it('overrides only the fields that it may, and says which it skipped', async () => {
    const platformMetadata = { ZONE: ' r2 ', hostname: 'h.lan', foo: 1, spot: 'yes' };
    const [{ node, events }, plain] = await Promise.all([under({ platformMetadata }), under()]);
    const zones = { 'topology.kubernetes.io/zone': 'r2', 'failure-domain.beta.kubernetes.io/zone': 'r2' };
    expect(node.metadata.labels).toEqual({ ...plain.node.metadata.labels, ...zones });
    expect(node.status.addresses).toEqual(plain.node.status.addresses);
    expect(events).toMatchObject([
      { reason: 'TransformationKeysIgnored', message: expect.stringMatching(/hostname, foo$/) },
    ]);
  });

  it('beats an earlier one, and sees the values from before its overrides', async () => {
    const { node } = await under(
      {
        labels: { tier: 'a' },
        taints: { t: 'NoExecute' },
        platformMetadata: { region: 'r9', providerID: 'own://1', spot: true },
      },
      { nodeSelector: [where('region', 'In', 'r1')], labels: { tier: '{{ .Region }}' }, taints: { t: 'NoSchedule' } },
    );
    const expected = { tier: 'r1', 'topology.kubernetes.io/region': 'r9', [`${NCP}lifecycle`]: 'spot' };
    expect(node.metadata.labels).toMatchObject(expected);
    expect(node.spec).toEqual({ providerID: 'own://1', taints: [{ key: 't', effect: 'NoSchedule' }] });
  });

  it.each([
    [{ labels: { a: '{{ .SerialNumber }}' } }, 'labels[a]'],
    [{ taints: { a: '{{ .Region }}' } }, 'taints[a]'],
    [{ nodeSelector: [where('region', 'Gt', '1')] }, '"r1" is not one'],
  ])('that fails for a new node keeps it closed: %j', async (rule, cause) => {
    const rig = createMetadataRig({ METADATA_SOURCE: 'talos' });
    rig.talosMachines.set('10.8.0.5', MACHINE);
    rig.setRules(file(rule));
    rig.addNode({ providedIp: '10.8.0.5' });
    await expect(rig.sync()).rejects.toMatchObject({ code: 'MetadataFailed', message: expect.stringContaining(cause) });
    expect((await rig.read()).spec.taints).toEqual([UNINITIALIZED]);
  });

  it('that fails for an open node is reported, and changes nothing', async () => {
    const { node, setRules, sync, read, events } = await under({ labels: { a: 'b' } });
    setRules(file({ labels: { a: '{{ .SerialNumber }}' } }));
    await sync();
    expect(await read()).toEqual(node);
    expect(events).toMatchObject([{ reason: 'MetadataFailed', about: { name: 'web-1' } }]);
  });
});

describe('the file', () => {
  it('of the example works', async () => {
    const { data } = parse(readFileSync('examples/talos/transformations.yaml', 'utf8'));
    const { node, events } = await initialisedOnTalos(MACHINE, data['config.yaml']);
    expect(node.metadata.labels).toMatchObject({ 'example.com/cores': '8', 'example.com/capacity': 'regular' });
    expect([taintsOf(node), events]).toEqual([['example.com/memory=large:PreferNoSchedule'], []]);
  });

  it('may have a BOM, CRLF, comments, anchors, unquoted values, other letter case and unknown keys', async () => {
    const text = `\ufeff# Rules
Global: { PreferIPv6: yes, approveNodeCSR: true }
transformations:
  - Labels: &common { version: 1.10, on: true, mode: 0644, empty: } # note
    nodeSelector:
  - annotations: { <<: *common }
`;
    const { node, events } = await initialisedOnTalos({}, text.replaceAll('\n', '\r\n'), '10.8.0.5,fd7a::5');
    const expected = { version: '1.10', on: 'true', mode: '0644', empty: '' };
    expect(node.metadata).toMatchObject({ labels: expected, annotations: expected });
    expect(node.status.addresses[0].address).toBe('fd7a::5');
    expect(events).toMatchObject([{ message: 'These keys have no effect: approveNodeCSR' }]);
  });

  it.each([
    [{ data: { 'other.yaml': '' } }, 'it has 2 keys'],
    [{ data: null, binaryData: { 'config.yaml': '//4=' } }, 'save the file as UTF-8'],
  ])('is not guessed at in a ConfigMap with %j', async (patch, cause) => {
    const { services, skip, sync, events } = await under({ labels: { tier: 'good' } });
    await services.kubernetes.patch(Kinds.configMap, { name: 'joiner-transformations', namespace: 'joiner' }, patch);
    skip(MINUTE);
    expect((await sync()).node?.metadata.labels?.tier).toBe('good');
    expect(events).toMatchObject([{ message: expect.stringContaining(cause) }]);
  });

  const never = [where('platform', 'In', 'nowhere')];
  it.each(
    [
      [file({ name: 'web', labels: { '-tier': 'a' } }), 'transformations[0] (web): labels[-tier]'],
      [file({ nodeSelector: never, labels: { a: '{{ .Zone' } }), 'not closed'],
      [file({ nodeSelector: never, labels: { a: '{{ .zone }}' } }), '.zone is not one of'],
      [file({ nodeSelector: never, labels: { a: 'not a value' } }), 'must be a label value'],
      [file({ nodeSelector: [where('zone', 'In')] }), 'In takes one or more values'],
      [file({ nodeSelector: [where('zone', 'Exists', 'a')] }), 'Exists takes no values'],
      [file({ nodeSelector: [where('zone', 'Like', 'a')] }), 'Like is not one of'],
      [file({ nodeSelector: [where('zone', 'Gt', '9223372036854775808')] }), 'compare integers'],
      [file({ nodeSelector: [where('zone', 'Regexp', '(a')] }), 'missing closing )'],
      [file({ taints: { role: 'db:Later' } }), 'must be EFFECT or VALUE:EFFECT'],
      [file({ taints: { 'node.kubernetes.io/not-ready': 'NoSchedule' } }), 'is reserved'],
      [file({ taints: { [`${NCP}uninitialized`]: 'NoSchedule' } }), 'is reserved'],
      [file({ labels: { 'joiner.dev/claim': 'a' } }), 'is reserved'],
      ['transformations: [{labels: {__proto__: a}}]', 'must be a label key'],
      ['transformations:\n  - labels:\n      a: {{ .Zone }}', 'put a template in quotes'],
      ['transformations: {labels: {a: b}}', 'transformations: '],
      ['global: {preferIPv6: maybe}', 'global.preferIPv6: must be true or false'],
      ['global: [', 'not valid YAML'],
      [`# ${'x'.repeat(131_072)}`, '131072 bytes'],
    ].map(([text, cause]) => ({ text, cause })),
  )('is refused whole with $cause, and the last good rules stay', async ({ text, cause }) => {
    const rig = await under({ labels: { tier: 'good' } });
    rig.setRules(text);
    rig.addNode({ name: 'web-2', providedIp: '10.8.0.5' });
    const { node } = await new MetadataSync(rig.services).sync(await rig.read('web-2'));
    expect(node?.metadata.labels?.tier).toBe('good');
    expect(rig.events).toMatchObject([{ reason: 'TransformationsInvalid', message: expect.stringContaining(cause) }]);
  });
});

describe('a changed rule', () => {
  const first = { labels: { a: '1', b: '1' }, annotations: { a: '1' }, taints: { a: 'NoSchedule', b: '1:NoSchedule' } };

  it('reaches an existing node, and removes what it had set and nothing else', async () => {
    const { edit, setRules, sync, read, node } = await under(first);
    const theirs = { key: 'theirs', effect: 'NoSchedule' };
    await edit({ metadata: { labels: { theirs: '1' } }, spec: { taints: [...node.spec.taints, theirs] } });
    setRules(file({ labels: { b: '2' }, taints: { b: '2:NoSchedule', c: 'NoExecute' } }));
    await sync();
    const after = await read();
    expect(after.metadata.labels).toEqual({ ...node.metadata.labels, a: undefined, b: '2', theirs: '1' });
    expect(after.metadata.annotations?.a).toBeUndefined();
    expect(taintsOf(after)).toEqual(['b=2:NoSchedule', 'c=:NoExecute', 'theirs=:NoSchedule']);
  });

  it('leaves what was there before it, and what someone has changed since', async () => {
    const { edit, setRules, sync, read } = await under();
    await edit({ metadata: { labels: { a: '1' } }, spec: { taints: [{ key: 'a', effect: 'NoSchedule' }] } });
    setRules(file(first));
    await sync();
    await edit({ metadata: { labels: { b: 'mine' } } });
    setRules('');
    await sync();
    expect((await read()).metadata.labels).toMatchObject({ a: '1', b: 'mine' });
    expect(taintsOf(await read())).toEqual(['a=:NoSchedule']);
  });

  it('puts back a label that was removed, but not a taint that an agent lifted', async () => {
    const { edit, sync, read, setRules } = await under(first);
    await edit({ metadata: { labels: { a: null } }, spec: { taints: [] } });
    await sync();
    expect((await read()).metadata.labels?.a).toBe('1');
    setRules(file(first, { labels: { c: '1' } }));
    await sync();
    expect(taintsOf(await read())).toEqual([]);
  });

  it("survives a damaged record, and never removes Joiner's own taints on a record's word", async () => {
    const { edit, sync, read, node } = await under(first);
    const record = JSON.parse(node.metadata.annotations?.['joiner.dev/metadata'] ?? '');
    record.taints.set['karpenter.sh/disrupted:NoSchedule'] = record.taints.set['a:NoSchedule'];
    const taints = [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }];
    for (const text of [JSON.stringify({ ...record, inputs: '' }), '{']) {
      await edit({ metadata: { annotations: { 'joiner.dev/metadata': text } }, spec: { taints } });
      await sync();
      expect(taintsOf(await read())).toContain('karpenter.sh/disrupted=:NoSchedule');
      expect((await read()).metadata.annotations?.['joiner.dev/metadata']).not.toBe(text);
    }
  });
});
