// This scheduler counts the devices of claims against those of a node. It evaluates no selector.
import { resourceClaimTemplateSchema, resourceSliceSchema } from '../../../shared/api/core/devices.ts';
import { podSpecSchema } from '../../../shared/api/core/pod.ts';
import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import type { PodShape } from '../../../shared/domain/model/pod-shape.ts';
import type { Store } from '../api/store.ts';
import type { Pod } from '../objects.ts';

export const DEVICES = 'claimed devices';

export function devicesIn(slice: unknown): { node: string; count: number } | undefined {
  const spec = resourceSliceSchema.safeParse(slice).data?.spec;
  return spec?.nodeName ? { node: spec.nodeName, count: spec.devices?.length ?? 0 } : undefined;
}

export function withDeviceNeeds(store: Store, { metadata: { namespace }, spec }: Pod, needs: PodShape): PodShape {
  if (!('resourceClaims' in spec)) return needs;
  let count = 0;
  for (const { resourceClaimTemplateName: name = '' } of podSpecSchema.parse(spec).resourceClaims ?? []) {
    const template = resourceClaimTemplateSchema.safeParse(
      store.get(ForeignKinds.resourceClaimTemplate, { name, namespace }),
    );
    if (!template.success) return { ...needs, blocked: 'pod has a resource claim that cannot be allocated' };
    for (const request of template.data.spec.spec.devices?.requests ?? [])
      count += (request.exactly ?? request).count || 1;
  }
  return { ...needs, requests: { ...needs.requests, [DEVICES]: count } };
}
