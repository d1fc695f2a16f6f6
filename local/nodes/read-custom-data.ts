import { parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { stringMapSchema, type Taint, taintSchema } from '../../shared/api/core/meta.ts';
import { toResources } from '../../shared/api/quantity.ts';
import type { Reservations } from '../../shared/domain/catalogue/instance-type.ts';
import type { Resources } from '../../shared/domain/model/resources.ts';

/** What a VM's kubelet learns from its custom data. */
export interface KubeletStart {
  labels: Record<string, string>;
  taints: Taint[];
  reservations: Reservations;
  token: string;
  /** Such a kubelet adds the cloud provider's `uninitialized` taint to `taints` by itself. */
  externalCloudProvider: boolean;
}

type Flags = Record<string, string>;

const aksSchema = z.object({
  bootstrapping_config: z.object({ tls_bootstrapping_token: z.string() }),
  kubelet_config: z.object({ kubelet_flags: stringMapSchema, kubelet_node_labels: stringMapSchema }),
});

const joinSchema = z.object({
  discovery: z.object({ tlsBootstrapToken: z.string() }),
  nodeRegistration: z.object({
    taints: z.array(taintSchema),
    kubeletExtraArgs: z.union([
      z
        .array(z.object({ name: z.string(), value: z.string() }))
        .transform((flags) => Object.fromEntries(flags.map(({ name, value }) => [name, value]))),
      stringMapSchema,
    ]),
  }),
});

const talosMainSchema = z.object({
  machine: z.object({ kubelet: z.looseObject({}).optional() }),
  cluster: z.object({ token: z.string(), externalCloudProvider: z.object({ enabled: z.boolean() }).optional() }),
});

const talosKubeletSchema = z.object({
  extraArgs: z.object({ 'node-labels': z.string() }),
  config: z.object({
    maxPods: z.number(),
    kubeReserved: stringMapSchema,
    systemReserved: stringMapSchema,
    evictionHard: stringMapSchema,
    registerWithTaints: z.array(taintSchema),
  }),
});

function items(flag = ''): string[] {
  return flag === '' ? [] : flag.split(',');
}

function pairs(flag: string | undefined, separator = '='): Record<string, string> {
  return Object.fromEntries(items(flag).map((item) => item.split(separator)));
}

function reserved(list: Record<string, string>): Resources {
  return Object.fromEntries(Object.entries(toResources(list)).filter(([, amount]) => amount > 0));
}

function readTaint(text: string): Taint {
  const [pair = '', effect] = text.split(':');
  const [key, value] = pair.split('=');
  return taintSchema.parse({ key, ...(value && { value }), effect });
}

function fromFlags(flags: Flags): Pick<KubeletStart, 'reservations' | 'externalCloudProvider'> {
  return {
    externalCloudProvider: flags['cloud-provider'] === 'external',
    reservations: {
      kubeReserved: reserved(pairs(flags['kube-reserved'])),
      systemReserved: reserved(pairs(flags['system-reserved'])),
      evictionHard: pairs(flags['eviction-hard'], '<'),
      maxPods: Number(flags['max-pods'] ?? 110),
    },
  };
}

function embeddedJson(text: string, pattern: RegExp): unknown {
  const encoded = pattern.exec(text)?.[1];
  if (!encoded) throw new Error('The custom data does not configure a kubelet');
  return JSON.parse(Buffer.from(encoded, 'base64').toString());
}

function readAks(text: string): KubeletStart {
  const config = aksSchema.parse(embeddedJson(text, /^config=(\S+)$/m));
  const { kubelet_flags: dashed, kubelet_node_labels: labels } = config.kubelet_config;
  const flags = Object.fromEntries(Object.entries(dashed).map(([name, value]) => [name.slice(2), value]));
  const taints = items(flags['register-with-taints']).map(readTaint);
  return { ...fromFlags(flags), labels, taints, token: config.bootstrapping_config.tls_bootstrapping_token };
}

function readCloudInit(text: string): KubeletStart {
  const join = joinSchema.parse(embeddedJson(text, /path: "\/etc\/joiner\/join\.json"\n(?:.*\n)*? *content: "(.+)"/));
  const { kubeletExtraArgs: flags, taints } = join.nodeRegistration;
  return { ...fromFlags(flags), labels: pairs(flags['node-labels']), taints, token: join.discovery.tlsBootstrapToken };
}

function readTalos(text: string): KubeletStart {
  const documents = parseAllDocuments(text).map((document) => z.looseObject({}).parse(document.toJS()));
  const { machine, cluster } = talosMainSchema.parse(documents.find((document) => document.kind === undefined));
  const { extraArgs, config } = talosKubeletSchema.parse(
    documents.find((document) => document.kind === 'KubeletConfig') ?? {
      ...machine.kubelet,
      config: machine.kubelet?.extraConfig,
    },
  );
  const { maxPods, evictionHard, kubeReserved, systemReserved } = config;
  return {
    labels: pairs(extraArgs['node-labels']),
    taints: config.registerWithTaints,
    reservations: {
      maxPods,
      evictionHard,
      kubeReserved: reserved(kubeReserved),
      systemReserved: reserved(systemReserved),
    },
    token: cluster.token,
    externalCloudProvider: cluster.externalCloudProvider?.enabled === true,
  };
}

/** Takes plain text in any of the three formats, and throws when it would not start a kubelet. */
export function readCustomData(text: string): KubeletStart {
  if (text.startsWith('#cloud-boothook\n')) return readAks(text);
  return text.startsWith('#cloud-config\n') ? readCloudInit(text) : readTalos(text);
}
