import { expect, it } from 'vitest';
import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { waitingPodCount } from '../../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../../shared/domain/model/resources.ts';
import { ViewBuilder } from '../../../shared/domain/view/view-builder.ts';
import { gang } from '../../support/batch-objects.ts';

const marked = (reason) => ({ conditions: [{ type: 'PodScheduled', status: 'False', reason }] });

/** A Volcano group of three, whose members each have a shape of their own. */
function viewOf(statuses, groupStatus = {}) {
  const [group, job] = gang('train', 3, { volcano: true });
  const { metadata, spec } = job.spec.template;
  const builder = new ViewBuilder();
  builder.set(ForeignKinds.volcanoPodGroup, { ...group, status: groupStatus }, 0);
  for (const [at, status] of statuses.entries())
    builder.set(Kinds.pod, { metadata: { ...metadata, name: `p${at}` }, spec, status }, 0);
  return builder.build(120_000);
}

it.each([
  ['that would fit', marked('Schedulable')],
  ['that it has not tried', {}],
  ['that are nominated', { nominatedNodeName: 'node' }],
])('counts the members %s once the scheduler refuses another', (_, status) => {
  const [{ pods, needed, problem }] = viewOf([status, status, marked('Unschedulable')]).gangs;
  expect([totalCount(pods), needed, problem]).toEqual([3, 3, undefined]);
});

it('counts pods that their scheduler has not refused as waiting, and asks for no node', () => {
  const view = viewOf([{}, {}, marked('Schedulable')]);
  expect([waitingPodCount(view), view.pending, view.gangs]).toEqual([3, {}, []]);
});

it('does not wait for members that have finished', () => {
  expect(viewOf([marked('Unschedulable')], { succeeded: 2 }).gangs).toMatchObject([{ needed: 1 }]);
});

it('names a group for which Volcano makes no pods', () => {
  expect(viewOf([], { phase: 'Pending' }).gangs[0].problem.message).toContain('overcommit');
});
