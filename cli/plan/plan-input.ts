import type { Readable } from 'node:stream';
import { Label } from '../../shared/api/labels.ts';
import { classKey } from '../../shared/api/node-class.ts';
import { type NodePool, unappliedPoolFields } from '../../shared/api/node-pool.ts';
import { systemClock } from '../../shared/base/clock.ts';
import { InputError } from '../../shared/base/errors.ts';
import { whyUnusable } from '../../shared/domain/catalogue/commitments.ts';
import { extrasPerHour } from '../../shared/domain/catalogue/extras.ts';
import { offlineSupply } from '../../shared/domain/catalogue/offline-supply.ts';
import { listedPrice, type PriceTable, readPrices } from '../../shared/domain/catalogue/prices.ts';
import { existingNodeOf } from '../../shared/domain/demand/existing-nodes.ts';
import type { Classes } from '../../shared/domain/demand/orders.ts';
import { toPlanPool } from '../../shared/domain/demand/plan-pool.ts';
import { prepaidLeft } from '../../shared/domain/demand/prepaid-left.ts';
import { toCapacityType } from '../../shared/domain/model/capacity-types.ts';
import type { ClusterView } from '../../shared/domain/model/cluster-view.ts';
import { addAmounts, type Resources } from '../../shared/domain/model/resources.ts';
import { nodeLabelOf } from '../../shared/domain/model/rules.ts';
import { whyPoolIsEmpty } from '../../shared/domain/planner/explain.ts';
import { withLearnedLabels } from '../../shared/domain/planner/node-labels.ts';
import type { PlanInput, PlanPool, PlanSettings } from '../../shared/domain/planner/types.ts';
import { withDefaultSpread } from '../../shared/domain/view/default-spread.ts';
import type { Options } from '../../shared/options/types.ts';
import type { InputFlags, SetFlags } from '../input/flags.ts';
import { type Catalogue, readCatalogue } from '../input/read-catalogue.ts';
import { optionsWith, readSettings } from '../input/settings.ts';
import { collecting } from '../input/source.ts';
import { idleOverlays, tinyMemoryRequests } from './likely-mistakes.ts';
import { connectCluster, readSubject, type Subject, type SubjectSources } from './read-subject.ts';

export interface Prepared {
  input: PlanInput;
  subject: Subject;
  catalogue: Catalogue;
  options: Options;
  supplies: Classes;
  notices: string[];
}

function usedBy(pool: NodePool, view: ClusterView): Resources {
  return view.nodes
    .filter((node) => node.labels[Label.nodePool] === pool.metadata.name)
    .reduce<Resources>((sum, node) => addAmounts(sum, { ...node.capacity, nodes: 1 }), {});
}

function suppliesOf({ view, classes, kubernetesVersion }: Subject, catalogue: Catalogue, options: Options): Classes {
  const { skus, prices, location } = catalogue;
  return offlineSupply({
    skus,
    prices,
    location,
    classes,
    overlays: view.overlays,
    kubernetesVersion,
    now: view.takenAt,
    memoryOverhead: options.nodes.memoryOverhead,
    network: options.network,
  });
}

function growingPools(view: ClusterView, supplies: Classes, notices: string[]): PlanPool[] {
  return view.pools.flatMap((pool) => {
    const key = classKey(pool.spec.template.spec.nodeClassRef);
    const supply = supplies.get(key);
    const leaveOut = (reason: string): [] => {
      notices.push(`NodePool ${pool.metadata.name} gets no nodes: ${reason}.`);
      return [];
    };
    if (pool.metadata.deletionTimestamp) return leaveOut('it is being deleted');
    if (!supply) return leaveOut(`there is no ${key}`);
    if (supply.notReady) return leaveOut(`${key} is not ready: ${supply.notReady}`);
    if (supply.nodeClass.spec.capacityReservationGroupID)
      notices.push(`${key} has a capacity reservation group, which is taken here to hold every size in every zone.`);
    const planPool = withLearnedLabels(toPlanPool(pool, supply.instanceTypes, usedBy(pool, view)), view);
    const emptiness = whyPoolIsEmpty(planPool);
    if (emptiness) leaveOut(emptiness);
    notices.push(
      ...unappliedPoolFields(pool).map((field) => `NodePool ${pool.metadata.name}: ${field} has no effect.`),
    );
    return pool.spec.replicas === undefined ? planPool : [];
  });
}

/** What the ceilings leave beside the nodes that Joiner has already. */
function headroomOf(
  view: ClusterView,
  pools: readonly PlanPool[],
  prices: () => PriceTable,
  { limits, planning }: Options,
): PlanInput['headroom'] {
  const own = view.nodes.filter(({ labels }) => labels[Label.claim]);
  const headroom: PlanInput['headroom'] = {};
  if (limits.maxVcpus !== undefined) {
    headroom.vcpus = own.reduce((left, { capacity }) => left - (capacity.cpu ?? 0) / 1000, limits.maxVcpus);
  }
  if (limits.maxHourlyCost !== undefined) {
    const table = prices();
    headroom.hourlyCost = own.reduce((left, { labels }) => {
      const size = nodeLabelOf(labels, Label.instanceType) ?? '';
      const type = pools
        .find(({ name }) => name === labels[Label.nodePool])
        ?.instanceTypes.find(({ name }) => name === size);
      const price = listedPrice(table[toCapacityType(labels[Label.capacityType])], size) ?? 0;
      return left - price - extrasPerHour(type ?? { extras: [] }, planning.nodeFixedPrice);
    }, limits.maxHourlyCost);
  }
  return headroom;
}

function prepaidOf(view: ClusterView, prices: () => PriceTable, notices: string[]): PlanInput['prepaid'] {
  if (!view.commitments?.length) return undefined;
  const table = prices();
  for (const commitment of view.commitments) {
    const refusal = whyUnusable(commitment, table, view.takenAt);
    if (refusal) notices.push(`Commitment ${commitment.metadata.name} counts for nothing. ${refusal.message}`);
  }
  return prepaidLeft(view, [], table, view.takenAt);
}

function optionsOf(flags: SetFlags & Partial<PlanSettings>): Options {
  return optionsWith({
    NODE_FIXED_PRICE: String(flags.nodeFixedPrice ?? ''),
    PREFERENCE_POLICY: flags.preferencePolicy ?? '',
    MIN_VALUES_POLICY: flags.minValuesPolicy ?? '',
    ...readSettings(flags.set),
  });
}

/** What the planner needs. Quota is not known here, so it limits nothing. */
export function toPlanInput(subject: Subject, catalogue: Catalogue, options = optionsWith({})): Prepared {
  const { view } = subject;
  const notices = [...subject.notices, ...catalogue.notices];
  const supplies = suppliesOf(subject, catalogue, options);
  const pools = growingPools(view, supplies, notices);
  const prices = (): PriceTable => readPrices(catalogue.prices, catalogue.location, view.takenAt).value;
  const input = {
    shapes: withDefaultSpread(view, options.planning.defaultSpread).shapes,
    demand: Object.fromEntries(Object.entries(view.pending).map(([id, { count }]) => [id, count])),
    nodes: view.nodes.map((node) => existingNodeOf(node, view.shapes)),
    daemonSets: view.daemonSets,
    pools,
    namespaces: view.namespaces,
    headroom: headroomOf(view, pools, prices, options),
    prepaid: prepaidOf(view, prices, notices),
    settings: options.planning,
  };
  notices.push(...idleOverlays(view.overlays, input.pools), ...tinyMemoryRequests(input));
  return { input, subject, catalogue, options, supplies, notices };
}

/** Reads the subject and the catalogue, and reports the problems of both at once. */
export async function readInputs(
  flags: InputFlags,
  sources: Omit<SubjectSources, 'paths'> = {},
): Promise<{ subject: Subject; catalogue: Catalogue }> {
  const problems: string[] = [];
  const kubernetes = sources.kubernetes ?? (await connectCluster(flags.kubeconfig));
  const subject = await collecting(problems, () =>
    readSubject({ ...sources, paths: flags.filename ?? [], kubernetes }, systemClock.now()),
  );
  const catalogue = await collecting(problems, () =>
    readCatalogue(flags, { stdin: sources.stdin, likelyLocation: subject?.location }),
  );
  if (!subject || !catalogue) throw new InputError(problems);
  return { subject, catalogue };
}

/** From the flags of `joiner plan` to the planner's input. */
export async function readPlanInput(
  flags: InputFlags & SetFlags & Partial<PlanSettings>,
  stdin?: Readable,
): Promise<Prepared> {
  const options = optionsOf(flags);
  const { subject, catalogue } = await readInputs(flags, { stdin });
  return toPlanInput(subject, catalogue, options);
}
