// A pod's resource claims, as a number of whole GPUs and the sizes whose GPUs meet every selector.
import type { Device, DeviceClaimSpec, ExactRequest } from '../../api/core/devices.ts';
import type { PodSpec } from '../../api/core/pod.ts';
import { type OrRefusal, refuse } from '../../base/refusal.ts';
import { shorten } from '../../base/size.ts';
import { GPU_DRIVER } from '../model/gpus.ts';
import { selects, workOf } from './device-selectors.ts';
import { COMMON_ATTRIBUTES, DRIVER_ATTRIBUTES } from './gpu-models.ts';

export type PodClaim = NonNullable<PodSpec['resourceClaims']>[number];

export interface ClaimSources {
  /** By `namespace/name`. */
  templates: ReadonlyMap<string, DeviceClaimSpec>;
  /** The expressions of each DeviceClass. */
  classes: ReadonlyMap<string, string[]>;
  /** By size. */
  gpus: ReadonlyMap<string, Device>;
}

export interface GpuNeed {
  count: number;
  sizes: string[];
  /** What its selectors have taken, in the units of `workOf`. */
  work: number;
}

/** For all of a pod's claims. The forwarder does nothing else while it evaluates them. */
const MOST_WORK = 50_000;
/** Going through the sizes takes time even with no selector. */
const WORK_PER_REQUEST = 200;

function unplanned(what: string): OrRefusal<never> {
  return refuse('NotPlanned', `${what}, which Joiner does not plan for`);
}

/** Until a node has shown its driver's version, a selector on it is taken to hold. */
function awaitsDriver(expression: string, { attributes }: Device): boolean {
  return DRIVER_ATTRIBUTES.some((name) => expression.includes(name) && !attributes?.[name]);
}

/** A size on which a selector fails is not bought, since the scheduler gives up on a pod at such a failure. */
function sizesMeeting(expressions: readonly string[], sizes: string[], { gpus }: ClaimSources): OrRefusal<string[]> {
  let failure: string | undefined;
  const meets = (gpu: Device): boolean =>
    expressions.every((expression) => {
      const { value, refusal } = selects(expression, gpu);
      if (!refusal) return value;
      if (awaitsDriver(expression, gpu)) return true;
      failure ??= refusal.message;
      return false;
    });
  const meeting = new Set([...new Set(gpus.values())].filter(meets));
  const left = sizes.filter((size) => meeting.has(gpus.get(size) as Device));
  if (left.length > 0 || failure === undefined) return { value: left };
  return refuse('SelectorFailed', `has a selector that Joiner cannot evaluate for a new node: ${failure}`);
}

function needWith(request: ExactRequest, need: GpuNeed, sources: ClaimSources): OrRefusal<GpuNeed> {
  const { deviceClassName: name = '', selectors = [], allocationMode, count, adminAccess, capacity } = request;
  if (allocationMode && allocationMode !== 'ExactCount') return unplanned(`has allocationMode ${allocationMode}`);
  if (adminAccess) return unplanned('has adminAccess');
  if (capacity) return unplanned("asks for a share of a device's capacity");
  const ofClass = sources.classes.get(name);
  if (!ofClass) return refuse('ClassNotFound', `names DeviceClass ${shorten(name, 253)}, which does not exist`);
  const expressions = [...ofClass, ...selectors.map(({ cel }) => cel.expression)];
  const work = expressions.reduce((sum, each) => sum + workOf(each), need.work + WORK_PER_REQUEST);
  if (work > MOST_WORK)
    return refuse(
      'TooComplex',
      'has selectors that are too many, too long or too deeply looped for Joiner to evaluate',
    );
  const inClass = sizesMeeting(ofClass, [...sources.gpus.keys()], sources);
  if (inClass.refusal) return inClass;
  if (inClass.value.length === 0)
    return unplanned(`names DeviceClass ${name}, of devices other than whole NVIDIA GPUs`);
  const { value, refusal } = sizesMeeting(expressions, need.sizes, sources);
  if (refusal) return { refusal };
  if (value.length === 0) return refuse('NoSuchGpu', 'has selectors that the GPUs of no size meet');
  return { value: { count: need.count + (count || 1), sizes: value, work } };
}

/** `need` is that of the pod's earlier claims. A node's GPUs are all alike, so one size must suit them all. */
export function addClaim(need: GpuNeed, claim: PodClaim, namespace: string, sources: ClaimSources): OrRefusal<GpuNeed> {
  const { resourceClaimName: shared, resourceClaimTemplateName: name } = claim;
  if (!name) return unplanned(`is ResourceClaim ${shared ?? 'with no name'} and not a ResourceClaimTemplate`);
  const template = sources.templates.get(`${namespace}/${name}`);
  if (!template) return refuse('TemplateNotFound', `names ResourceClaimTemplate ${name}, which does not exist`);
  const { requests = [], constraints = [] } = template.devices ?? {};
  let total = need;
  for (const request of requests) {
    if (request.firstAvailable?.length) return unplanned('has firstAvailable');
    const { value, refusal } = needWith(request.exactly ?? request, total, sources);
    if (refusal) return { refusal };
    total = value;
  }
  const odd = constraints.find(
    ({ matchAttribute }) => !COMMON_ATTRIBUTES.some((common) => matchAttribute === `${GPU_DRIVER}/${common}`),
  );
  if (odd && total.count - need.count > 1)
    return unplanned(`has a constraint on ${odd.matchAttribute ?? 'distinct attributes'}`);
  return { value: total };
}
