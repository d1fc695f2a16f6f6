import { Kinds } from '../../../shared/api/kinds.ts';
import { type Pod, referenceTo, type Stored } from '../objects.ts';
import type { Context } from './context.ts';
import { ensureClaim } from './replicas.ts';

const MOST_EVENTS = 5000;

/** An object goes when the last of its owners has gone. */
function collectDependents({ store }: Context, owner: Stored): void {
  for (const { kind, object } of store.dependentsOf(owner)) {
    const ownerReferences = object.metadata.ownerReferences?.filter(({ uid }) => uid !== owner.metadata.uid);
    if (ownerReferences?.length) store.merge(kind, object, { metadata: { ownerReferences } });
    else store.delete(kind, object);
  }
}

function boundEvents({ store, queue }: Context): void {
  let count = 0;
  store.listen(Kinds.event, (before, after) => {
    count += Number(Boolean(after)) - Number(Boolean(before));
    if (count <= MOST_EVENTS) return;
    queue.add('events', () => {
      for (const event of store.list(Kinds.event).slice(0, -MOST_EVENTS / 2)) store.delete(Kinds.event, event);
    });
  });
}

function claimEphemeralVolumes({ store, queue }: Context): void {
  store.listen<Pod>(Kinds.pod, (before, pod) => {
    if (before || !pod) return;
    for (const { name: volume, ephemeral } of pod.spec.volumes ?? []) {
      const template = ephemeral?.volumeClaimTemplate;
      if (!template) continue;
      const { name, namespace, uid } = pod.metadata;
      const metadata = { name: `${name}-${volume}`, namespace, ownerReferences: [referenceTo(pod)] };
      queue.add(`claim ${uid} ${volume}`, () => ensureClaim(store, metadata, template));
    }
  });
}

export function controlHousekeeping(context: Context): void {
  context.store.onRemoval((owner) => {
    context.queue.add(`collect ${owner.metadata.uid}`, () => collectDependents(context, owner));
  });
  boundEvents(context);
  claimEphemeralVolumes(context);
}
