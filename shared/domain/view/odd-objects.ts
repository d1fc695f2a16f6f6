// An object that cannot be read, or is too large to send, is set aside, so that it hurts only itself.
import { z } from 'zod';
import { type Pod, podSchema } from '../../api/core/pod.ts';
import { messageOf } from '../../base/errors.ts';
import { bytesOf, KIB, shorten } from '../../base/size.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { shapeFieldsOf, withId } from './shape-of.ts';

/** For what the view keeps of any object but a pod. */
export const MAX_OBJECT_BYTES = 256 * KIB;
const MAX_POD_BYTES = 512 * KIB;
/** Larger pods share one allowance, so that many of them cannot fill a cut either. */
export const ORDINARY_POD_BYTES = 16 * KIB;
const LARGE_PODS_BYTES = 8192 * KIB;
const LONGEST_PROBLEM = 500;
export const MAX_SKIPPED_OF_A_KIND = 50;
/** Of a namespace and a name, with the slash between them. */
const LONGEST_WORKLOAD = 317;
/** More than any node has, so that nothing is planned into room that the pod may hold. */
const WHOLE_NODE = { cpu: 1e9, pods: 1 };

/** The most that one more pod may have, beside large ones of `taken` bytes. */
export function podLimitBeside(taken: number): number {
  return Math.max(ORDINARY_POD_BYTES, Math.min(MAX_POD_BYTES, LARGE_PODS_BYTES - taken));
}

export function problemOf(error: unknown): string {
  if (!(error instanceof z.ZodError)) return shorten(messageOf(error), LONGEST_PROBLEM);
  const issues = error.issues
    .slice(0, 10)
    .map(({ path, message }) => `${shorten(z.core.toDotPath(path), 200)}: ${message}`);
  return shorten(issues.join('; '), LONGEST_PROBLEM);
}

/** Stands for a pod that was set aside: it holds the pod's room, and is never planned or moved. */
export function placeholderShape(sharedPart: unknown, problem: string): PodShape {
  const { metadata, spec } = sharedPart as Pod;
  const { name, namespace, ownerReferences, labels } = metadata;
  const { containers, initContainers, resources, overhead } = spec;
  const identity = { name, namespace, ownerReferences: ownerReferences?.filter?.(({ controller }) => controller) };
  const room = { containers, initContainers, resources, overhead };
  const readable = [
    { metadata: { ...identity, labels }, spec: room },
    { metadata: identity, spec: room },
  ]
    .map((part) => podSchema.safeParse(part).data)
    .map((pod) => pod && shapeFieldsOf(pod))
    .find((fields) => fields && bytesOf(fields) <= ORDINARY_POD_BYTES);
  const bare = podSchema.safeParse({ metadata: identity, spec: { containers: [] } }).data;
  const unknown = bare ?? { metadata: { name, namespace }, spec: { containers: [] } };
  return withId({ ...(readable ?? { ...shapeFieldsOf(unknown), requests: WHOLE_NODE }), blocked: problem });
}

/** The same for a shape that was read. It keeps its id, by which nodes and claims count it. */
export function roomOnlyShape(
  { id, namespace, workload, role, priority, requests }: PodShape,
  problem: string,
): PodShape {
  const room = bytesOf(requests) <= KIB ? requests : WHOLE_NODE;
  const owner = shorten(workload, LONGEST_WORKLOAD);
  return { id, namespace, workload: owner, role, priority, labels: {}, requests: room, blocked: problem };
}
