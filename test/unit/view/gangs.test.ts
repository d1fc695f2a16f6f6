import { expect, it } from 'vitest';
import { ForeignKinds } from '../../../shared/api/foreign-kinds.ts';
import { Kinds } from '../../../shared/api/kinds.ts';
import { bytesOf, KIB } from '../../../shared/base/size.ts';
import { waitingPodCount } from '../../../shared/domain/model/cluster-view.ts';
import { totalCount } from '../../../shared/domain/model/resources.ts';
import { ViewBuilder } from '../../../shared/domain/view/view-builder.ts';
import { buffer, gang, podTemplate, request } from '../../support/batch-objects.ts';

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

/** What one namespace holds, beside another's buffer and request. */
function viewBeside(objects) {
  const others = [podTemplate('job', '1'), buffer({ podTemplateRef: { name: 'job' }, replicas: 2 }), request('job', 2)];
  const builder = new ViewBuilder();
  for (const object of [...objects, ...others.map((it) => ({ ...it, metadata: { ...it.metadata, namespace: 'z' } }))])
    builder.set(
      Object.values(ForeignKinds).find(({ kind }) => kind === object.kind),
      object,
      0,
    );
  const view = builder.build(0);
  const served = [...view.buffers, ...view.gangs].filter(({ namespace }) => namespace === 'z');
  expect(served.map(({ pods }) => totalCount(pods))).toEqual([2, 2]);
  return view;
}

const buffersOf = (name, length) =>
  Array.from({ length }, (_, at) => buffer({ podTemplateRef: { name }, replicas: 1 }, `b${at}`));

it('keeps the view small when many buffers name one large template, or have a long reference', () => {
  const large = podTemplate('large', '1', { tolerations: [{ key: 'k'.repeat(200 * KIB), operator: 'Exists' }] });
  const view = viewBeside([large, ...buffersOf('large', 100)]);
  expect(bytesOf(view)).toBeLessThan(9000 * KIB);
  expect(view.buffers.filter(({ problem }) => problem?.message.includes('KiB')).length).toBeGreaterThan(50);
  expect(bytesOf(viewBeside(buffersOf('n'.repeat(200 * KIB), 3)))).toBeLessThan(10 * KIB);
});

it('lets no namespace fill the view with its buffers', () => {
  expect(viewBeside(buffersOf('absent', 1000)).buffers).toHaveLength(1000);
});

it('sets aside a request for a million pods', () => {
  const [{ pods, problem }] = viewBeside([podTemplate('huge', '1'), request('huge', 1_000_000)]).gangs;
  expect([pods, problem.code]).toEqual([{}, 'TooLarge']);
});
