import type { Node } from '../../shared/api/core/node.ts';
import { TaintKey } from '../../shared/api/labels.ts';
import { findDaemonPod, missingDaemons } from '../../shared/cluster/binding/daemon-pods.ts';
import type { BindingLease } from '../../shared/cluster/binding/lease.ts';
import { podsOn } from '../../shared/cluster/evict.ts';
import { closeGate, swapGateForCordon } from '../../shared/cluster/gate.ts';
import { patchNode } from '../../shared/cluster/patch-node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { noteDaemonsAdmitted } from '../../shared/domain/claims/transitions.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import type { PodShape } from '../../shared/domain/model/pod-shape.ts';
import { tolerates } from '../../shared/domain/model/rules.ts';
import type { Services } from '../../shared/services/services.ts';

/** A DaemonSet makes its pod within moments. One that has not by the last of these has its room kept instead. */
const PAUSES = [50, 100, 200, 400, 750, 1500];

type Admitting = Pick<Services, 'kubernetes' | 'clock' | 'claims'>;

/** The DaemonSets that only the gate keeps from making their pod for the node, and that have had no chance yet. */
export function lockedOutDaemons(node: Node, { admittedDaemons = [] }: Claim, view: ClusterView): PodShape[] {
  return missingDaemons(view.daemonSets, node, []).filter(
    ({ tolerations, workload }) =>
      !tolerates(tolerations, { key: TaintKey.gate, effect: 'NoSchedule' }) && !admittedDaemons.includes(workload),
  );
}

async function awaitPods(services: Admitting, node: Node, daemons: readonly PodShape[]): Promise<void> {
  const { name } = node.metadata;
  let missing = daemons;
  for (const pause of PAUSES) {
    await services.clock.sleep(pause);
    const unbound = await Promise.all(missing.map((daemon) => findDaemonPod(services.kubernetes, daemon, name)));
    missing = missing.filter((_, index) => !unbound[index]);
    if (missing.length > 0) missing = missingDaemons(missing, node, await podsOn(services, name));
    if (missing.length === 0) return;
  }
}

/** Lets these DaemonSets make their pods, for `bindPods` to bind. It also ends a cordon that a crash left half-way. */
export async function admitDaemons(
  services: Admitting,
  lease: BindingLease,
  node: Node,
  daemons: readonly PodShape[],
): Promise<void> {
  const { kubernetes, clock, claims } = services;
  const cordoned = daemons.length > 0 ? await patchNode(kubernetes, node, swapGateForCordon) : node;
  if (!cordoned) return;
  try {
    if (daemons.length > 0) await awaitPods(services, cordoned, daemons);
  } finally {
    await patchNode(kubernetes, cordoned, (current) => closeGate(current, clock.now()));
  }
  const names = daemons.map(({ workload }) => workload);
  if (names.length > 0) await claims.change(lease.claim.name, (current) => noteDaemonsAdmitted(current, names));
}
