import { Label } from '../../api/labels.ts';
import { toTimestamp } from '../../base/time.ts';
import { consolidationReason, drainBlocks, isTooOld } from './blocks.ts';
import { dollars } from './consolidate.ts';
import { DisruptionPlanner } from './disruption-planner.ts';
import { type DisruptionFacts, Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import { repairsDue } from './repair.ts';

function keepsOutdated(member: ManagedNode, planner: DisruptionPlanner): string[] {
  if (!member.outdated || isLeaving(member)) return [];
  const blocks = planner.blocks(member, member.outdated.reason);
  const outcome = blocks.length === 0 ? planner.renew([member]) : undefined;
  const held = typeof outcome === 'string' ? [outcome] : blocks;
  const due = `it is due to be replaced (${member.outdated.why})`;
  return held.length > 0 ? held.map((block) => `${due}, but ${block}`) : [`nothing: ${due}`];
}

function keepsFromConsolidation(member: ManagedNode, planner: DisruptionPlanner): string[] {
  const reason = consolidationReason(member);
  const blocks = planner.blocks(member, reason);
  if (blocks.length > 0) return blocks;
  if (reason === 'Empty') return ['nothing: it is empty, and is about to go'];
  const outcome = planner.consolidate([planner.candidate(member)]);
  return [
    typeof outcome === 'string' ? outcome : `nothing: moving its pods would save ${dollars(outcome.saving)} an hour`,
  ];
}

function holdsDrain({ node, claim: { termination } }: ManagedNode, { facts: { view, now } }: Fleet): string[] {
  if (!termination || termination.drained) return [];
  const end = termination.deadline === undefined ? '' : ` until ${toTimestamp(termination.deadline)} at the latest`;
  return drainBlocks(node, view, now).map((block) => `its drain waits${end}, as ${block}`);
}

function clausesFor(nodeName: string, fleet: Fleet): string[] {
  const member = fleet.members.get(nodeName);
  if (!member) {
    const node = fleet.facts.view.nodes.find(({ name }) => name === nodeName);
    if (!node) return ['it is not in the newest view of the cluster'];
    return [node.labels[Label.claim] ? 'it has not opened yet' : 'Joiner did not make it, so it never removes it'];
  }
  const planner = new DisruptionPlanner(fleet);
  const withheld = repairsDue(fleet).find((repair) => repair.member === member)?.withheld;
  const { view, now } = fleet.facts;
  const staleness = `nothing is disrupted, as the newest view of the cluster is from ${toTimestamp(view.takenAt)}`;
  return [
    ...(isTooOld(view, now) && !isLeaving(member) ? [staleness] : []),
    ...(withheld ? [`it is due for repair, but ${withheld}`] : []),
    ...keepsOutdated(member, planner),
    ...keepsFromConsolidation(member, planner),
    ...holdsDrain(member, fleet),
  ];
}

/** Why the node is still there, as sentences, by the very rules that `disrupt-nodes` applies. Never empty. */
export function whatKeeps(nodeName: string, facts: DisruptionFacts): string[] {
  return clausesFor(nodeName, new Fleet(facts)).map(
    (clause) => `${clause.replace(/^(its?|the|pods?|no|nothing|waiting)\b(?![-/])/, capitalised).replace(/\.$/, '')}.`,
  );
}

function capitalised(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}
