// A SparkApplication has no pod template to speak of: Spark works out each pod's requests from JVM-style settings.
import { z } from 'zod';
import { optional } from '../../../shared/api/core/fields.ts';
import { quantitySchema } from '../../../shared/api/quantity.ts';
import type { Part } from './part.ts';
import { type Context, listSchema, type PodSet, pick, type Template, withContainer } from './pod-set.ts';

const LEAST_OVERHEAD_MIB = 384;
const MIB_OF: Record<string, number> = { b: 2 ** -20, k: 2 ** -10, m: 1, g: 2 ** 10, t: 2 ** 20 };

const mebibytesSchema = z
  .union([z.string(), z.int()])
  .transform((value) => /^(\d+)(?:([kmgt])b?|(b))?$/i.exec(String(value).trim()))
  .refine((match) => match !== null, 'must be a size as Spark writes it, such as 512m or 4g')
  .transform((match) => Number(match?.[1]) * (MIB_OF[(match?.[2] ?? match?.[3] ?? 'm').toLowerCase()] ?? 1));
const numberSchema = z.coerce.number().nonnegative();

/** A field of the application, or else Spark's own setting. */
function setting<T>(spec: Part, field: string, name: string, schema: z.ZodType<T>): T | undefined {
  return spec.at(field).read(optional(schema)) ?? spec.at(['sparkConf', `spark.${name}`]).read(optional(schema));
}

function requestsOf(spec: Part, role: string): Record<string, unknown> {
  const isJvm = !/^(Python|R)$/.test(spec.text('type') ?? '');
  const heap = setting(spec, `${role}.memory`, `${role}.memory`, mebibytesSchema) ?? 1024;
  const factor = setting(spec, 'memoryOverheadFactor', `${role}.memoryOverheadFactor`, numberSchema);
  const overhead =
    setting(spec, `${role}.memoryOverhead`, `${role}.memoryOverhead`, mebibytesSchema) ??
    Math.max(LEAST_OVERHEAD_MIB, Math.floor(heap * (factor ?? (isJvm ? 0.1 : 0.4))));
  const cores = setting(spec, `${role}.cores`, `${role}.cores`, numberSchema) ?? 1;
  const gpu = spec.text(`${role}.gpu.name`);
  return {
    cpu: setting(spec, `${role}.coreRequest`, `kubernetes.${role}.request.cores`, quantitySchema) ?? cores,
    memory: `${Math.ceil(heap + overhead)}Mi`,
    ...(gpu && { [gpu]: spec.count(`${role}.gpu.quantity`) ?? 0 }),
  };
}

function templateOf(spec: Part, role: string): Template {
  const own = spec.at(role);
  const requests = requestsOf(spec, role);
  const { cpu: _, ...limits } = requests;
  const base = {
    metadata: { labels: { ...own.map('template.metadata.labels'), ...own.map('labels') } },
    spec: {
      ...own.map('template.spec'),
      ...pick(own, ['affinity', 'tolerations', 'initContainers', 'priorityClassName', 'schedulerName']),
      nodeSelector: {
        ...own.map('template.spec.nodeSelector'),
        ...spec.map('nodeSelector'),
        ...own.map('nodeSelector'),
      },
      containers: own.at('template.spec.containers').read(listSchema) ?? [],
    },
  };
  const template = withContainer(base, `spark-kubernetes-${role}`, (main) => ({
    ...main,
    resources: { requests, limits },
  }));
  template.spec.containers.push(...(own.at('sidecars').read(listSchema) ?? []));
  return template;
}

function executorsOf(spec: Part): number {
  const instances = setting(spec, 'executor.instances', 'executor.instances', numberSchema);
  const dynamic = (field: string): number =>
    setting(spec, `dynamicAllocation.${field}`, `dynamicAllocation.${field}`, numberSchema) ?? 0;
  // With none to start with, the first task asks for one.
  return Math.max(instances ?? 1, dynamic('initialExecutors'), dynamic('minExecutors'));
}

export function sparkPods(spec: Part, { name }: Context): PodSet[] {
  return Object.entries({ driver: 1, executor: executorsOf(spec) }).map(([role, count]) => ({
    role,
    count,
    template: templateOf(spec, role),
    labels: { 'sparkoperator.k8s.io/app-name': name, 'spark-role': role },
  }));
}
