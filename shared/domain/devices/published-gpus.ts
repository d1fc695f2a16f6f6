import { isDeepStrictEqual } from 'node:util';
import { type Device, resourceSliceSchema } from '../../api/core/devices.ts';
import { remembered } from '../../base/memo.ts';
import { GPU_DRIVER } from '../model/gpus.ts';
import { COMMON_ATTRIBUTES } from './gpu-models.ts';

interface Slice {
  node: string;
  pool: { name: string; generation: number; resourceSliceCount: number };
  /** Its whole GPUs that are not tainted, and what they have in common. */
  count: number;
  gpu?: Device;
}

function readSlice(object: unknown): Slice | undefined {
  const { driver, nodeName, pool, devices = [] } = resourceSliceSchema.parse(object).spec;
  if (driver !== GPU_DRIVER || !nodeName) return undefined;
  const gpus = devices
    .map((device) => device.basic ?? device)
    .filter(
      ({ attributes, taints = [] }) =>
        attributes?.type?.string === 'gpu' && taints.every(({ effect }) => effect === 'None'),
    );
  const [first] = gpus;
  const common = Object.entries(first?.attributes ?? {}).filter(([name]) => COMMON_ATTRIBUTES.includes(name));
  const gpu = first && { attributes: Object.fromEntries(common), capacity: first.capacity };
  return { node: nodeName, pool, count: gpus.length, gpu };
}

/** The whole GPUs that NVIDIA's driver has published for each node. */
export class PublishedGpus {
  readonly #slices = new Map<string, Slice>();
  readonly #byNode = new Map<string, Set<Slice>>();

  /** An undefined object is a removal. Gives the node whose GPUs have changed, if any. */
  update(name: string, object: unknown): string | undefined {
    const [old, next] = [this.#slices.get(name), object === undefined ? undefined : readSlice(object)];
    if (isDeepStrictEqual(old, next)) return undefined;
    if (old) {
      this.#slices.delete(name);
      const others = this.#byNode.get(old.node);
      if (others?.delete(old) && others.size === 0) this.#byNode.delete(old.node);
    }
    if (next) {
      this.#slices.set(name, next);
      remembered(this.#byNode, next.node, () => new Set()).add(next);
    }
    return (next ?? old)?.node;
  }

  /** Only a pool's newest generation counts, and only once all of its slices are there. */
  on(node: string): { count: number; gpu?: Device } | undefined {
    const slices = this.#byNode.get(node);
    if (!slices) return undefined;
    const current = [...slices].filter(({ pool }) => {
      const others = [...slices].filter(
        (other) => other.pool.name === pool.name && other.pool.generation >= pool.generation,
      );
      return (
        others.length >= pool.resourceSliceCount && others.every((other) => other.pool.generation === pool.generation)
      );
    });
    return { count: current.reduce((sum, { count }) => sum + count, 0), gpu: current.find(({ gpu }) => gpu)?.gpu };
  }
}
