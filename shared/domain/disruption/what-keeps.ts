import { Label } from '../../api/labels.ts';
import { toTimestamp } from '../../base/time.ts';
import { letsJobsFinish } from '../claims/termination.ts';
import { type Block, isBlock } from './block.ts';
import { consolidationReason, drainBlocks, isTooOld } from './blocks.ts';
import { DisruptionPlanner } from './disruption-planner.ts';
import { type DisruptionFacts, Fleet, isLeaving, type ManagedNode } from './fleet.ts';
import type { Reason } from './move.ts';
import { firstPodBlock, jobBlock } from './pod-blocks.ts';
import { repairsDue } from './repair.ts';

/** What keeps an outdated node from being replaced. Empty when nothing does. */
export function renewalBlocks(member: ManagedNode, reason: Reason, planner: DisruptionPlanner): Block[] {
  const blocks = planner.blocks(member, reason);
  if (blocks.length > 0) return blocks;
  const outcome = planner.renew([member]);
  return isBlock(outcome) ? [outcome] : [];
}

/** What keeps a node from being consolidated by itself. Empty when nothing does. */
export function consolidationBlocks(member: ManagedNode, planner: DisruptionPlanner): Block[] {
  const reason = consolidationReason(member);
  const blocks = planner.blocks(member, reason);
  if (blocks.length > 0 || reason === 'Empty') return blocks;
  const outcome = planner.consolidate([planner.candidate(member)]);
  return isBlock(outcome) ? [outcome] : [];
}

export function dueClause({ outdated, closedAt }: ManagedNode): string {
  return `it is due to be replaced (${outdated?.why})${closedAt === undefined ? '' : ' and takes no new pods'}`;
}

function keepsOutdated(member: ManagedNode, planner: DisruptionPlanner): string[] {
  if (!member.outdated || isLeaving(member)) return [];
  const blocks = renewalBlocks(member, member.outdated.reason, planner);
  if (blocks.length === 0) return [`nothing: ${dueClause(member)}`];
  return blocks.map(({ message }) => `${dueClause(member)}, but ${message}`);
}

function keepsFromConsolidation(member: ManagedNode, planner: DisruptionPlanner): string[] {
  const blocks = consolidationBlocks(member, planner);
  if (blocks.length > 0) return blocks.map(({ message }) => message);
  const isEmpty = consolidationReason(member) === 'Empty';
  return [isEmpty ? 'nothing: it is empty, and is about to go' : 'nothing: moving its pods is worth the saving'];
}

function holdsDrain({ node, claim: { termination } }: ManagedNode, { facts: { view, now } }: Fleet): string[] {
  if (!termination || termination.drained) return [];
  const end = termination.deadline === undefined ? '' : ` until ${toTimestamp(termination.deadline)} at the latest`;
  const job = letsJobsFinish(termination) ? firstPodBlock(node, view, jobBlock) : undefined;
  return [...drainBlocks(node, view, now), ...(job ? [job] : [])].map(
    ({ message }) => `its drain waits${end}, as ${message}`,
  );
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
