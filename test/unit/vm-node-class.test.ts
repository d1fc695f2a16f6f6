import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { prepareCustomData } from '../../functions/create-vm/bootstrap/prepare.ts';
import { readCustomData } from '../../local/nodes/read-custom-data.ts';
import { nodeClassSchema } from '../../shared/api/node-class.ts';
import { nodePoolSchema } from '../../shared/api/node-pool.ts';
import { vmNodeClassSchema } from '../../shared/api/vm-node-class.ts';
import { launchOf, PROVIDERS, vmClassManifest, WORKER_CONFIG } from '../support/launches.ts';
import { createNodeRig, SELF_MANAGED } from '../support/node-rig.ts';

const marketplace = { publisher: 'p', offer: 'o', sku: 's' };
const cloudInit = (cloudConfig: string) => ({ bootstrap: { cloudInit: { cloudConfig } } });

describe('a VMNodeClass', () => {
  it('has defaults, and reads an empty field as absent and an unquoted tag as text', () => {
    const { spec } = vmNodeClassSchema.parse(vmClassManifest({ kubelet: null, tags: { centre: 42 } }));
    expect(spec).toMatchObject({ osDiskSizeGB: 128, publicIP: false, backendPoolIDs: [], tags: { centre: '42' } });
    expect(spec.images[0]).toMatchObject({ architecture: 'amd64', hyperVGeneration: 2 });
  });

  it.each([
    `${PROVIDERS}/Microsoft.Compute/images/managed`,
    `${PROVIDERS}/microsoft.compute/GALLERIES/g/images/d/versions/1.2.3`,
    '/CommunityGalleries/g-1234/Images/d',
    '/SharedGalleries/g/images/d/versions/latest',
  ])('takes the image %s', (id) => {
    expect(vmNodeClassSchema.parse(vmClassManifest({ images: [{ id }] })).spec.images[0].id).toBe(id);
  });

  it.each([
    [{ bootstrap: {} }, 'bootstrap', 'exactly one of talos and cloudInit'],
    [{ bootstrap: { cloudInit: {}, talos: { configSecret: 'a' } } }, 'bootstrap', 'exactly one'],
    [{ bootstrap: { talos: { configSecret: '../keys/a' } } }, 'bootstrap.talos.configSecret', 'Key Vault secret'],
    [cloudInit('#!/bin/sh\necho hi'), 'bootstrap.cloudInit.cloudConfig', 'put scripts under runcmd'],
    [cloudInit('runcmd: reboot'), 'bootstrap.cloudInit.cloudConfig', 'runcmd must be a list'],
    [cloudInit('a: 1\na: 2'), 'bootstrap.cloudInit.cloudConfig', 'duplicate key at line 2'],
    [cloudInit('## template: jinja\na: 1'), 'bootstrap.cloudInit.cloudConfig', 'Jinja'],
    [{ images: [] }, 'images', '1'],
    [{ images: [{ id: '/CommunityGalleries/g/images/d', marketplace }] }, 'images.0', 'exactly one of id and'],
    [{ images: [{ marketplace, architecture: 'arm64', hyperVGeneration: 1 }] }, 'images.0', 'generation 2'],
    [{ images: [{ id: 'ubuntu' }] }, 'images.0.id', 'must be an ID'],
    [{ kubernetesVersion: 1.34 }, 'kubernetesVersion', 'whole version'],
    [{ subnetID: `${PROVIDERS}/Microsoft.Network/virtualNetworks/own` }, 'subnetID', 'must be an ID'],
    [{ kubelet: { imageGCHighThresholdPercent: 50 } }, 'kubelet', 'must be above'],
    [{ kubelet: { allowedUnsafeSysctls: ['a --v=9'] } }, 'kubelet.allowedUnsafeSysctls.0', 'must be a sysctl'],
    [{ tags: { 'a<b': '' } }, 'tags.a<b', 'tag name'],
    [{ vnetSubnetID: 'x' }, '', 'vnetSubnetID'],
  ])('refuses %j', (spec, path, message) => {
    const [issue] = vmNodeClassSchema.safeParse(vmClassManifest(spec)).error?.issues ?? [];
    expect(issue.path.slice(1).join('.')).toBe(path);
    expect(issue.message).toContain(message);
  });
});

describe('the examples', () => {
  it.each([
    ['aks/general.yaml', {}],
    ['aks/gpu.yaml', {}],
    ['aks/spot.yaml', {}],
    ['aks/arm64.yaml', {}],
    ['talos/workers.yaml', SELF_MANAGED],
    ['kubeadm/workers.yaml', SELF_MANAGED],
  ])('%s has a pool whose class can launch a node', async (file, settings) => {
    const documents = parseAllDocuments(readFileSync(`examples/${file}`, 'utf8')).map((document) => document.toJS());
    const nodeClass = nodeClassSchema.parse(documents[0]);
    const { nodeClassRef } = nodePoolSchema.parse(documents[1]).spec.template.spec;
    expect(nodeClassRef).toMatchObject({ kind: nodeClass.kind, name: nodeClass.metadata.name });
    const { services, azure } = createNodeRig(settings);
    azure.setSecret('talos-worker', WORKER_CONFIG);
    expect(readCustomData(await prepareCustomData(services, launchOf(nodeClass))).token).toMatch(/^\w{6}\.\w{16}$/);
  });
});
