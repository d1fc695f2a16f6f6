import type { Node } from '../../shared/api/core/node.ts';
import { Label, TaintKey, TERMINATION_FINALIZER } from '../../shared/api/labels.ts';
import { toResources } from '../../shared/api/quantity.ts';
import { removeBootstrapToken } from '../../shared/cluster/bootstrap-tokens.ts';
import { closeGate } from '../../shared/cluster/gate.ts';
import { type NodeChange, patchNode } from '../../shared/cluster/patch-node.ts';
import type { Claim } from '../../shared/domain/claims/claim.ts';
import { markRegistered } from '../../shared/domain/claims/transitions.ts';
import type { Services } from '../../shared/services/services.ts';
import { recordAllocatable } from '../../shared/state/real-allocatable.ts';

function registration(node: Node, claim: Claim, isGateWanted: boolean, now: number): NodeChange {
  // A late twin of this invocation must not close a gate that has since been lifted.
  if (node.metadata.labels?.[Label.registered] === 'true') return {};
  const { taints } = isGateWanted ? closeGate(node, now) : node.spec;
  const promised = node.metadata.labels?.[Label.doNotSyncTaints] === 'true' ? [] : claim.template.taints;
  return {
    labels: { ...claim.attempt?.labels, [Label.claim]: claim.name, [Label.registered]: 'true' },
    annotations: claim.template.annotations,
    finalizers: [...(node.metadata.finalizers ?? []), TERMINATION_FINALIZER],
    taints: [...taints.filter(({ key }) => key !== TaintKey.unregistered), ...promised],
  };
}

/** Gives the Node what its claim promised, and swaps the `unregistered` taint for the gate. Undefined if either has gone. */
export async function registerNode(
  services: Services,
  found: Node,
  claim: Claim,
): Promise<{ node: Node; claim: Claim } | undefined> {
  const { kubernetes, options, clock, log } = services;
  // Before the Node says that it has registered, which is when plans start to go by what it offers.
  await recordAllocatable(services, claim, toResources(found.status.allocatable));
  const isGateWanted = options.planning.nominatePods && Object.keys(claim.pods).length > 0;
  const node = await patchNode(kubernetes, found, (current) => registration(current, claim, isGateWanted, clock.now()));
  if (!node) return undefined;
  await removeBootstrapToken(kubernetes, node.metadata.name);
  const { claims } = services;
  const registered = await claims.change(claim.name, (current) =>
    current.attempt?.number === claim.attempt?.number ? markRegistered(current, clock.now()) : undefined,
  );
  if (registered) {
    const fields = {
      event: 'node-registered',
      claim: claim.name,
      node: node.metadata.name,
      traceparent: claim.traceparent,
    };
    log.info(fields, `Node ${node.metadata.name} has joined`);
  }
  const latest = registered ?? (await claims.get(claim.name));
  return latest && { node, claim: latest };
}
