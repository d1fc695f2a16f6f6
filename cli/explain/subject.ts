import { InputError } from '../../shared/base/errors.ts';

/** `namespaced` is a pod or a workload. `any` may also be a node or a claim. */
export type SubjectKind = 'any' | 'namespaced' | 'pod' | 'workload' | 'node';

export interface Subject {
  kind: SubjectKind;
  namespace?: string;
  name: string;
}

/** As kubectl takes them, and as its `-o name` prints them. */
const KINDS: [RegExp, SubjectKind][] = [
  [/^(po|pods?)$/, 'pod'],
  [/^(no|nodes?|claims?|nodeclaims?(\.karpenter\.sh)?)$/, 'node'],
  [/^(workloads?|deploy|sts|(deployment|statefulset)s?(\.apps)?|jobs?(\.batch)?)$/, 'workload'],
];
const NAME = /^[a-z0-9]([a-z0-9._-]{0,251}[a-z0-9])?$/;
const FORMS = 'Give NAME, NAMESPACE/NAME, pod/NAME, pod/NAMESPACE/NAME, deployment/NAME, node/NAME or claim/NAME';

/** Kubernetes' names are in lower case, so the case in which one is typed does not matter. */
export function parseSubject(text: string, namespaceFlag?: string): Subject {
  const parts = text.trim().toLowerCase().split('/');
  const kind = parts.length > 1 ? KINDS.find(([pattern]) => pattern.test(parts[0] ?? ''))?.[1] : undefined;
  const [name = '', written, ...extra] = parts.slice(kind ? 1 : 0).reverse();
  const flag = namespaceFlag?.trim().toLowerCase();
  const isWellFormed = extra.length === 0 && parts.every((part) => NAME.test(part)) && !(kind === 'node' && written);
  if (!isWellFormed) throw new InputError(`${JSON.stringify(text.slice(0, 300))} names nothing. ${FORMS}`);
  if (flag !== undefined && !NAME.test(flag)) throw new InputError('--namespace: that is not the name of a namespace');
  if (written && flag && written !== flag)
    throw new InputError(`--namespace: it is ${flag}, but the name says ${written}`);
  const namespace = written ?? flag;
  return { kind: kind ?? (written ? 'namespaced' : 'any'), namespace, name };
}
