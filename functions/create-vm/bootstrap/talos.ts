import { z } from 'zod';
import { type Taint, taintSchema } from '../../../shared/api/core/meta.ts';
import type { KubeletSettings } from '../../../shared/api/vm-node-class.ts';
import { InputError } from '../../../shared/base/errors.ts';
import { isYamlMap, readVerbatimYaml, writeVerbatimYaml, type YamlMap } from '../../../shared/base/verbatim-yaml.ts';
import type { Bootstrapper, Launch } from './bootstrapper.ts';
import { featureGates, joinPairs, kubeletLabels, kubeletTaints, reservedList, SETTING_FLAGS } from './kubelet.ts';

const KUBELET_IMAGE = 'ghcr.io/siderolabs/kubelet';

/** A flag beats the config file, so the user's would undo what the planner counted on, or suit only one machine. */
const DISPLACED_FLAGS = [
  'max-pods',
  'pods-per-core',
  'kube-reserved',
  'system-reserved',
  'reserved-cpus',
  'eviction-hard',
  'register-with-taints',
  'hostname-override',
];

const ownTaintsSchema = z.array(taintSchema.extend({ key: z.coerce.string(), value: z.coerce.string().optional() }));

function mapAt(parent: YamlMap, ...path: string[]): YamlMap {
  let map = parent;
  for (const key of path) {
    const child = map[key] ?? {};
    if (!isYamlMap(child)) throw new InputError(`${path.join('.')} must be a map`);
    map = child;
  }
  return map;
}

function without(map: YamlMap, keys: readonly string[]): YamlMap {
  return Object.fromEntries(Object.entries(map).filter(([key]) => !keys.includes(key)));
}

/** The items of a comma-separated flag, which Talos also takes as a list. */
function flagItems(value: unknown): string[] {
  const items = [value ?? []].flat().join(',').split(',');
  return items.map((item) => item.trim()).filter((item) => item !== '');
}

function ownTaints(config: YamlMap, flags: YamlMap): Taint[] {
  const fromFlag = flagItems(flags['register-with-taints']).map((text) => {
    const [, key, value, effect] = /^([^=:]*)(?:=([^:]*))?:(.*)$/.exec(text) ?? [];
    return { key, value, effect };
  });
  const taints = ownTaintsSchema.safeParse([config.registerWithTaints ?? [], fromFlag].flat());
  if (!taints.success) throw new InputError("each of the kubelet's taints needs a key and a valid effect");
  return taints.data;
}

function ownLabels(flags: YamlMap): Record<string, string> {
  const pairs = flagItems(flags['node-labels']).map((pair) => pair.split('='));
  return Object.fromEntries(pairs.map(([key, value = '']) => [key, value]));
}

/** The user's registry and variant, such as `-slim`, at the launch's version. */
function kubeletImage(image: unknown, version: string): string {
  const [reference = ''] = String(image ?? KUBELET_IMAGE).split('@');
  const variant = /:v[\d.]+(-(?:slim|fat))$/.exec(reference)?.[1] ?? '';
  return `${reference.replace(/:[^:/]*$/, '')}:v${version}${variant}`;
}

/** Taints go in the kubelet's own config: Talos would put back `machine.nodeTaints` that Joiner has lifted. */
function patchKubelet(kubelet: YamlMap, configKey: string, launch: Launch, settings: KubeletSettings): YamlMap {
  const config = mapAt(kubelet, configKey);
  const flags = mapAt(kubelet, 'extraArgs');
  const { reservations } = launch.instanceType;
  const setByClass = Object.entries(SETTING_FLAGS).flatMap(([field, flag]) => (field in settings ? [flag] : []));
  const gates = { ...mapAt(config, 'featureGates'), ...featureGates(settings) };
  return {
    ...kubelet,
    image: kubeletImage(kubelet.image, launch.kubernetesVersion),
    extraArgs: {
      ...without(flags, [...DISPLACED_FLAGS, ...setByClass]),
      'node-labels': joinPairs(kubeletLabels({ ...ownLabels(flags), ...launch.labels })),
    },
    [configKey]: {
      ...without(config, ['reservedSystemCPUs', 'podsPerCore']),
      ...settings,
      ...(Object.keys(gates).length > 0 && { featureGates: gates }),
      maxPods: reservations.maxPods,
      kubeReserved: reservedList(reservations.kubeReserved),
      systemReserved: reservedList(reservations.systemReserved),
      evictionHard: reservations.evictionHard,
      registerWithTaints: kubeletTaints([...ownTaints(config, flags), ...launch.taints]),
    },
  };
}

/** A config that was written for one machine must not give its name to every node. */
function renamed(holder: YamlMap, launch: Launch): YamlMap {
  return holder.hostname === undefined ? holder : { ...holder, hostname: launch.vmName };
}

function patchMain(main: YamlMap, launch: Launch, token: string, kubelet: YamlMap | undefined): YamlMap {
  const machine = mapAt(main, 'machine');
  const cluster = mapAt(main, 'cluster');
  return {
    ...main,
    machine: {
      ...machine,
      ...(kubelet && { kubelet }),
      ...(isYamlMap(machine.network) && { network: renamed(machine.network, launch) }),
    },
    cluster: {
      ...cluster,
      token,
      externalCloudProvider: { ...mapAt(cluster, 'externalCloudProvider'), enabled: true },
    },
  };
}

function readWorkerConfig(text: string): { main: YamlMap; documents: YamlMap[] } {
  const documents = readVerbatimYaml(text);
  if (!documents.every(isYamlMap)) throw new InputError('each document must be a map; store the YAML, not its base64');
  const [main, ...others] = documents.filter((document) => document.kind === undefined);
  if (main?.version !== 'v1alpha1' || others.length > 0) {
    throw new InputError('it must have exactly one document with "version: v1alpha1"');
  }
  // Custom data can be read on the node, and these would hand over the cluster.
  if (mapAt(main, 'machine').type !== 'worker') throw new InputError('machine.type must be worker');
  for (const section of ['machine', 'cluster']) {
    if (mapAt(main, section, 'ca').key) throw new InputError(`${section}.ca.key must be empty on a worker`);
  }
  if (!mapAt(main, 'machine').token) throw new InputError('machine.token is missing');
  return { main, documents };
}

/** Both this and its `customData` throw InputError for a fault in the worker config, without quoting it. */
export function talosBootstrapper(workerConfig: string, settings: KubeletSettings = {}): Bootstrapper {
  const { main, documents } = readWorkerConfig(workerConfig);
  // Talos 1.14 has a document for the kubelet, and refuses `machine.kubelet` beside it.
  const hasKubeletDocument = documents.some((document) => document.kind === 'KubeletConfig');

  function patch(document: YamlMap, launch: Launch, token: string): YamlMap {
    if (document.kind === 'KubeletConfig') return patchKubelet(document, 'config', launch, settings);
    if (document.kind === 'HostnameConfig') return renamed(document, launch);
    if (document !== main) return document;
    if (hasKubeletDocument) return patchMain(main, launch, token, undefined);
    const kubelet = patchKubelet(mapAt(main, 'machine', 'kubelet'), 'extraConfig', launch, settings);
    return patchMain(main, launch, token, kubelet);
  }

  return {
    tokenGroups: ['system:bootstrappers:nodes'],
    customData: (launch, token) =>
      documents.map((document) => writeVerbatimYaml(patch(document, launch, token))).join('---\n'),
  };
}
